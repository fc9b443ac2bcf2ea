#include "cpython/types.h"

#include "base/ref.h"
#include "cpython/dicts.h"

namespace sotguard {
namespace {

bool HasVersionTag(PyTypeObject* type) {
#if PY_VERSION_HEX >= 0x030D0000
  return type->tp_version_tag != 0;
#else
  return PyType_HasFeature(type, Py_TPFLAGS_VALID_VERSION_TAG);
#endif
}

void AssignVersionTag(PyTypeObject* type) {
#if PY_VERSION_HEX >= 0x030C0000
  PyUnstable_Type_AssignVersionTag(type);
#else
  static PyObject* const any_name = StaticName("__class__");
  _PyType_Lookup(type, any_name);
#endif
}

}  // namespace

bool ExpectUnchanged(Witness witness, PyTypeObject* type) {
  if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return true;
  if (!HasVersionTag(type)) {
    AssignVersionTag(type);
    if (!HasVersionTag(type)) return false;
  }
  witness.ExpectHeader(type, offsetof(PyTypeObject, tp_version_tag), sizeof type->tp_version_tag);
  return true;
}

PyObject* FindClassAttribute(Witness witness, PyTypeObject* type, PyObject* name) {
  PyObject* cached = _PyType_Lookup(type, name);
  if (cached == nullptr || !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return cached;
  // While a replaced attribute's __del__ runs, the old tag may still stand, and CPython's cache
  // with it. The namespace itself is right.
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(type->tp_mro); ++i) {
    auto* base = reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(type->tp_mro, i));
    const Read unnoted = Table::OfDict(Witness(), ClassDict(base)).Find(name);
    if (unnoted.kind == Read::kUserCode) return cached;
    if (unnoted.kind == Read::kAbsent) continue;
    if (witness.recording() && PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE)) {
      witness.Pin(Table::OfDict(witness, ClassDict(base)).Find(name).value);
    }
    return unnoted.value.object();
  }
  return nullptr;
}

bool ProveInherits(Witness witness, PyTypeObject* type, PyTypeObject* base, PyObject* method) {
  return type == base ||
         (ExpectUnchanged(witness, type) &&
          FindClassAttribute(witness, type, method) == _PyType_Lookup(base, method));
}

PyObject* ClassDict(PyTypeObject* type) {
#if PY_VERSION_HEX >= 0x030C0000
  if (type->tp_dict == nullptr) return Steal(PyType_GetDict(type)).ptr();
#endif
  return type->tp_dict;
}

Read ReadReferent(Witness witness, PyObject* callable) {
  static PyObject* const call = StaticName("__call__");
  if (!PyWeakref_CheckRef(callable) ||
      !ProveInherits(witness, witness.ExpectType(callable), &_PyWeakref_RefType, call)) {
    return Read::kUserCode;
  }
  if (Referent(callable) == nullptr) return Read::kQuiet;
  const Cell referent = witness.Expect(callable, offsetof(PyWeakReference, wr_object));
  // An object that is being freed is still there for a while, with no references left.
  if (static_cast<int64_t>(WordAt(referent.word)) <= 0) return Read::kQuiet;
  witness.ExpectWithin(referent, 0, 1, INT64_MAX);
  return referent;
}

PyObject* Referent(PyObject* weak_ref) {
  PyObject* object = reinterpret_cast<PyWeakReference*>(weak_ref)->wr_object;
  return object != Py_None && Py_REFCNT(object) > 0 ? object : nullptr;
}

}  // namespace sotguard
