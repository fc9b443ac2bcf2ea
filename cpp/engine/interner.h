// Expressions and tests as a program holds them: one copy of each, however many chains use it.
#pragma once

#include <span>
#include <vector>

#include "base/counted.h"
#include "base/intrusive_table.h"
#include "engine/builtins.h"
#include "engine/operators.h"
#include "match/predicate.h"

namespace sotguard {

enum class ExprKind : uint8_t {
  kConstant,
  kLocal,
  kGlobal,
  kFrame,
  kAttribute,
  kField,
  kItem,
  kOperator,
  kCall,
  // On the first operand.
  kMethodCall,
  kTuple,
  // A junction, which tests its operands' truth until it knows its own.
  kAny,
  kAll,
};

struct Expr;
class Interner;

// How an expression node describes itself.
struct ExprSpec {
  ExprKind kind = ExprKind::kConstant;
  const Operator* op = nullptr;
  // The constant, the interned name or the function.
  py::object payload;
  std::vector<const ExprSpec*> operands;
  // Not zero if it must stay apart from the others that are spelt like it.
  uint64_t occurrence = 0;

  // The interner's note of what this became, good for the one chain that `batch` numbers.
  mutable Expr* interned = nullptr;
  mutable uint64_t batch = 0;
};

// How a guard node describes each of its guards. `owner` keeps the predicate alive.
struct TestSpec {
  const Predicate* predicate;
  py::handle owner;
  std::span<const ExprSpec* const> operands;
};

struct Expr : Counted {
  ~Expr();

  ExprKind kind = ExprKind::kConstant;
  // A constant that only serves as a key or an operand, so that an equal one may stand for it.
  bool by_value = false;
  // Of the evaluation that gave `value`.
  bool ran_user_code = false;
  Builtin builtin = Builtin::kOther;
  // The version of the last class in which this attribute was a property that had to be called.
  mutable unsigned int called_property_in = 0;
  const Operator* op = nullptr;
  py::object payload;
  std::vector<Rc<Expr>> operands;
  uint64_t occurrence = 0;

  // The value that the evaluator numbered `evaluator` got at `epoch`, and owns. Null for an error.
  PyObject* value = nullptr;
  uint64_t evaluator = 0;
  uint64_t epoch = 0;

  Rc<Interner> interner;
  uint64_t hash = 0;
  Expr* next_in_table = nullptr;
};

inline bool IsJunction(const Expr& expr) { return expr.kind >= ExprKind::kAny; }

// `frame.f_globals`, which a trace reads from the Frame, so the lookup must have fetched it.
inline bool IsFrameGlobals(const Expr& expr) {
  return expr.kind == ExprKind::kAttribute && expr.operands[0]->kind == ExprKind::kFrame &&
         PyUnicode_CompareWithASCIIString(expr.payload.ptr(), "f_globals") == 0;
}

struct Test : Counted {
  ~Test();

  // Null in a switch's test, which only evaluates its operand.
  const Predicate* predicate = nullptr;
  py::object owner;
  std::vector<Rc<Expr>> operands;
  // It has, or has skipped an operand that might.
  bool may_run_user_code = false;

  Rc<Interner> interner;
  uint64_t hash = 0;
  Test* next_in_table = nullptr;
};

// Runs no Python code. A member leaves its table when its last owner lets go.
class Interner : public Counted {
 public:
  std::vector<Rc<Test>> Intern(std::span<const TestSpec> specs);
  Rc<Test> InternOperandOnly(const Rc<Expr>& operand);

  const bool& has_seen_globals() const { return has_seen_globals_; }
  void Traverse(Visitor& visit) const;

 private:
  friend struct Expr;
  friend struct Test;

  Rc<Expr> InternTree(const ExprSpec& root);
  Rc<Expr> InternExpr(const ExprSpec& spec, bool by_value, std::span<Rc<Expr>> operands);
  Rc<Test> InternTest(const Predicate* predicate, py::handle owner, std::span<Rc<Expr>> operands);

  IntrusiveTable<Expr> exprs_;
  IntrusiveTable<Test> tests_;
  uint64_t batch_ = 0;
  bool has_seen_globals_ = false;
};

}  // namespace sotguard
