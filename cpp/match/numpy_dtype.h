// Equality of NumPy dtypes, decided from memory where it can be.
#pragma once

#include "base/hash.h"
#include "match/numpy_api.h"
#include "match/predicate.h"

namespace sotguard {

// One of NumPy's classic types, with no fields or subarray.
inline bool IsSimple(const PyArray_Descr* dtype) {
  return dtype->type_num >= 0 && dtype->type_num < NPY_NTYPES_LEGACY &&
         !PyDataType_HASFIELDS(dtype) && !PyDataType_HASSUBARRAY(dtype);
}

inline bool IsNumber(const PyArray_Descr* dtype) {
  return IsSimple(dtype) && PyTypeNum_ISNUMBER(dtype->type_num);
}

// Only reads memory. kAskNow if it takes NumPy's `==` to tell.
Verdict CompareDtypes(const PyArray_Descr* left, const PyArray_Descr* right);
// Whether two objects are dtypes for which that gives kHit.
bool IsEqualDtype(const void* expected, PyObject* value);

// The same for equal dtypes. Nothing if the dtype is not simple.
inline std::optional<uint64_t> HashDtype(const PyArray_Descr* dtype) {
  if (!IsSimple(dtype)) return std::nullopt;
  return Mix(static_cast<uint64_t>(dtype->kind), static_cast<uint64_t>(PyDataType_ELSIZE(dtype)));
}

// An equal dtype that shares nothing mutable with `dtype`, whose `names` can be assigned.
py::object CopyDtype(py::handle dtype);

// A dtype as it was when a guard was built.
class FixedDtype {
 public:
  explicit FixedDtype(py::handle dtype) : dtype_(CopyDtype(dtype)) {}

  PyArray_Descr* descr() const { return AsDescr(dtype_.ptr()); }
  py::object Copy() const { return CopyDtype(dtype_); }

  // Whether the ndarray `array`, whose type is noted, has this dtype.
  Verdict ProveOfArray(Witness witness, Cell array) const {
    if (PyArray_DESCR(array.as<PyArrayObject>()) != descr()) return ProveOfOther(witness, array);
    witness.Expect(array, offsetof(PyArrayObject_fields, descr));
    return Verdict::kHit;
  }

  // Whether `dtype`, any object, is an equal dtype. Throws.
  bool Accepts(py::handle dtype) const;

  // False if it cannot tell.
  bool Equals(const FixedDtype& other) const {
    return CompareDtypes(descr(), other.descr()) == Verdict::kHit;
  }

  void Traverse(Visitor& visit) const { visit(dtype_); }

 private:
  Verdict ProveOfOther(Witness witness, Cell array) const;

  py::object dtype_;
};

}  // namespace sotguard
