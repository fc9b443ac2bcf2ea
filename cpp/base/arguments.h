// Checks on constructor arguments. Each error names the argument.
#pragma once

#include <pybind11/pybind11.h>

#include <string>

#include "base/ref.h"

namespace sotguard {

[[noreturn]] inline void RejectType(const char* argument, const char* wanted, py::handle given) {
  throw py::type_error(std::string(argument) + " must be " + wanted + ", not " +
                       Py_TYPE(given.ptr())->tp_name);
}

// An exact, interned string, so that names compare by address.
inline py::object NameArgument(const char* argument, py::handle given) {
  if (!PyUnicode_Check(given.ptr())) RejectType(argument, "a str", given);
  PyObject* name = StealOrThrow(PyUnicode_FromObject(given.ptr())).release().ptr();
  PyUnicode_InternInPlace(&name);
  return Steal(name);
}

// An exact int, from anything but a bool that has __index__.
inline py::object IntegerArgument(const char* argument, py::handle given) {
  py::object integer =
      PyBool_Check(given.ptr()) ? py::object() : Steal(PyNumber_Index(given.ptr()));
  if (integer) return integer;
  if (PyErr_Occurred() != nullptr && !PyErr_ExceptionMatches(PyExc_TypeError)) {
    throw py::error_already_set();
  }
  PyErr_Clear();
  RejectType(argument, "an integer", given);
}

inline Py_ssize_t CountArgument(const char* argument, py::handle given, Py_ssize_t minimum = 0) {
  const py::object index = IntegerArgument(argument, given);
  int overflow = 0;
  const Py_ssize_t count = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0 || count < minimum) {
    throw py::value_error(std::string(argument) + " must be from " + std::to_string(minimum) +
                          " to sys.maxsize");
  }
  return count;
}

inline py::object CallableArgument(const char* argument, py::handle given) {
  if (!PyCallable_Check(given.ptr())) RejectType(argument, "callable", given);
  return Own(given.ptr());
}

inline constexpr size_t kMaxItems = 1'000'000;

inline void CheckItemCount(const char* argument, size_t count) {
  if (count > kMaxItems) {
    throw py::value_error(std::string(argument) + " has more than 1,000,000 items");
  }
}

inline py::tuple TupleArgument(const char* argument, py::handle given) {
  if (PyList_CheckExact(given.ptr()) || PyTuple_CheckExact(given.ptr())) {
    CheckItemCount(argument, Py_SIZE(given.ptr()));
    return StealOrThrow(PySequence_Tuple(given.ptr()));
  }
  if (!py::isinstance<py::iterable>(given)) RejectType(argument, "iterable", given);
  py::list items;
  for (const py::handle item : given) {
    items.append(item);
    CheckItemCount(argument, items.size());
  }
  return {items};
}

}  // namespace sotguard
