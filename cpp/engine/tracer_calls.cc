// The built-in functions and methods that a trace answers without calling them.
#include <algorithm>

#include "cpython/attributes.h"
#include "cpython/dicts.h"
#include "cpython/getters.h"
#include "cpython/items.h"
#include "cpython/types.h"
#include "engine/tracer.h"
#include "match/classes.h"

namespace sotguard {
namespace {

// The C class whose method `object.name` is, or null. Reading that has given kQuiet.
PyTypeObject* ProveBuiltinMethod(Witness witness, Cell object, PyObject* name) {
  PyTypeObject* type = Py_TYPE(object.object());
  PyObject* method = FindClassAttribute(witness, type, name);
  const bool is_builtin = method != nullptr && Py_IS_TYPE(method, &PyMethodDescr_Type) &&
                          PyDescr_NAME(method) == name &&
                          PyType_IsSubtype(type, PyDescr_TYPE(method));
  return is_builtin ? PyDescr_TYPE(method) : nullptr;
}

// `str(value)`
Read ReadText(Witness witness, Cell value) {
  static PyObject* const dunder = StaticName("__str__");
  PyTypeObject* type = witness.ExpectType(value);
  if (type == &PyUnicode_Type) return value;
  if (!ExpectUnchanged(witness, type)) return Read::kUserCode;
  const Read text = ReadThroughGetter(witness, FindClassAttribute(witness, type, dunder), value);
  const bool is_text =
      text.kind == Read::kValue && witness.ExpectType(text.value) == &PyUnicode_Type;
  return is_text ? text : Read::kUserCode;
}

// `affixes` is a string or a tuple of them.
template <int kDirection>
bool HasAffix(uintptr_t string, uintptr_t affixes, uintptr_t* result) {
  PyObject* given = Cell(affixes, 0).object();
  for (PyObject* affix : PyTuple_CheckExact(given)
                             ? std::span(PySequence_Fast_ITEMS(given), Py_SIZE(given))
                             : std::span(&given, 1)) {
    if (!PyUnicode_CheckExact(affix)) return false;
    const Py_ssize_t found =
        PyUnicode_Tailmatch(Cell(string, 0).object(), affix, 0, PY_SSIZE_T_MAX, kDirection);
    if (found < 0) PyErr_Clear();
    *result = found;
    if (found != 0) return found > 0;
  }
  *result = 0;
  return true;
}

}  // namespace

Traced Tracer::Call(const Expr& expr, Operands arguments) {
  if (expr.builtin == Builtin::kOther) return StepFromObjects(expr, arguments);
  const Traced& value = arguments[0];
  const bool is_object = value.kind == Traced::kObject;
  switch (expr.builtin) {
    case Builtin::kLen:
      return Length(value);
    case Builtin::kId:
      return is_object ? Traced(Traced::kInteger, value.cell) : Traced();
    case Builtin::kCallable: {
      if (!is_object) return {};
      PyTypeObject* type = witness_.ExpectType(value.cell);
      return ExpectUnchanged(witness_, type) ? Traced::Boolean(type->tp_call != nullptr) : Traced();
    }
    case Builtin::kStr:
      return is_object ? Traced(ReadText(witness_, value.cell)) : Traced();
    case Builtin::kList:
    case Builtin::kTuple:
      return Collect(value, expr.builtin == Builtin::kList);
    case Builtin::kHasAttribute:
    case Builtin::kAttributeOrDefault: {
      PyObject* name = arguments[1].constant_object();
      if (name == nullptr || !PyUnicode_CheckExact(name) || !PyUnicode_CHECK_INTERNED(name)) {
        return {};
      }
      const Traced attribute = Attribute(value, name);
      if (attribute.kind == Traced::kOpaque) return {};
      if (expr.builtin == Builtin::kHasAttribute) return Traced::Boolean(attribute.is_known());
      return attribute.is_known() ? attribute : arguments[2];
    }
    case Builtin::kIsInstance:
      return IsInstance(value, arguments[1]);
    default:
      return StepFromObjects(expr, arguments);
  }
}

Traced Tracer::Length(const Traced& value) {
  if (value.kind == Traced::kShape || value.kind == Traced::kStrides) {
    return Traced::Integer(TensorMemory::Open(witness_, value.cell).ExpectRank(witness_));
  }
  if (value.kind == Traced::kSequence) return Traced::Integer(std::ssize(AsSequence(value)->items));
  if (value.kind != Traced::kObject && value.kind != Traced::kKeys) return {};
  const std::optional<ptrdiff_t> offset = FindLengthOffset(witness_, value.cell);
  if (!offset) return {};
  return {Traced::kInteger, witness_.ExpectWithin(value.cell, *offset, 0, INT64_MAX)};
}

Traced Tracer::IsInstance(const Traced& value, const Traced& class_info) {
  if (value.kind != Traced::kObject) return {};
  const TracedSequence* several = AsSequence(class_info);
  if (several != nullptr && several->like_list) return {};
  for (const Traced& candidate : several != nullptr ? several->items : Operands(&class_info, 1)) {
    if (candidate.kind != Traced::kObject) return {};
    witness_.ExpectType(witness_.Pin(candidate.cell));
    const Verdict verdict = ProveInstance(witness_, value.cell, candidate.cell.object());
    if (verdict != Verdict::kMiss)
      return verdict == Verdict::kHit ? Traced::Boolean(true) : Traced();
  }
  return Traced::Boolean(false);
}

Traced Tracer::CallMethod(const Traced& self, PyObject* name, Operands arguments) {
  if (self.kind != Traced::kObject || !std::ranges::all_of(arguments, &Traced::constant)) return {};
  const Read method = ReadAttribute(witness_, self.cell, name);
  if (method.kind == Read::kMethod && arguments.empty()) {
    return Traced(ReadThroughGetter(witness_, method.value, method.self));
  }
  if (method.kind != Read::kQuiet) return {};
  const PyTypeObject* owner = ProveBuiltinMethod(witness_, self.cell, name);
  const size_t count = arguments.size();
  if (owner == &PyUnicode_Type && count == 1) {
    const Computation has_affix = IsNamed(name, "startswith") ? HasAffix<-1>
                                  : IsNamed(name, "endswith") ? HasAffix<1>
                                                              : nullptr;
    return Computed(Traced::kBoolean, has_affix, self.cell, arguments[0].cell);
  }
  if (owner == &PyDict_Type && IsNamed(name, "get") && (count == 1 || count == 2)) {
    const Read read = Table::OfDict(witness_, self.cell).Find(arguments[0].cell.object());
    if (read.kind != Read::kAbsent) return Traced(read);
    return count == 2 ? arguments[1] : Traced(Traced::kObject, Py_None, true);
  }
  if (owner == &PyDict_Type && IsNamed(name, "keys") && count == 0) {
    return PyDict_CheckExact(self.cell.object()) ? Traced(Traced::kKeys, self.cell) : Traced();
  }
  return owner != nullptr ? TorchMethod(self.cell, name, arguments) : Traced();
}

}  // namespace sotguard
