#include "guards.h"

#include <algorithm>
#include <unordered_set>

#include "base/arguments.h"
#include "base/hash.h"
#include "engine/evaluator.h"
#include "engine/frames.h"
#include "match/classes.h"
#include "match/identity.h"
#include "match/protocols.h"
#include "match/tensor.h"
#include "match/value.h"

namespace sotguard {
namespace {

constexpr size_t kMaxGuardsInChain = 20'000'000;

// A group's own predicate. It serves `check` alone: a program gets the members one by one.
class AllOf final : public Predicate {
 public:
  explicit AllOf(const std::vector<Held<GuardBase>>& guards) {
    for (const Held<GuardBase>& guard : guards) {
      if (const auto* group = dynamic_cast<const AllOf*>(&guard->predicate())) {
        CheckItemCount("guards", members.size() + group->members.size());
        members.insert(members.end(), group->members.begin(), group->members.end());
      } else {
        CheckItemCount("guards", members.size() + 1);
        members.push_back(guard);
      }
    }
  }

  int Ask(PyObject* value) const override {
    for (const Held<GuardBase>& member : members) {
      const int answer = member->predicate().Test(value);
      if (answer != 1) return answer;
    }
    return 1;
  }
  uint64_t Hash() const override { return Mix(0, this); }
  bool Equals(const Predicate& other) const override { return this == &other; }
  py::object Expected() const override {
    py::list owners;
    for (const Held<GuardBase>& member : members) owners.append(member.owner);
    return py::tuple(owners);
  }
  void Traverse(Visitor& visit) const override {
    for (const Held<GuardBase>& member : members) visit(member.owner);
  }

  std::vector<Held<GuardBase>> members;
};

// Empty if the string has no UTF-8 form.
std::string_view TextOf(py::handle string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (text == nullptr) PyErr_Clear();
  return text != nullptr ? std::string_view(text, size) : "";
}

const Operator* OperatorArgument(const py::object& symbol, size_t arity) {
  const std::string_view view = TextOf(symbol);
  const Operator* op = arity == 2 ? FindBinaryOperator(view) : FindUnaryOperator(view);
  if (op == nullptr) {
    throw py::value_error("op " + std::string(py::repr(symbol)) + " is not a known " +
                          (arity == 2 ? "binary" : "unary") + " operator");
  }
  return op;
}

ExprSpec PlainSpec(ExprKind kind, const py::object& name, py::handle value, size_t arity) {
  ExprSpec spec;
  spec.kind = kind;
  if (kind == ExprKind::kOperator) {
    spec.op = OperatorArgument(name, arity);
  } else {
    spec.payload = value ? Own(value.ptr()) : name;
  }
  return spec;
}

ExprSpec SyntaxSpec(py::handle syntax, size_t arity, py::handle callee) {
  if (!PyUnicode_Check(syntax.ptr())) RejectType("syntax", "a str", syntax);
  const std::string_view symbol = TextOf(syntax);
  ExprSpec spec;
  if (symbol == "or" || symbol == "and") {
    spec.kind = symbol == "or" ? ExprKind::kAny : ExprKind::kAll;
  } else if (symbol == "tuple") {
    spec.kind = ExprKind::kTuple;
  } else if (symbol == "call" && arity > 0) {
    const bool is_method = PyUnicode_Check(callee.ptr());
    spec.kind = is_method ? ExprKind::kMethodCall : ExprKind::kCall;
    spec.payload =
        is_method ? NameArgument("callee", callee) : Own(CallableArgument("callee", callee).ptr());
  } else if (spec.op = FindRelation(symbol); spec.op != nullptr && arity == 2) {
    spec.kind = ExprKind::kOperator;
  } else {
    throw py::value_error("syntax " + std::string(py::repr(syntax)) +
                          " is unknown, or takes other operands");
  }
  return spec;
}

size_t RequireCount(const ExprNodes& exprs, size_t count) {
  if (exprs.size() != count) {
    throw py::value_error("exprs must hold exactly " + std::to_string(count) +
                          " expression(s), not " + std::to_string(exprs.size()));
  }
  return count;
}

Held<GuardBase> Internal(GuardWrapper wrap, std::unique_ptr<Predicate> predicate) {
  return wrap(std::make_unique<GuardBase>(std::move(predicate)));
}

}  // namespace

int GuardBase::Check(PyObject* value) const { return ErrorAsMiss(predicate_->Test(value)); }

void GuardBase::Describe(py::handle owner, std::span<const ExprSpec* const> operands,
                         std::vector<TestSpec>& tests) const {
  tests.push_back({predicate_.get(), owner, operands});
}

GuardGroup::GuardGroup(const std::vector<Held<GuardBase>>& guards)
    : GuardBase(std::make_unique<AllOf>(guards)) {}

void GuardGroup::Describe(py::handle owner, std::span<const ExprSpec* const> operands,
                          std::vector<TestSpec>& tests) const {
  const auto& members = static_cast<const AllOf&>(predicate()).members;
  // Even with nothing to check, an expression that raises is a miss.
  if (members.empty()) GuardBase::Describe(owner, operands, tests);
  for (const Held<GuardBase>& member : members) member->Describe(member.owner, operands, tests);
}

LambdaGuard::LambdaGuard(py::handle guard_check_fn) : GuardBase(MatchCallResult(guard_check_fn)) {}

TypeMatchGuard::TypeMatchGuard(py::handle py_type) : GuardBase(MatchType(py_type)) {}

InstanceCheckGuard::InstanceCheckGuard(py::handle isinstance_obj)
    : GuardBase(MatchInstance(isinstance_obj)) {}

IdMatchGuard::IdMatchGuard(py::handle py_obj) : GuardBase(MatchIdentity(py_obj)) {}

WeakRefMatchGuard::WeakRefMatchGuard(py::handle func) : GuardBase(MatchReferent(func)) {}

ValueMatchGuard::ValueMatchGuard(py::handle py_value) : GuardBase(MatchValue(py_value)) {}

FloatCloseGuard::FloatCloseGuard(py::handle value, py::handle epsilon)
    : GuardBase(MatchCloseFloat(value, epsilon)) {}

LengthMatchGuard::LengthMatchGuard(py::handle length) : GuardBase(MatchLength(length)) {}

RangeMatchGuard::RangeMatchGuard(py::handle range_obj) : GuardBase(MatchRange(range_obj)) {}

AttributeMatchGuard::AttributeMatchGuard(py::handle obj, py::handle attr_name)
    : GuardBase(MatchAttribute(obj, attr_name)) {}

LayerMatchGuard::LayerMatchGuard(py::handle layer_obj) : GuardBase(MatchLayer(layer_obj)) {}

DtypeMatchGuard::DtypeMatchGuard(py::handle dtype) : GuardBase(MatchDtype(dtype)) {}

ShapeMatchGuard::ShapeMatchGuard(py::handle shape, py::handle min_non_specialized_number)
    : GuardBase(MatchShape(shape, min_non_specialized_number)) {}

NumPyArrayShapeMatchGuard::NumPyArrayShapeMatchGuard(py::handle shape,
                                                     py::handle min_non_specialized_number)
    : GuardBase(MatchNumPyShape(shape, min_non_specialized_number)) {}

NumPyDtypeMatchGuard::NumPyDtypeMatchGuard(py::handle dtype) : GuardBase(MatchNumPyDtype(dtype)) {}

NumPyArrayValueMatchGuard::NumPyArrayValueMatchGuard(py::handle array)
    : GuardBase(MatchArrayElements(array)) {}

IsNotDenseTensorHoldAllocationMatchGuard::IsNotDenseTensorHoldAllocationMatchGuard()
    : GuardBase(MatchUnallocatedTensor()) {}

TensorMatchGuard::TensorMatchGuard(py::handle tensor, py::handle dynamic_dims)
    : GuardBase(MatchTensor(tensor, dynamic_dims)) {}

KeysMatchGuard::KeysMatchGuard(py::handle keys) : GuardBase(MatchKeys(keys)) {}

HasKeyGuard::HasKeyGuard(py::handle key) : GuardBase(MatchMembership(key, true)) {}

LacksKeyGuard::LacksKeyGuard(py::handle key) : GuardBase(MatchMembership(key, false)) {}

LacksAttributeGuard::LacksAttributeGuard(py::handle attr_name)
    : GuardBase(MatchLackingAttribute(attr_name)) {}

FieldsMatchGuard::FieldsMatchGuard(py::handle names) : GuardBase(MatchFields(names)) {}

ClassMatchGuard::ClassMatchGuard(py::handle cls) : GuardBase(MatchClass(cls)) {}

ExprNodeBase::ExprNodeBase(ExprKind kind, const py::object& name, py::handle value,
                           const ExprNodes& operands)
    : ExprNodeBase(PlainSpec(kind, name, value, operands.size()), name, operands) {}

ExprNodeBase::ExprNodeBase(ExprSpec spec, py::object name, const ExprNodes& operands)
    : spec_(std::move(spec)), name_(std::move(name)) {
  for (const Held<ExprNode>& operand : operands) {
    depth_ = std::max(depth_, operand->depth_ + 1);
    spec_.operands.push_back(&operand->spec_);
    operands_.push_back(operand.owner);
  }
  if (depth_ > kMaxDepth) throw py::value_error("the expression is more than 10,000 deep");
}

ExprNodeBase::ExprNodeBase(const ExprNodeBase& original, Apart /*tag*/)
    : spec_(original.spec_), operands_(original.operands_), depth_(original.depth_) {
  static uint64_t occurrences = 0;
  spec_.occurrence = ++occurrences;
  spec_.batch = 0;
}

ExprNodeBase::~ExprNodeBase() {
  for (py::object& operand : operands_) DropFlat(std::move(operand));
  DropFlat(std::move(spec_.payload));
}

py::object ExprNodeBase::Eval(PyObject* frame) const {
  const Rc<Interner> interner = MakeRc<Interner>();
  const ExprSpec* root = &spec_;
  const TestSpec spec{nullptr, {}, {&root, 1}};
  const std::vector<Rc<Test>> tests = interner->Intern({&spec, 1});
  const FrameView view(frame, interner->has_seen_globals());
  Evaluator evaluator;
  evaluator.Start(view.frame());
  return StealOrThrow(Py_XNewRef(evaluator.Evaluate(*tests[0]->operands[0], true)));
}

py::object ExprNodeBase::value() const {
  const bool has_value = spec_.kind == ExprKind::kConstant || spec_.kind == ExprKind::kCall;
  return has_value ? spec_.payload : py::object();
}

void ExprNodeBase::Traverse(Visitor& visit) const {
  visit(spec_.payload);
  for (const py::object& operand : operands_) visit(operand);
}

ConstantExprNode::ConstantExprNode(py::handle value_ptr)
    : ExprNodeBase(ExprKind::kConstant, {}, value_ptr, {}) {}

ExternVarExprNode::ExternVarExprNode(py::handle var_name, py::handle value_ptr)
    : ExprNodeBase(ExprKind::kConstant, NameArgument("var_name", var_name), value_ptr, {}) {}

LocalVarExprNode::LocalVarExprNode(py::handle var_name)
    : ExprNodeBase(ExprKind::kLocal, NameArgument("var_name", var_name), {}, {}) {}

GlobalVarExprNode::GlobalVarExprNode(py::handle var_name)
    : ExprNodeBase(ExprKind::kGlobal, NameArgument("var_name", var_name), {}, {}) {}

AttributeExprNode::AttributeExprNode(const Held<ExprNode>& var_expr, py::handle attr_name)
    : ExprNodeBase(ExprKind::kAttribute, NameArgument("attr_name", attr_name), {}, {var_expr}) {}

FieldExprNode::FieldExprNode(const Held<ExprNode>& var_expr, py::handle field_name)
    : ExprNodeBase(ExprKind::kField, NameArgument("field_name", field_name), {}, {var_expr}) {}

ItemExprNode::ItemExprNode(const Held<ExprNode>& var_expr, const Held<ExprNode>& key_expr)
    : ExprNodeBase(ExprKind::kItem, {}, {}, {var_expr, key_expr}) {}

BinaryExprNode::BinaryExprNode(const Held<ExprNode>& lhs, const Held<ExprNode>& rhs, py::handle op)
    : ExprNodeBase(ExprKind::kOperator, NameArgument("op", op), {}, {lhs, rhs}) {}

UnaryExprNode::UnaryExprNode(const Held<ExprNode>& expr, py::handle op)
    : ExprNodeBase(ExprKind::kOperator, NameArgument("op", op), {}, {expr}) {}

CallExprNode::CallExprNode(py::handle func, const ExprNodes& args)
    : ExprNodeBase(ExprKind::kCall, {}, CallableArgument("func", func), args) {}

FrameExprNode::FrameExprNode() : ExprNodeBase(ExprKind::kFrame, {}, {}, {}) {}

SyntaxExprNode::SyntaxExprNode(py::handle syntax, const ExprNodes& operands, py::handle callee)
    : ExprNodeBase(SyntaxSpec(syntax, operands.size(), callee), {}, operands) {}

GuardNodeBase::GuardNodeBase(Held<GuardBase> guard, const ExprNodes& exprs, size_t operand_count,
                             Continuation continuation)
    : guard_(std::move(guard)), continuation_(std::move(continuation)) {
  for (const Held<ExprNode>& expr : exprs) {
    exprs_.push_back(expr.owner);
    if (operands_.size() < operand_count) operands_.push_back(&expr->spec());
  }
}

GuardNodeBase::~GuardNodeBase() {
  for (Held<GuardNodeBase>& next : continuation_.next_guard_nodes) DropFlat(std::move(next.owner));
}

void GuardNodeBase::Describe(std::vector<TestSpec>& tests) const {
  guard_->Describe(guard_.owner, operands_, tests);
}

bool GuardNodeBase::Check(PyObject* frame) const {
  if (!program_) {
    std::vector<TestSpec> tests;
    Describe(tests);
    auto program = std::make_unique<Program>();
    program->Add(tests, program.get());
    program_ = std::move(program);
  }
  const Program::Result result =
      program_->Find(FrameView(frame, program_->reads_globals()).frame());
  if (result.failed) throw py::error_already_set();
  return result.record != nullptr;
}

std::optional<Py_ssize_t> GuardNodeBase::Lookup(PyObject* frame) const {
  std::vector<const GuardNodeBase*> waiting;
  // A node that was tried and gave no answer will give none by another route.
  std::unordered_set<const GuardNodeBase*> tried;
  for (const GuardNodeBase* node = this;; node = waiting.back(), waiting.pop_back()) {
    if ((node == this || tried.insert(node).second) && node->Check(frame)) {
      const auto& [children, index] = node->continuation_;
      if (index) return index;
      for (auto child = children.rbegin(); child != children.rend(); ++child) {
        waiting.push_back(child->pointer);
      }
    }
    if (waiting.empty()) return std::nullopt;
  }
}

void GuardNodeBase::Traverse(Visitor& visit) const {
  visit(guard_.owner);
  for (const py::object& expr : exprs_) visit(expr);
  for (const Held<GuardNodeBase>& next : continuation_.next_guard_nodes) visit(next.owner);
  if (program_) program_->Traverse(visit);
}

GuardNode::GuardNode(Held<GuardBase> guard, const ExprNodes& exprs, Continuation continuation)
    : GuardNodeBase(std::move(guard), exprs, RequireCount(exprs, 1), std::move(continuation)) {}

ExprGuardNode::ExprGuardNode(GuardWrapper wrap, const Held<ExprNode>& expr,
                             Continuation continuation)
    : GuardNodeBase(Internal(wrap, MatchTruthy()), {expr}, 1, std::move(continuation)) {}

DummyGuardNode::DummyGuardNode(GuardWrapper wrap, bool return_true, Continuation continuation)
    : GuardNodeBase(Internal(wrap, MatchAlways(return_true)), {}, 0, std::move(continuation)) {}

TensorDistMetaMatchGuardNode::TensorDistMetaMatchGuardNode(GuardWrapper wrap, py::handle dist_info,
                                                           const ExprNodes& exprs,
                                                           Continuation continuation)
    : GuardNodeBase(Internal(wrap, MatchDistMeta(dist_info)), exprs,
                    RequireCount(exprs, 2) - size_t{dist_info.is_none()}, std::move(continuation)) {
}

AliasGuardNode::AliasGuardNode(GuardWrapper wrap, const ExprNodes& exprs, Continuation continuation)
    : GuardNodeBase(Internal(wrap, MatchAliases()), exprs, exprs.size(), std::move(continuation)) {}

DistinctGuardNode::DistinctGuardNode(GuardWrapper wrap, const ExprNodes& exprs,
                                     Continuation continuation)
    : GuardNodeBase(Internal(wrap, MatchDistinct()), exprs, exprs.size(), std::move(continuation)) {
}

std::vector<TestSpec> DescribeChain(const Chain& chain) {
  if (chain.empty()) throw py::value_error("a guard chain must not be empty");
  std::vector<TestSpec> tests;
  tests.reserve(chain.size());
  for (const Held<GuardNodeBase>& node : chain) {
    node->Describe(tests);
    if (tests.size() > kMaxGuardsInChain) {
      throw py::value_error("the chain's groups hold more than 20,000,000 guards");
    }
  }
  return tests;
}

py::tuple OwnersOf(const Chain& chain) {
  py::tuple owners(chain.size());
  for (size_t i = 0; i < chain.size(); ++i) {
    PyTuple_SET_ITEM(owners.ptr(), i, chain[i].owner.inc_ref().ptr());
  }
  return owners;
}

void GuardTree::AddGuardChain(const Chain& chain) {
  const std::vector<TestSpec> tests = DescribeChain(chain);
  // Making the tuple can run finalizers that add chains, so the index is taken after it.
  py::tuple owners = OwnersOf(chain);
  py::int_ index(entries_.size());
  Rc<Node> node = program_.Add(tests, index.ptr());
  entries_.push_back({std::move(index), std::move(owners), std::move(node)});
}

PyObject* GuardTree::Lookup(PyObject* frame) {
  const Program::Result result = program_.Find(FrameView(frame, program_.reads_globals()).frame());
  if (result.failed) return nullptr;
  return Py_NewRef(result.record != nullptr ? static_cast<PyObject*>(result.record) : Py_None);
}

py::list GuardTree::Chains() const {
  py::list chains;
  for (const Entry& entry : entries_) chains.append(entry.chain);
  return chains;
}

py::list GuardTree::TestIds() const {
  py::list chains;
  // By index: making a list can run finalizers that add chains.
  for (size_t i = 0; i < entries_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    py::list ids;
    for (const Rc<Test>& test : Program::TestsUpTo(*entries_[i].node)) {
      ids.append(Cell(test.get()).word);
    }
    chains.append(ids);
  }
  return chains;
}

void GuardTree::Traverse(Visitor& visit) const {
  program_.Traverse(visit);
  for (const Entry& entry : entries_) visit(entry.chain);
}

void GuardTree::Clear() {
  const std::vector<Entry> entries = std::exchange(entries_, {});
  for (const Entry& entry : entries) program_.Remove(*entry.node);
}

}  // namespace sotguard
