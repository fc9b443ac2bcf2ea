#define SOTGUARD_DEFINE_NUMPY_API
#include "match/numpy_api.h"

#include <numpy/arrayscalars.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "match/tensor.h"
#include "match/tensor_memory.h"

namespace sotguard {
namespace {

constexpr size_t kScalarDataOffset = offsetof(PyByteScalarObject, obval);
static_assert(offsetof(PyCLongDoubleScalarObject, obval) == kScalarDataOffset);

std::vector<PyArray_Descr*> number_dtypes;

}  // namespace

void ImportNumPy() {
  if (_import_array() < 0) throw py::error_already_set();
  for (int type = 0; type < NPY_NTYPES_LEGACY; ++type) {
    if (PyTypeNum_ISNUMBER(type)) number_dtypes.push_back(PyArray_DescrFromType(type));
  }
  TensorMemory::LearnNumPy();
}

bool IsNumPyValue(PyObject* value) {
  return PyArray_Check(value) || PyArray_IsScalar(value, Generic);
}

PyArray_Descr* DtypeOfNumberClass(const void* type) {
  for (PyArray_Descr* dtype : number_dtypes) {
    if (dtype->typeobj == type) return dtype;
  }
  return nullptr;
}

std::optional<ArrayView> ViewOfNumber(PyObject* scalar) {
  PyArray_Descr* dtype = DtypeOfNumberClass(Py_TYPE(scalar));
  if (dtype == nullptr) return std::nullopt;
  const char* data = reinterpret_cast<const char*>(scalar) + kScalarDataOffset;
  return ArrayView{dtype, data, {}, nullptr, NPY_ARRAY_C_CONTIGUOUS};
}

PyTypeObject* NdarrayType() { return &PyArray_Type; }

Cell ReadDtype(Witness witness, Cell array) {
  return witness.Follow(array, offsetof(PyArrayObject_fields, descr));
}

}  // namespace sotguard
