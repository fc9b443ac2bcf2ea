// Paddle's guard vocabulary: guards, expression nodes, guard nodes and the tree.
//
// These classes only describe. The predicates are in match/, and engine/ evaluates them.
// Everything but the tree is immutable. Constructors throw for bad arguments.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/program.h"

namespace sotguard {

// A C++ object and the Python object that owns it. Sharing the Python object, not the C++ one,
// lets the collector count each reference exactly once.
template <typename T>
struct Held {
  py::object owner;
  T* pointer = nullptr;

  T* operator->() const { return pointer; }
};

class GuardBase {
 public:
  explicit GuardBase(std::unique_ptr<Predicate> predicate) : predicate_(std::move(predicate)) {}
  virtual ~GuardBase() = default;

  // 1 for a hit, 0 for a miss, -1 for an error that must propagate.
  int Check(PyObject* value) const;

  const Predicate& predicate() const { return *predicate_; }
  void Traverse(Visitor& visit) const { predicate_->Traverse(visit); }

  // Appends the tests that apply this guard, which `owner` holds, to `operands`.
  virtual void Describe(py::handle owner, std::span<const ExprSpec* const> operands,
                        std::vector<TestSpec>& tests) const;

 private:
  std::unique_ptr<Predicate> predicate_;
};

struct LambdaGuard : GuardBase {
  explicit LambdaGuard(py::handle guard_check_fn);
};

class GuardGroup : public GuardBase {
 public:
  explicit GuardGroup(const std::vector<Held<GuardBase>>& guards);

  void Describe(py::handle owner, std::span<const ExprSpec* const> operands,
                std::vector<TestSpec>& tests) const override;
};

struct TypeMatchGuard : GuardBase {
  explicit TypeMatchGuard(py::handle py_type);
};

struct InstanceCheckGuard : GuardBase {
  explicit InstanceCheckGuard(py::handle isinstance_obj);
};

struct IdMatchGuard : GuardBase {
  explicit IdMatchGuard(py::handle py_obj);
};

struct WeakRefMatchGuard : GuardBase {
  explicit WeakRefMatchGuard(py::handle func);
};

struct ValueMatchGuard : GuardBase {
  explicit ValueMatchGuard(py::handle py_value);
};

struct FloatCloseGuard : GuardBase {
  FloatCloseGuard(py::handle value, py::handle epsilon);
};

struct LengthMatchGuard : GuardBase {
  explicit LengthMatchGuard(py::handle length);
};

struct RangeMatchGuard : GuardBase {
  explicit RangeMatchGuard(py::handle range_obj);
};

struct AttributeMatchGuard : GuardBase {
  AttributeMatchGuard(py::handle obj, py::handle attr_name);
};

struct LayerMatchGuard : GuardBase {
  explicit LayerMatchGuard(py::handle layer_obj);
};

struct DtypeMatchGuard : GuardBase {
  explicit DtypeMatchGuard(py::handle dtype);
};

struct ShapeMatchGuard : GuardBase {
  ShapeMatchGuard(py::handle shape, py::handle min_non_specialized_number);
};

struct NumPyArrayShapeMatchGuard : GuardBase {
  NumPyArrayShapeMatchGuard(py::handle shape, py::handle min_non_specialized_number);
};

struct NumPyDtypeMatchGuard : GuardBase {
  explicit NumPyDtypeMatchGuard(py::handle dtype);
};

struct NumPyArrayValueMatchGuard : GuardBase {
  explicit NumPyArrayValueMatchGuard(py::handle array);
};

struct IsNotDenseTensorHoldAllocationMatchGuard : GuardBase {
  IsNotDenseTensorHoldAllocationMatchGuard();
};

struct TensorMatchGuard : GuardBase {
  TensorMatchGuard(py::handle tensor, py::handle dynamic_dims);
};

struct KeysMatchGuard : GuardBase {
  explicit KeysMatchGuard(py::handle keys);
};

struct HasKeyGuard : GuardBase {
  explicit HasKeyGuard(py::handle key);
};

struct LacksKeyGuard : GuardBase {
  explicit LacksKeyGuard(py::handle key);
};

struct LacksAttributeGuard : GuardBase {
  explicit LacksAttributeGuard(py::handle attr_name);
};

struct FieldsMatchGuard : GuardBase {
  explicit FieldsMatchGuard(py::handle names);
};

struct ClassMatchGuard : GuardBase {
  explicit ClassMatchGuard(py::handle cls);
};

class ExprNodeBase;
using ExprNode = ExprNodeBase;
using ExprNodes = std::vector<Held<ExprNode>>;

class ExprNodeBase {
 public:
  static constexpr int kMaxDepth = 10'000;

  ExprNodeBase(const ExprNodeBase&) = delete;
  ExprNodeBase& operator=(const ExprNodeBase&) = delete;
  virtual ~ExprNodeBase();

  // Throws what Python would raise.
  py::object Eval(PyObject* frame) const;

  const ExprSpec& spec() const { return spec_; }
  const std::vector<py::object>& operands() const { return operands_; }
  // The variable's or attribute's name, or the operator. Null if there is none.
  const py::object& name() const { return name_; }
  // The constant or the function. Null if there is none.
  py::object value() const;
  void Traverse(Visitor& visit) const;

 protected:
  ExprNodeBase(ExprKind kind, const py::object& name, py::handle value, const ExprNodes& operands);
  struct Apart {};
  ExprNodeBase(const ExprNodeBase& original, Apart tag);
  // `spec` has no operands yet.
  ExprNodeBase(ExprSpec spec, py::object name, const ExprNodes& operands);

 private:
  ExprSpec spec_;
  py::object name_;
  std::vector<py::object> operands_;
  int depth_ = 0;
};

struct ConstantExprNode : ExprNodeBase {
  explicit ConstantExprNode(py::handle value_ptr);
};

struct ExternVarExprNode : ExprNodeBase {
  ExternVarExprNode(py::handle var_name, py::handle value_ptr);
};

struct LocalVarExprNode : ExprNodeBase {
  explicit LocalVarExprNode(py::handle var_name);
};

struct GlobalVarExprNode : ExprNodeBase {
  explicit GlobalVarExprNode(py::handle var_name);
};

struct AttributeExprNode : ExprNodeBase {
  AttributeExprNode(const Held<ExprNode>& var_expr, py::handle attr_name);
};

struct FieldExprNode : ExprNodeBase {
  FieldExprNode(const Held<ExprNode>& var_expr, py::handle field_name);
};

struct ItemExprNode : ExprNodeBase {
  ItemExprNode(const Held<ExprNode>& var_expr, const Held<ExprNode>& key_expr);
};

struct BinaryExprNode : ExprNodeBase {
  BinaryExprNode(const Held<ExprNode>& lhs, const Held<ExprNode>& rhs, py::handle op);
};

struct UnaryExprNode : ExprNodeBase {
  UnaryExprNode(const Held<ExprNode>& expr, py::handle op);
};

struct CallExprNode : ExprNodeBase {
  CallExprNode(py::handle func, const ExprNodes& args);
};

struct FrameExprNode : ExprNodeBase {
  FrameExprNode();
};

// One piece of a string guard's source that no public node stands for. `syntax` is "or" or "and",
// which give a bool; "is", "is not", "in" or "not in"; "tuple"; or "call", with a function or the
// name of the first operand's method as `callee`.
struct SyntaxExprNode : ExprNodeBase {
  SyntaxExprNode(py::handle syntax, const ExprNodes& operands, py::handle callee);
  // Means what `original` does, but the engine takes no other node for it.
  explicit SyntaxExprNode(const ExprNode& original) : ExprNodeBase(original, Apart()) {}
};

class GuardNodeBase;
using Chain = std::vector<Held<GuardNodeBase>>;

// What a node's own Lookup answers after a hit. Trees and caches ignore it.
struct Continuation {
  Chain next_guard_nodes;
  std::optional<Py_ssize_t> return_cache_index;
};

// Gives a guard that a node makes for itself a Python owner.
using GuardWrapper = Held<GuardBase> (*)(std::unique_ptr<GuardBase>);

class GuardNodeBase {
 public:
  GuardNodeBase(const GuardNodeBase&) = delete;
  GuardNodeBase& operator=(const GuardNodeBase&) = delete;
  virtual ~GuardNodeBase();

  // Whether this node alone hits. These two throw the errors that must propagate.
  bool Check(PyObject* frame) const;
  std::optional<Py_ssize_t> Lookup(PyObject* frame) const;

  void Describe(std::vector<TestSpec>& tests) const;

  const Held<GuardBase>& guard() const { return guard_; }
  const std::vector<py::object>& exprs() const { return exprs_; }
  const Continuation& continuation() const { return continuation_; }
  void Traverse(Visitor& visit) const;

 protected:
  // The guard tests the first `operand_count` expressions.
  GuardNodeBase(Held<GuardBase> guard, const ExprNodes& exprs, size_t operand_count,
                Continuation continuation);

 private:
  Held<GuardBase> guard_;
  std::vector<py::object> exprs_;
  std::vector<const ExprSpec*> operands_;
  Continuation continuation_;
  // Made on the first Check.
  mutable std::unique_ptr<Program> program_;
};

struct GuardNode : GuardNodeBase {
  GuardNode(Held<GuardBase> guard, const ExprNodes& exprs, Continuation continuation = {});
};

struct ExprGuardNode : GuardNodeBase {
  ExprGuardNode(GuardWrapper wrap, const Held<ExprNode>& expr, Continuation continuation = {});
};

struct DummyGuardNode : GuardNodeBase {
  DummyGuardNode(GuardWrapper wrap, bool return_true, Continuation continuation = {});
};

struct TensorDistMetaMatchGuardNode : GuardNodeBase {
  TensorDistMetaMatchGuardNode(GuardWrapper wrap, py::handle dist_info, const ExprNodes& exprs,
                               Continuation continuation = {});
};

struct AliasGuardNode : GuardNodeBase {
  AliasGuardNode(GuardWrapper wrap, const ExprNodes& exprs, Continuation continuation = {});
};

struct DistinctGuardNode : GuardNodeBase {
  DistinctGuardNode(GuardWrapper wrap, const ExprNodes& exprs, Continuation continuation = {});
};

// Throws if the chain is empty or too long.
std::vector<TestSpec> DescribeChain(const Chain& chain);
py::tuple OwnersOf(const Chain& chain);

class GuardTree {
 public:
  void AddGuardChain(const Chain& chain);

  // The lowest index that hits as a new int, or None. Null with an error set, or throws.
  PyObject* Lookup(PyObject* frame);

  size_t size() const { return entries_.size(); }
  py::list Chains() const;
  // For each chain, the address of each of its interned tests.
  py::list TestIds() const;
  const Program& program() const { return program_; }

  void Traverse(Visitor& visit) const;
  void Clear();

 private:
  struct Entry {
    py::object index;
    py::tuple chain;
    Rc<Node> node;
  };

  Program program_;
  std::vector<Entry> entries_;
};

}  // namespace sotguard
