#include "engine/tracer.h"

#include <algorithm>

#include "cpython/attributes.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "engine/evaluator.h"
#include "match/protocols.h"

namespace sotguard {
namespace {

Traced FromRead(const Read& read) {
  switch (read.kind) {
    case Read::kValue:
      return {Traced::kObject, read.value, {}};
    case Read::kMethod:
      return {Traced::kMethod, read.value, read.self};
    case Read::kAbsent:
      return {Traced::kAbsent, {}, {}};
    default:
      return {};
  }
}

bool UnboxInteger(uintptr_t object, uintptr_t /*unused*/, uintptr_t* result) {
  const std::optional<int64_t> integer = SmallInteger(Cell(object, 0).object());
  *result = integer.value_or(0);
  return integer.has_value();
}

bool UnboxFloat(uintptr_t object, uintptr_t /*unused*/, uintptr_t* result) {
  if (!PyFloat_CheckExact(Cell(object, 0).object())) return false;
  *result = WordAt(object + offsetof(PyFloatObject, ob_fval));
  return true;
}

template <int kComparison>
bool ComparePlain(uintptr_t first, uintptr_t second, uintptr_t* result) {
  PyObject* a = Cell(first, 0).object();
  PyObject* b = Cell(second, 0).object();
  if (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b)) {
    *result = ProveSameScalar(Witness(), a, b) == (kComparison == Py_EQ);
    return true;
  }
  if (!IsPlainKey(a) || !IsPlainKey(b)) return false;
  const py::object answer = Steal(PyObject_RichCompare(a, b, kComparison));
  if (!answer) PyErr_Clear();  // Tuples at the recursion limit.
  *result = answer.ptr() == Py_True;
  return static_cast<bool>(answer);
}

}  // namespace

Traced Tracer::Resolve(Expr& root) {
  std::vector<Expr*> path{&root};
  std::vector<Traced> operands;
  while (!path.empty()) {
    Expr& expr = *path.back();
    if (known_.contains(&expr)) {
      path.pop_back();
      continue;
    }
    const size_t depth = path.size();
    operands.clear();
    for (const Rc<Expr>& operand : expr.operands) {
      const auto found = known_.find(operand.get());
      if (found == known_.end()) {
        path.push_back(operand.get());
      } else {
        operands.push_back(found->second.value);
      }
    }
    if (path.size() > depth) continue;
    const uint32_t before = recorder_.size();
    const Traced value = Step(expr, operands);
    if (value.kind == Traced::kOpaque) recorder_.Truncate(before);
    known_[&expr].value = value;
  }
  return known_[&root].value;
}

void Tracer::SeedFrom(Expr& expr) {
  std::vector<Expr*> waiting{&expr};
  while (!waiting.empty()) {
    Expr* next = waiting.back();
    waiting.pop_back();
    Known& known = known_[next];
    if (std::exchange(known.seeded, true) || next->kind == ExprKind::kConstant) continue;
    if (known.value.kind == Traced::kObject) {
      seeds_.push_back({next, known.value.cell});
      continue;
    }
    for (const Rc<Expr>& operand : next->operands) waiting.push_back(operand.get());
  }
}

Traced Tracer::Step(const Expr& expr, std::span<const Traced> operands) {
  if (IsFrameGlobals(expr)) {
    const Cell globals = witness_.Follow(frame_, offsetof(Frame, globals));
    return globals ? Traced{Traced::kObject, globals, {}} : Traced{};
  }
  for (const Traced& operand : operands) {
    if (operand.kind >= Traced::kAbsent) return operand;
  }
  switch (expr.kind) {
    case ExprKind::kAttribute:
      return Attribute(expr, operands[0]);
    case ExprKind::kItem:
      if (operands[0].kind == Traced::kShape || operands[0].kind == Traced::kStrides) {
        return AlongAxis(expr, operands[0]);
      }
      break;
    case ExprKind::kCall:
      if (operands.size() == 1) return Call(expr, operands[0]);
      break;
    case ExprKind::kOperator: {
      const uint32_t before = recorder_.size();
      std::vector<Traced> numbers;
      numbers.reserve(operands.size());
      for (size_t i = 0; i < operands.size(); ++i) {
        numbers.push_back(AsNumber(operands[i], expr.operands[i]->kind == ExprKind::kConstant));
      }
      const Traced number = Arithmetic(*expr.op, numbers);
      if (number.kind != Traced::kOpaque) return number;
      recorder_.Truncate(before);
      return CompareObjects(expr, operands);
    }
    default:
      break;
  }
  return StepFromObjects(expr, operands);
}

Traced Tracer::StepFromObjects(const Expr& expr, std::span<const Traced> operands) {
  std::vector<Cell> cells;
  for (const Traced& operand : operands) {
    if (operand.kind != Traced::kObject) return {};
    cells.push_back(operand.cell);
  }
  return FromRead(ReadStep(witness_, expr, frame_, cells));
}

Traced Tracer::Attribute(const Expr& expr, const Traced& owner) {
  if (owner.kind == Traced::kMethod) {
    if (IsNamed(expr, "__func__")) return {Traced::kObject, owner.cell, {}};
    if (IsNamed(expr, "__self__")) return {Traced::kObject, owner.self, {}};
    if (_PyType_Lookup(&PyMethod_Type, expr.payload.ptr()) != nullptr) return {};
    return FromRead(ReadAttribute(witness_, owner.cell, expr.payload.ptr()));
  }
  if (owner.kind == Traced::kFlags) return ArrayFlag(expr, owner.cell);
  if (owner.kind != Traced::kObject) return {};
  if (const TensorMemory tensor = TensorMemory::Open(witness_, owner.cell)) {
    const Traced field = TensorField(expr, tensor, owner.cell);
    if (field.kind != Traced::kOpaque) return field;
  }
  return StepFromObjects(expr, {&owner, 1});
}

bool Tracer::ProveEquality(const Expr& expr) {
  if (expr.kind != ExprKind::kOperator || expr.op->symbol != "==") return false;
  PyObject* constant = expr.operands[1]->payload.ptr();
  if (expr.operands[1]->kind != ExprKind::kConstant ||
      !(PyLong_CheckExact(constant) || PyUnicode_CheckExact(constant))) {
    return false;
  }
  const Traced value = Resolve(*expr.operands[0]);
  if (value.kind == Traced::kInteger && SmallInteger(constant) == int64_t(value.cell.word)) {
    witness_.Pin(value.cell);
    return true;
  }
  return value.kind == Traced::kObject && ProveSameScalar(Witness(), value.cell, constant) &&
         ProveSameScalar(witness_, value.cell, constant);
}

Traced Tracer::Call(const Expr& expr, const Traced& argument) {
  const Builtin builtin = ClassifyCall(expr);
  if (builtin == Builtin::kLen && argument.kind == Traced::kShape) {
    return Constant(Traced::kInteger,
                    TensorMemory::Open(witness_, argument.cell).ExpectRank(witness_));
  }
  if (argument.kind != Traced::kObject) return {};
  if (builtin == Builtin::kId) return {Traced::kInteger, argument.cell, {}};
  if (builtin == Builtin::kLen) {
    const std::optional<ptrdiff_t> offset = FindLengthOffset(witness_, argument.cell);
    if (!offset) return {};
    return {Traced::kInteger, witness_.ExpectWithin(argument.cell, *offset, 0, INT64_MAX), {}};
  }
  return StepFromObjects(expr, {&argument, 1});
}

Traced Tracer::Computed(Traced::Kind kind, Computation computation, Cell first, Cell second) {
  const std::optional<Cell> result =
      computation != nullptr ? recorder_.Compute(computation, first, second) : std::nullopt;
  return result ? Traced{kind, *result, {}} : Traced{};
}

Traced Tracer::AsNumber(const Traced& value, bool constant) {
  if (value.kind != Traced::kObject) return value.is_number() ? value : Traced{};
  PyObject* object = value.cell.object();
  if (PyBool_Check(object)) {
    return Constant(Traced::kBoolean, witness_.Pin(value.cell).object() == Py_True);
  }
  const Traced::Kind kind = PyFloat_CheckExact(object) ? Traced::kFloat : Traced::kInteger;
  const Computation unbox = kind == Traced::kFloat ? UnboxFloat : UnboxInteger;
  if (!constant) return Computed(kind, unbox, value.cell);
  uintptr_t word = 0;
  return unbox(value.cell.word, 0, &word) ? Constant(kind, word) : Traced{};
}

Traced Tracer::Arithmetic(const Operator& op, std::span<const Traced> operands) {
  Traced left = operands[0];
  Traced right = operands.size() == 2 ? operands[1] : Constant(Traced::kInteger, 0);
  if (!left.is_number() || !right.is_number()) return {};
  const bool boolean =
      op.result >= Operator::kComparison ||
      (op.result == Operator::kBitwise && left.kind == Traced::kBoolean && right.kind == left.kind);
  if (left.kind != Traced::kFloat && right.kind != Traced::kFloat &&
      op.result != Operator::kAlwaysFloat) {
    return Computed(boolean ? Traced::kBoolean : Traced::kInteger, op.on_integers, left.cell,
                    right.cell);
  }
  for (Traced* side : {&left, &right}) {
    if (side->kind != Traced::kFloat) *side = Computed(Traced::kFloat, IntegerToFloat, side->cell);
    if (side->kind != Traced::kFloat) return {};
  }
  return Computed(boolean ? Traced::kBoolean : Traced::kFloat, op.on_floats, left.cell, right.cell);
}

Traced Tracer::CompareObjects(const Expr& expr, std::span<const Traced> operands) {
  const Operator& op = *expr.op;
  if (op.result >= Operator::kTruth && operands[0].kind == Traced::kObject) {
    const std::optional<bool> truth = ReadTruth(witness_, operands[0].cell);
    return truth ? Constant(Traced::kBoolean, *truth == (op.result == Operator::kTruth)) : Traced{};
  }
  if (op.symbol != "==" && op.symbol != "!=") return {};
  const Computation compare = op.symbol == "==" ? ComparePlain<Py_EQ> : ComparePlain<Py_NE>;
  if (operands[1].kind != Traced::kObject) return {};
  if (operands[0].kind == Traced::kObject) {
    return Computed(Traced::kBoolean, compare, operands[0].cell, operands[1].cell);
  }
  if (operands[0].kind != Traced::kShape || expr.operands[1]->kind != ExprKind::kConstant)
    return {};
  const py::object shape = PinShape(operands[0]);
  uintptr_t answer = 0;
  if (!shape || !compare(Cell(shape.ptr()).word, operands[1].cell.word, &answer)) return {};
  return Constant(Traced::kBoolean, answer);
}

}  // namespace sotguard
