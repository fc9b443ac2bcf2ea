#include "cpython/items.h"

#include <string_view>

#include "base/ref.h"
#include "cpython/dicts.h"
#include "cpython/scalars.h"
#include "cpython/types.h"

namespace sotguard {
namespace {

bool ProveBuiltinSubscript(Witness witness, PyTypeObject* type, PyTypeObject* base) {
  static PyObject* const getitem = StaticName("__getitem__");
  return ProveInherits(witness, type, base, getitem);
}

Cell MappingOfProxy(Witness witness, Cell proxy) { return witness.Follow(proxy, sizeof(PyObject)); }

enum class MissingKey : uint8_t { kRaises, kInserts, kCallsUserCode };

MissingKey ClassifyMissingKey(Witness witness, PyTypeObject* type) {
  static PyObject* const missing = StaticName("__missing__");
  PyObject* method = FindClassAttribute(witness, type, missing);
  if (method == nullptr) return MissingKey::kRaises;
  const bool inserts = Py_IS_TYPE(method, &PyMethodDescr_Type) &&
                       std::string_view(PyDescr_TYPE(method)->tp_name) == "collections.defaultdict";
  return inserts ? MissingKey::kInserts : MissingKey::kCallsUserCode;
}

}  // namespace

Cell ReadSequenceItem(Witness witness, Cell sequence, Py_ssize_t index) {
  constexpr ptrdiff_t kSize = offsetof(PyVarObject, ob_size);
  const Py_ssize_t size = Py_SIZE(sequence.object());
  if (index < -size || index >= size) {
    witness.Expect(sequence, kSize);
    return {};
  }
  if (index < 0) {
    witness.Expect(sequence, kSize);
    index += size;
  } else {
    witness.ExpectAtLeast(sequence, kSize, index + 1);
  }
  const ptrdiff_t offset = index * ptrdiff_t{sizeof(PyObject*)};
  if (PyTuple_Check(sequence.object())) {
    return witness.Follow(sequence, ptrdiff_t{offsetof(PyTupleObject, ob_item)} + offset);
  }
  return witness.Follow(witness.Follow(sequence, offsetof(PyListObject, ob_item)), offset);
}

Cell BehindProxy(Witness witness, Cell container) {
  if (witness.ExpectType(container) != &PyDictProxy_Type) return container;
  const Cell mapping = MappingOfProxy(witness, container);
  return witness.ExpectType(mapping) == &PyDict_Type ? mapping : container;
}

Read ReadItem(Witness witness, Cell container, PyObject* key) {
  container = BehindProxy(witness, container);
  PyTypeObject* type = witness.ExpectType(container);
  if (PyDict_Check(container.object())) {
    if (!ProveBuiltinSubscript(witness, type, &PyDict_Type)) return Read::kUserCode;
    const Read read = Table::OfDict(witness, container).Find(key);
    if (read.kind != Read::kAbsent || type == &PyDict_Type) return read;
    return ClassifyMissingKey(witness, type) == MissingKey::kCallsUserCode ? Read::kUserCode
                                                                           : Read::kAbsent;
  }
  const bool is_list = PyList_Check(container.object());
  if (!is_list && !PyTuple_Check(container.object())) return Read::kUserCode;
  const std::optional<int64_t> index = SmallInteger(key);
  if (!index) return Read::kUserCode;
  if (ProveBuiltinSubscript(witness, type, is_list ? &PyList_Type : &PyTuple_Type)) {
    return ReadSequenceItem(witness, container, *index);
  }
  // A C type such as torch.Size.
  return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) ? Read::kUserCode : Read::kQuiet;
}

PyObject* GetItemWithoutInserting(PyObject* container, PyObject* key) {
  static PyObject* const getitem = StaticName("__getitem__");
  while (Py_IS_TYPE(container, &PyDictProxy_Type)) {
    container = MappingOfProxy(Witness(), container).object();
  }
  PyTypeObject* type = Py_TYPE(container);
  if (!PyDict_Check(container) || ClassifyMissingKey(Witness(), type) != MissingKey::kInserts) {
    return PyObject_GetItem(container, key);
  }
  if (_PyType_Lookup(type, getitem) != _PyType_Lookup(&PyDict_Type, getitem)) {
    return PyObject_GetItem(container, key);
  }
  PyObject* value = PyDict_GetItemWithError(container, key);
  if (value == nullptr && PyErr_Occurred() == nullptr) {
    const py::object arguments = Steal(PyTuple_Pack(1, key));
    if (arguments) PyErr_SetObject(PyExc_KeyError, arguments.ptr());
  }
  return Py_XNewRef(value);
}

Read ReadMembership(Witness witness, Cell container, PyObject* key) {
  static PyObject* const contains = StaticName("__contains__");
  container = BehindProxy(witness, container);
  PyTypeObject* type = witness.ExpectType(container);
  if (!PyDict_Check(container.object()) || !ProveInherits(witness, type, &PyDict_Type, contains)) {
    return Read::kUserCode;
  }
  return Table::OfDict(witness, container).Find(key);
}

std::optional<ptrdiff_t> FindLengthOffset(Witness witness, Cell container) {
  static PyObject* const len = StaticName("__len__");
  PyTypeObject* type = witness.ExpectType(container);
  const auto in = [&](PyTypeObject& base, ptrdiff_t offset) {
    return ProveInherits(witness, type, &base, len) ? std::optional(offset) : std::nullopt;
  };
  PyObject* object = container.object();
  if (PyList_Check(object)) return in(PyList_Type, offsetof(PyVarObject, ob_size));
  if (PyTuple_Check(object)) return in(PyTuple_Type, offsetof(PyVarObject, ob_size));
  if (PyDict_Check(object)) return in(PyDict_Type, offsetof(PyDictObject, ma_used));
  if (PyBytes_Check(object)) return in(PyBytes_Type, offsetof(PyVarObject, ob_size));
  if (PyAnySet_CheckExact(object)) return offsetof(PySetObject, used);
  if (PyUnicode_CheckExact(object)) return offsetof(PyASCIIObject, length);
  return std::nullopt;
}

}  // namespace sotguard
