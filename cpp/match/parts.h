// How a value is taken apart and hashed, both for a snapshot and for comparing with one.
#pragma once

#include "match/snapshot.h"

namespace sotguard {

// How many bytes after an instance's header are all of its value, or 0 for most types.
uint8_t SizeOfBits(const PyTypeObject* type);
// Lets SizeOfBits know a framework's type. Throws.
void LearnBits(PyTypeObject* type);

// A list or tuple whose class has not overridden __iter__.
inline bool IteratesItsStorage(PyObject* value) {
  const getiterfunc iterate = Py_TYPE(value)->tp_iter;
  return (PyTuple_Check(value) && iterate == PyTuple_Type.tp_iter) ||
         (PyList_Check(value) && iterate == PyList_Type.tp_iter);
}

inline std::span<const setentry> TableOf(PyObject* set) {
  const auto& layout = *reinterpret_cast<PySetObject*>(set);
  return {layout.table, size_t(layout.mask) + 1};
}

// False for an empty slot of a set's table, or one whose member was deleted.
inline bool IsMember(const setentry& entry) { return entry.key != nullptr && entry.hash != -1; }

// Python's bool or NumPy's.
bool IsBoolean(PyObject* value);

// Stands for an attribute that the value lacks.
PyObject* AbsentMarker();

// The children of `value` as `part` takes them, through Python's own operations: a list, or null
// with an error set.
py::object ListChildren(const Part& part, PyObject* value);

// A hash that is equal for any two values that are "the same", and runs no user code.
struct ShallowHash {
  uint64_t hash;
  // False if it could not see all of the value.
  bool complete;
};
ShallowHash HashShallowly(PyObject* value);

// The hash that orders a set's members. May run user code. Nothing, with an error set, on failure.
std::optional<uint64_t> HashMember(PyObject* member);

}  // namespace sotguard
