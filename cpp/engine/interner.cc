#include "engine/interner.h"

#include <algorithm>

#include "base/hash.h"
#include "cpython/scalars.h"

namespace sotguard {
namespace {

uint64_t MixOperands(uint64_t hash, std::span<const Rc<Expr>> operands) {
  for (const Rc<Expr>& operand : operands) hash = Mix(hash, operand.get());
  return hash;
}

bool SameOperands(std::span<const Rc<Expr>> a, std::span<const Rc<Expr>> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

}  // namespace

Expr::~Expr() {
  interner->exprs_.Erase(this);
  for (Rc<Expr>& operand : operands) {
    if (operand->owners == 1) {
      DropFlat(std::move(operand));
    } else {
      operand = {};
    }
  }
}

Test::~Test() { interner->tests_.Erase(this); }

std::vector<Rc<Test>> Interner::Intern(std::span<const TestSpec> specs) {
  static uint64_t batches = 0;
  batch_ = ++batches;
  std::vector<Rc<Test>> tests;
  tests.reserve(specs.size());
  std::vector<Rc<Expr>> operands;
  for (const TestSpec& spec : specs) {
    operands.clear();
    for (const ExprSpec* operand : spec.operands) operands.push_back(InternTree(*operand));
    tests.push_back(InternTest(spec.predicate, spec.owner, operands));
  }
  return tests;
}

Rc<Test> Interner::InternOperandOnly(const Rc<Expr>& operand) {
  Rc<Expr> copy = operand;
  return InternTest(nullptr, {}, {&copy, 1});
}

Rc<Expr> Interner::InternTree(const ExprSpec& root) {
  if (root.batch == batch_) return Rc<Expr>(root.interned);
  struct Visit {
    const ExprSpec* spec;
    size_t operands_done;
  };
  static std::vector<Visit> path;
  path.assign(1, {&root, 0});
  std::vector<Rc<Expr>> done;
  done.reserve(4);
  while (!path.empty()) {
    const ExprSpec& spec = *path.back().spec;
    if (const size_t next = path.back().operands_done++; next < spec.operands.size()) {
      const ExprSpec& operand = *spec.operands[next];
      if (operand.kind == ExprKind::kConstant) {
        const bool by_value = (spec.op != nullptr && spec.op->result != Operator::kIdentity) ||
                              (spec.kind == ExprKind::kItem && next == 1);
        done.push_back(InternExpr(operand, by_value, {}));
      } else if (operand.batch == batch_) {
        done.emplace_back(operand.interned);
      } else {
        path.push_back({&operand, 0});
      }
      continue;
    }
    Rc<Expr> expr = InternExpr(spec, false, std::span(done).last(spec.operands.size()));
    spec.interned = expr.get();
    spec.batch = batch_;
    done.resize(done.size() - spec.operands.size());
    done.push_back(std::move(expr));
    path.pop_back();
  }
  return std::move(done.back());
}

Rc<Expr> Interner::InternExpr(const ExprSpec& spec, bool by_value, std::span<Rc<Expr>> operands) {
  PyObject* payload = spec.payload.ptr();
  const uint64_t hash = MixOperands(Mix(Mix(Mix(uint64_t(spec.kind), spec.occurrence), spec.op),
                                        by_value ? HashConstant(payload) : Mix(0, payload)),
                                    operands);
  Expr* known = exprs_.Find(hash, [&](const Expr& expr) {
    return expr.kind == spec.kind && expr.op == spec.op && expr.by_value == by_value &&
           expr.occurrence == spec.occurrence &&
           (by_value ? SameConstant(expr.payload.ptr(), payload) : expr.payload.ptr() == payload) &&
           SameOperands(expr.operands, operands);
  });
  if (known != nullptr) return Rc<Expr>(known);
  Rc<Expr> expr = MakeRc<Expr>();
  expr->interner = Rc<Interner>(this);
  expr->kind = spec.kind;
  expr->by_value = by_value;
  expr->op = spec.op;
  expr->occurrence = spec.occurrence;
  if (spec.kind == ExprKind::kCall) expr->builtin = ClassifyCall(payload, operands.size());
  expr->payload = spec.payload;
  expr->operands.assign(operands.begin(), operands.end());
  expr->hash = hash;
  exprs_.Insert(expr.get());
  has_seen_globals_ |= spec.kind == ExprKind::kGlobal || IsFrameGlobals(*expr);
  return expr;
}

Rc<Test> Interner::InternTest(const Predicate* predicate, py::handle owner,
                              std::span<Rc<Expr>> operands) {
  const uint64_t hash = MixOperands(predicate != nullptr ? predicate->Hash() : 0, operands);
  Test* known = tests_.Find(hash, [&](const Test& test) {
    return SameOperands(test.operands, operands) &&
           (test.predicate == predicate || (test.predicate != nullptr && predicate != nullptr &&
                                            SamePredicate(*test.predicate, *predicate)));
  });
  if (known != nullptr) return Rc<Test>(known);
  Rc<Test> test = MakeRc<Test>();
  test->interner = Rc<Interner>(this);
  test->predicate = predicate;
  test->owner = Own(owner.ptr());
  test->operands.assign(operands.begin(), operands.end());
  test->hash = hash;
  tests_.Insert(test.get());
  return test;
}

void Interner::Traverse(Visitor& visit) const {
  exprs_.ForEach([&](const Expr& expr) { visit(expr.payload); });
  tests_.ForEach([&](const Test& test) { visit(test.owner); });
}

}  // namespace sotguard
