// Arithmetic, comparisons and truth in a trace.
#include <algorithm>

#include "cpython/items.h"
#include "cpython/scalars.h"
#include "engine/tracer.h"
#include "match/numpy_dtype.h"
#include "match/parts.h"
#include "match/protocols.h"

namespace sotguard {
namespace {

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

// Each of these gives Python's answer, or nothing where that could take user code.
using Relation = std::optional<bool> (*)(PyObject*, PyObject*);

std::optional<bool> AreEqual(PyObject* a, PyObject* b) {
  if (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b)) return IsSameScalar(b, a);
  if (Py_TYPE(a)->tp_richcompare == PyBaseObject_Type.tp_richcompare &&
      Py_TYPE(b)->tp_richcompare == PyBaseObject_Type.tp_richcompare) {
    return a == b;
  }
  if (IsPlainKey(a) && IsPlainKey(b)) return ComparePlainKeys(a, b);
  if (PyArray_DescrCheck(a) && PyArray_DescrCheck(b)) {
    const Verdict verdict = CompareDtypes(AsDescr(a), AsDescr(b));
    if (verdict <= Verdict::kHit) return verdict == Verdict::kHit;
  }
  return std::nullopt;
}

std::optional<bool> AreIdentical(PyObject* a, PyObject* b) { return a == b; }

std::optional<bool> AreIdenticalOrEqual(PyObject* a, PyObject* b) {
  return a == b ? true : AreEqual(a, b);
}

std::optional<bool> IsIn(PyObject* item, PyObject* container) {
  if (PyUnicode_CheckExact(item) && PyUnicode_CheckExact(container)) {
    const int found = PyUnicode_Contains(container, item);
    if (found >= 0) return found != 0;
    PyErr_Clear();
  }
  if (PyDict_CheckExact(container)) {
    const Read read = ReadMembership(Witness(), container, item);
    if (read.kind <= Read::kAbsent) return read.kind == Read::kValue;
  }
  if (!PyTuple_CheckExact(container) && !PyList_CheckExact(container)) return std::nullopt;
  for (PyObject* member : std::span(PySequence_Fast_ITEMS(container), Py_SIZE(container))) {
    const std::optional<bool> alike = AreIdenticalOrEqual(member, item);
    if (alike != false) return alike;
  }
  return false;
}

std::optional<bool> IsInPlainSet(PyObject* item, PyObject* set) {
  if (!IsPlainKey(item)) return std::nullopt;
  const int found = PySet_Contains(set, item);
  if (found >= 0) return found != 0;
  PyErr_Clear();
  return std::nullopt;
}

bool IsPlainFrozenSet(PyObject* object) {
  if (object == nullptr || !PyFrozenSet_CheckExact(object)) return false;
  return std::ranges::all_of(TableOf(object), [](const setentry& entry) {
    return !IsMember(entry) || IsPlainKey(entry.key);
  });
}

template <Relation kRelation, bool kNegated, Traced::Kind kFirst>
bool Relate(uintptr_t first, uintptr_t second, uintptr_t* result) {
  py::object boxed;
  if constexpr (kFirst != Traced::kObject) {
    boxed = BoxIfPossible(kFirst, first);
    if (!boxed) return false;
  }
  const std::optional<bool> holds =
      kRelation(boxed ? boxed.ptr() : Cell(first, 0).object(), Cell(second, 0).object());
  *result = holds != kNegated;
  return holds.has_value();
}

template <Relation kRelation, Traced::Kind kFirst = Traced::kObject>
Computation Relating(bool negated) {
  return negated ? Relate<kRelation, true, kFirst> : Relate<kRelation, false, kFirst>;
}

// For an operation that cannot tell a string from a copy.
Traced TextAsObject(Traced value) {
  if (value.kind == Traced::kText) value.kind = Traced::kObject;
  return value;
}

// NumPy compares a dtype with a class such as `np.float32` as with that class's dtype.
void ConvertForDtype(Witness witness, const Traced& dtype, Traced& other) {
  PyArray_Descr* converted = DtypeOfNumberClass(other.cell.object());
  if (converted == nullptr || !PyArray_DescrCheck(dtype.cell.object())) return;
  witness.Pin(other.cell);
  other = {Traced::kObject, converted, true};
}

Traced NegatedIf(bool negated, std::optional<bool> answer) {
  return answer ? Traced::Boolean(*answer != negated) : Traced();
}

}  // namespace

Traced Tracer::Operate(const Operator& op, Operands operands) {
  const uint32_t before = recorder_.size();
  if (const Traced number = Arithmetic(op, operands); number.is_known()) return number;
  recorder_.Truncate(before);
  const std::string_view symbol = op.symbol;
  const Traced& left = operands.front();
  const Traced& right = operands.back();
  if (op.result >= Operator::kTruth) return NegatedIf(op.result != Operator::kTruth, Truth(left));
  if (symbol == "==" || symbol == "!=") return Equality(left, right, symbol == "!=");
  if (op.result == Operator::kIdentity) return Identity(left, right, symbol == "is not");
  if (op.result == Operator::kMembership) return Membership(left, right, symbol == "not in");
  return {};
}

Traced Tracer::AsNumber(const Traced& value) {
  if (value.kind != Traced::kObject) return value.is_number() ? value : Traced();
  PyObject* object = value.cell.object();
  if (PyBool_Check(object)) return Traced::Boolean(witness_.Pin(value.cell).object() == Py_True);
  const Traced::Kind kind = PyFloat_CheckExact(object) ? Traced::kFloat : Traced::kInteger;
  const Computation unbox = kind == Traced::kFloat ? UnboxFloat : UnboxInteger;
  if (!value.constant) return Computed(kind, unbox, value.cell);
  uintptr_t word = 0;
  return unbox(value.cell.word, 0, &word) ? Traced(kind, Cell(word, 0)) : Traced();
}

Traced Tracer::Arithmetic(const Operator& op, Operands operands) {
  const auto apply = [&](Traced::Kind kind, Computation computation, Cell a, Cell b = {}) {
    if (computation == nullptr || !a.pinned() || !b.pinned()) {
      return Computed(kind, computation, a, b);
    }
    uintptr_t word = 0;
    return computation(a.word, b.word, &word) ? Traced(kind, Cell(word, 0)) : Traced();
  };
  Traced left = AsNumber(operands[0]);
  Traced right = operands.size() == 2 ? AsNumber(operands[1]) : Traced::Integer(0);
  if (!left.is_number() || !right.is_number()) return {};
  const bool boolean =
      op.result >= Operator::kComparison ||
      (op.result == Operator::kBitwise && left.kind == Traced::kBoolean && right.kind == left.kind);
  if (left.kind != Traced::kFloat && right.kind != Traced::kFloat &&
      op.result != Operator::kAlwaysFloat) {
    return apply(boolean ? Traced::kBoolean : Traced::kInteger, op.on_integers, left.cell,
                 right.cell);
  }
  for (Traced* side : {&left, &right}) {
    if (side->kind != Traced::kFloat) *side = apply(Traced::kFloat, IntegerToFloat, side->cell);
    if (side->kind != Traced::kFloat) return {};
  }
  return apply(boolean ? Traced::kBoolean : Traced::kFloat, op.on_floats, left.cell, right.cell);
}

Traced Tracer::Equality(Traced left, Traced right, bool negated) {
  if (left.kind == Traced::kDevice && right.kind == Traced::kDevice) {
    const auto device = [&](Cell tensor) {
      return TensorMemory::Open(witness_, tensor).ExpectTorchDevice(witness_);
    };
    return NegatedIf(negated, device(left.cell) == device(right.cell));
  }
  left = TextAsObject(left);
  right = TextAsObject(right);
  if (left.kind == Traced::kObject && right.kind == Traced::kObject) {
    const Traced equal = CompareObjects(left, right, Relating<AreEqual>(negated));
    if (equal.is_known()) return equal;
  }
  return NegatedIf(negated, AreEqualSequences(left, right));
}

Traced Tracer::CompareObjects(Traced left, Traced right, Computation comparison) {
  ConvertForDtype(witness_, left, right);
  ConvertForDtype(witness_, right, left);
  return Computed(Traced::kBoolean, comparison, left.cell, right.cell);
}

Traced Tracer::Identity(const Traced& left, const Traced& right, bool negated) {
  if (left.kind == Traced::kObject && right.kind == Traced::kObject) {
    if (left.cell.pinned() && right.cell.pinned()) {
      return NegatedIf(negated, left.cell.word == right.cell.word);
    }
    return Computed(Traced::kBoolean, Relating<AreIdentical>(negated), left.cell, right.cell);
  }
  // The left one is then a number or a new object.
  PyObject* constant = right.constant_object();
  if (constant == Py_None) return Traced::Boolean(negated);
  if (left.kind != Traced::kBoolean || constant == nullptr || !PyBool_Check(constant)) return {};
  return NegatedIf(negated != (constant == Py_False), Truth(left));
}

Traced Tracer::Membership(const Traced& item, const Traced& container, bool negated) {
  const bool is_object = container.kind == Traced::kObject;
  if (item.kind == Traced::kObject && item.constant &&
      (is_object || container.kind == Traced::kKeys)) {
    const Read read = ReadMembership(witness_, container.cell, item.cell.object());
    if (read.kind <= Read::kAbsent) return NegatedIf(negated, read.kind == Read::kValue);
  }
  if (is_object) {
    const bool in_set = IsPlainFrozenSet(container.constant_object());
    Computation search = nullptr;
    if (TextAsObject(item).kind == Traced::kObject) {
      search = in_set ? Relating<IsInPlainSet>(negated) : Relating<IsIn>(negated);
    } else if (item.kind == Traced::kInteger) {
      search = in_set ? Relating<IsInPlainSet, Traced::kInteger>(negated)
                      : Relating<IsIn, Traced::kInteger>(negated);
    }
    const Traced found = Computed(Traced::kBoolean, search, item.cell, container.cell);
    if (found.is_known()) return found;
  }
  return NegatedIf(negated, SequenceHas(container, item));
}

std::optional<bool> Tracer::Truth(const Traced& value) {
  if (value.kind == Traced::kObject) return ReadTruth(witness_, value.cell);
  if (value.kind != Traced::kInteger && value.kind != Traced::kBoolean) return std::nullopt;
  if (value.cell) {
    witness_.ExpectOtherThan(value.cell, 0);
  } else {
    witness_.Pin(value.cell);
  }
  return static_cast<bool>(value.cell);
}

std::optional<bool> Tracer::AreAlike(const Traced& left, const Traced& right) {
  if (ProveEqualsConstant(left, right) || ProveEqualsConstant(right, left)) return true;
  if (TextAsObject(left).kind == Traced::kObject && TextAsObject(right).kind == Traced::kObject) {
    return Truth(CompareObjects(left, right, Relating<AreIdenticalOrEqual>(false)));
  }
  // A NaN is alike only to the very object that it is.
  if (left.kind == Traced::kFloat || right.kind == Traced::kFloat) return std::nullopt;
  return Truth(Arithmetic(*FindBinaryOperator("=="), std::array{left, right}));
}

bool Tracer::ProveEqualsConstant(const Traced& value, const Traced& constant) {
  PyObject* expected = constant.constant_object();
  if (expected == nullptr || !(PyLong_CheckExact(expected) || PyUnicode_CheckExact(expected))) {
    return false;
  }
  if (value.kind == Traced::kInteger && SmallInteger(expected) == int64_t(value.cell.word)) {
    witness_.Pin(value.cell);
    return true;
  }
  return TextAsObject(value).kind == Traced::kObject &&
         ProveSameScalar(Witness(), value.cell, expected) &&
         (value.kind == Traced::kText || ProveSameScalar(witness_, value.cell, expected));
}

bool Tracer::ProveEquality(const Expr& expr) {
  if (expr.kind != ExprKind::kOperator || expr.op->symbol != "==" ||
      expr.operands[1]->kind != ExprKind::kConstant) {
    return false;
  }
  const Traced value = Resolve(*expr.operands[0]);
  return ProveEqualsConstant(value, Resolve(*expr.operands[1]));
}

}  // namespace sotguard
