// NumPy's C API, and the arrays and scalars that can be read with no call into it.
#pragma once

#include <Python.h>

#include <optional>
#include <span>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL sotguard_numpy_api
#ifndef SOTGUARD_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace sotguard {

inline PyArrayObject* AsArray(PyObject* array) { return reinterpret_cast<PyArrayObject*>(array); }
inline PyArray_Descr* AsDescr(PyObject* dtype) { return reinterpret_cast<PyArray_Descr*>(dtype); }
inline PyObject* AsObject(PyArray_Descr* dtype) { return reinterpret_cast<PyObject*>(dtype); }

// Borrows from an array or a scalar, until any Python code runs.
struct ArrayView {
  PyArray_Descr* dtype;
  const char* data;
  std::span<const npy_intp> shape;
  const npy_intp* strides;
  int flags;

  npy_intp size() const {
    npy_intp size = 1;
    for (const npy_intp dim : shape) size *= dim;
    return size;
  }
};

inline ArrayView ViewOfArray(PyObject* object) {
  PyArrayObject* array = AsArray(object);
  return {PyArray_DESCR(array),
          PyArray_BYTES(array),
          {PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))},
          PyArray_STRIDES(array),
          PyArray_FLAGS(array)};
}

// Null unless `type` is one of NumPy's own numbers or its bool. The dtype is never freed.
PyArray_Descr* DtypeOfNumberClass(const void* type);

// Nothing unless the type is exactly one of NumPy's own numbers or its bool.
std::optional<ArrayView> ViewOfNumber(PyObject* scalar);

// Nothing for subclasses, which may override what the memory says.
inline std::optional<ArrayView> ViewOfPlain(PyObject* value) {
  return PyArray_CheckExact(value) ? ViewOfArray(value) : ViewOfNumber(value);
}

}  // namespace sotguard
