#include "match/numpy_dtype.h"

#include "match/answer.h"

namespace sotguard {
namespace {

const PyArray_DatetimeMetaData& UnitOf(const PyArray_Descr* dtype) {
  return reinterpret_cast<PyArray_DatetimeDTypeMetaData*>(PyDataType_C_METADATA(dtype))->meta;
}

bool HasEqualDtype(const void* dtype, PyObject* array) {
  return CompareDtypes(static_cast<const PyArray_Descr*>(dtype), PyArray_DESCR(AsArray(array))) ==
         Verdict::kHit;
}

}  // namespace

Verdict CompareDtypes(const PyArray_Descr* left, const PyArray_Descr* right) {
  if (left == right) return Verdict::kHit;
  if (!IsSimple(left) || !IsSimple(right)) return Verdict::kAskNow;
  if (left->kind != right->kind || PyDataType_ELSIZE(left) != PyDataType_ELSIZE(right) ||
      PyDataType_ISNOTSWAPPED(left) != PyDataType_ISNOTSWAPPED(right)) {
    return Verdict::kMiss;
  }
  if (!PyDataType_ISDATETIME(left)) return Verdict::kHit;
  // NumPy holds some units to be equal that are spelt differently, such as 1000ms and s.
  const bool same_unit =
      UnitOf(left).base == UnitOf(right).base && UnitOf(left).num == UnitOf(right).num;
  return same_unit ? Verdict::kHit : Verdict::kAskNow;
}

py::object CopyDtype(py::handle dtype) {
  PyArray_Descr* descr = AsDescr(dtype.ptr());
  if (!PyDataType_ISLEGACY(descr)) return Own(dtype.ptr());
  const bool has_singleton = (IsNumber(descr) || PyDataType_ISUSERDEF(descr)) &&
                             PyDataType_ISNOTSWAPPED(descr) && !PyDataType_HASFIELDS(descr);
  // Most arrays point to the singleton, so one comparison of addresses decides.
  return StealOrThrow(AsObject(has_singleton ? PyArray_DescrFromType(descr->type_num)
                                             : PyArray_DescrNewByteorder(descr, NPY_IGNORE)));
}

Verdict FixedDtype::ProveOfOther(Witness witness, Cell array) const {
  const Verdict verdict = CompareDtypes(descr(), PyArray_DESCR(array.as<PyArrayObject>()));
  if (verdict == Verdict::kHit) witness.ExpectCall(HasEqualDtype, descr(), array);
  return verdict;
}

bool FixedDtype::Accepts(py::handle dtype) const {
  // NumPy's `==` converts its operand, so that None would equal float64.
  return PyArray_DescrCheck(dtype.ptr()) &&
         TruthOrThrow(PyObject_RichCompareBool(dtype_.ptr(), dtype.ptr(), Py_EQ));
}

}  // namespace sotguard
