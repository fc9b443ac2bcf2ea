#include "match/parts.h"

#include <structmember.h>

#include <string_view>

#include "base/hash.h"
#include "cpython/attributes.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "match/numpy_api.h"

namespace sotguard {
namespace {

const PyTypeObject* torch_device = nullptr;

py::object ListItems(PyObject* dict) {
  const py::object keys = Steal(PySequence_List(dict));
  py::object items = keys ? Steal(PyList_New(0)) : py::object();
  for (Py_ssize_t i = 0; items && i < Py_SIZE(keys.ptr()); ++i) {
    PyObject* key = PyList_GET_ITEM(keys.ptr(), i);
    const py::object value = Steal(GetItemWithoutInserting(dict, key));
    if (!value || PyList_Append(items.ptr(), key) < 0 ||
        PyList_Append(items.ptr(), value.ptr()) < 0) {
      return {};
    }
  }
  return items;
}

py::object ListNamed(const Part& part, PyObject* value) {
  PyObject* names = part.object.ptr();
  py::object values = Steal(PyList_New(0));
  py::object fields;
  if (part.kind == Part::kFields) {
    fields = Steal(InstanceDict(value));
    if (!fields) return {};
    // One child too many, so that an added field differs.
    if (values && PyDict_GET_SIZE(fields.ptr()) > Py_SIZE(names) &&
        PyList_Append(values.ptr(), AbsentMarker()) < 0) {
      return {};
    }
  }
  for (Py_ssize_t i = 0; values && i < Py_SIZE(names); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names, i);
    const py::object child = fields ? Own(PyDict_GetItemWithError(fields.ptr(), name))
                                    : Steal(PyObject_GetAttr(value, name));
    if (PyErr_Occurred() != nullptr && !PyErr_ExceptionMatches(PyExc_AttributeError)) return {};
    PyErr_Clear();
    if (PyList_Append(values.ptr(), child ? child.ptr() : AbsentMarker()) < 0) return {};
  }
  return values;
}

class ShallowHasher {
 public:
  [[gnu::always_inline]] void Add(PyObject* value) {
    PyTypeObject* type = Py_TYPE(value);
    const auto add = [&](uint64_t word) { Add(word + (Cell(type).word << 16)); };
    if (type == &PyUnicode_Type) return add(HashOfString(value));
    if (const auto integer = SmallInteger(value)) return add(*integer);
    if (type == &PyFloat_Type) return add(WordAt(Cell(value + 1).word));
    if (value == Py_None || type == &PyBool_Type) return add(Cell(value).word);
    AddOther(value, type);
  }

  ShallowHash result{0, true};

 private:
  void Add(uint64_t word) { result.hash = Mix(result.hash, word); }

  void AddOther(PyObject* value, PyTypeObject* type) {
    Add(uint64_t{Cell(type).word});
    if (type == &PyLong_Type || type == &PyBytes_Type) return Add(uint64_t(type->tp_hash(value)));
    if (IteratesItsStorage(value)) {
      for (Py_ssize_t i = 0; i < Py_SIZE(value) && Spend(); ++i) {
        Add(PySequence_Fast_GET_ITEM(value, i));
      }
    } else if (type == &PyDict_Type) {
      PyObject* key = nullptr;
      PyObject* item = nullptr;
      for (Py_ssize_t position = 0; PyDict_Next(value, &position, &key, &item) && Spend();) {
        Add(key);
        Add(item);
      }
    } else if (type == &PySlice_Type || type == &PyRange_Type) {
      for (const PyMemberDef* bound = type->tp_members; bound->name && Spend(); ++bound) {
        Add(Cell(WordAt(Cell(value).word + bound->offset), 0).object());
      }
    } else if (PyAnySet_CheckExact(value)) {
      AddInAnyOrder(value);
    } else if (const size_t size = SizeOfBits(type)) {
      Add(uint64_t{std::hash<std::string_view>()({Cell(value + 1).as<char>(), size})});
    } else if (PyArray_DescrCheck(value)) {
      Add(uint64_t(PyDataType_ELSIZE(AsDescr(value))));
    } else {
      result.complete = false;
    }
  }

  void AddInAnyOrder(PyObject* set) {
    const uint64_t before = result.hash;
    uint64_t sum = 0;
    for (const setentry& entry : TableOf(set)) {
      if (!IsMember(entry)) continue;
      if (!Spend()) break;
      result.hash = 0;
      Add(entry.key);
      sum += result.hash;
    }
    // Which members fit in the budget depends on their order.
    result.hash = Mix(before, budget_ >= 0 ? sum : 0);
  }

  bool Spend() {
    if (--budget_ < 0) result.complete = false;
    return budget_ >= 0;
  }

  int budget_ = 256;
};

}  // namespace

uint8_t SizeOfBits(const PyTypeObject* type) {
  if (type == &PyFloat_Type) return sizeof(double);
  if (type == &PyComplex_Type) return sizeof(Py_complex);
  return type == torch_device ? 2 : 0;
}

void LearnBits(PyTypeObject* type) {
  if (torch_device != nullptr || PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) ||
      std::string_view(type->tp_name) != "torch.device") {
    return;
  }
  // A byte each for the device's kind and number, unless a release of torch has changed that.
  const py::object probe = py::handle(Cell(type).object())("cuda", 77);
  if (std::memcmp(probe.ptr() + 1, "\x01\x4D", 2) == 0) torch_device = type;
}

bool IsBoolean(PyObject* value) {
  return PyBool_Check(value) || std::string_view(Py_TYPE(value)->tp_name).starts_with("numpy.bool");
}

PyObject* AbsentMarker() {
  static PyObject* const marker =
      PyObject_CallNoArgs(reinterpret_cast<PyObject*>(&PyBaseObject_Type));
  return marker;
}

py::object ListChildren(const Part& part, PyObject* value) {
  if (part.kind == Part::kDict) return ListItems(value);
  if (part.kind == Part::kAttributes || part.kind == Part::kFields) return ListNamed(part, value);
  return Steal(PySequence_List(value));
}

ShallowHash HashShallowly(PyObject* value) {
  ShallowHasher hasher;
  hasher.Add(value);
  return hasher.result;
}

std::optional<uint64_t> HashMember(PyObject* member) {
  const ShallowHash shallow = HashShallowly(member);
  if (shallow.complete) return shallow.hash;
  const Py_hash_t hash = PyObject_Hash(member);
  return hash == -1 ? std::nullopt : std::optional(uint64_t(hash));
}

}  // namespace sotguard
