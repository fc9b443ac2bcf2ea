#include "match/frameworks.h"

#include <pybind11/pybind11.h>

#include "match/numpy_api.h"

namespace sotguard {

py::object LoadedModule(const char* name) { return py::handle(PyImport_GetModuleDict())[name]; }

py::object LoadedClass(const char* module, const char* name) {
  const py::object loaded = Own(PyDict_GetItemString(PyImport_GetModuleDict(), module));
  if (!loaded || !PyModule_Check(loaded.ptr())) return {};
  PyObject* found = PyDict_GetItemString(PyModule_GetDict(loaded.ptr()), name);
  return Own(found != nullptr && PyType_Check(found) ? found : nullptr);
}

bool HasClass(py::handle value, py::handle type_or_null) {
  return type_or_null &&
         PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type_or_null.ptr()));
}

Framework FrameworkOf(py::handle value) {
  if (PyArray_Check(value.ptr())) return Framework::kNumPy;
  if (HasClass(value, LoadedClass("torch", "Tensor"))) return Framework::kTorch;
  if (HasClass(value, LoadedClass("paddle", "Tensor"))) return Framework::kPaddle;
  if (HasClass(value, LoadedClass("jax", "Array"))) return Framework::kJax;
  return Framework::kOther;
}

}  // namespace sotguard
