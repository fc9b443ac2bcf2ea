#include "match/numpy_dtype.h"

#include "cpython/scalars.h"
#include "match/answer.h"

namespace sotguard {
namespace {

const PyArray_DatetimeMetaData& UnitOf(const PyArray_Descr* dtype) {
  return reinterpret_cast<PyArray_DatetimeDTypeMetaData*>(PyDataType_C_METADATA(dtype))->meta;
}

// None unless the next field has this name.
PyObject* NextField(const PyArray_Descr* record, PyObject* name, Py_ssize_t& position) {
  PyObject* key = nullptr;
  PyObject* field = nullptr;
  const bool found = PyDict_Next(PyDataType_FIELDS(record), &position, &key, &field) != 0;
  return found && SameConstant(key, name) ? field : Py_None;
}

// Each is (dtype, offset), unless it has a title too.
bool AreEqualFields(PyObject* left, PyObject* right) {
  const auto is_pair = [](PyObject* field) {
    return PyTuple_CheckExact(field) && Py_SIZE(field) == 2;
  };
  return is_pair(left) && is_pair(right) &&
         SameConstant(PyTuple_GET_ITEM(left, 1), PyTuple_GET_ITEM(right, 1)) &&
         IsEqualDtype(PyTuple_GET_ITEM(left, 0), PyTuple_GET_ITEM(right, 0));
}

// Whether two records or subarrays are made of the same parts, which is enough to be equal.
bool AreLaidOutAlike(const PyArray_Descr* left, const PyArray_Descr* right) {
  if (left->type_num != NPY_VOID || left->typeobj != right->typeobj ||
      PyDataType_ELSIZE(left) != PyDataType_ELSIZE(right)) {
    return false;
  }
  const PyArray_ArrayDescr* ours = PyDataType_SUBARRAY(left);
  const PyArray_ArrayDescr* theirs = PyDataType_SUBARRAY(right);
  if (!PyDataType_HASFIELDS(left) || !PyDataType_HASFIELDS(right)) {
    return !PyDataType_HASFIELDS(left) && !PyDataType_HASFIELDS(right) && ours && theirs &&
           SameConstant(ours->shape, theirs->shape) &&
           IsEqualDtype(AsObject(ours->base), AsObject(theirs->base));
  }
  PyObject* names = PyDataType_NAMES(left);
  PyObject* their_names = PyDataType_NAMES(right);
  if (ours || theirs || Py_SIZE(names) != Py_SIZE(their_names)) return false;
  // The fields are stored in the order of their names, which spares looking them up.
  Py_ssize_t our_position = 0;
  Py_ssize_t their_position = 0;
  for (Py_ssize_t i = 0; i < Py_SIZE(names); ++i) {
    PyObject* name = PyTuple_GET_ITEM(names, i);
    PyObject* first = NextField(left, name, our_position);
    PyObject* second = NextField(right, name, their_position);
    if (!SameConstant(name, PyTuple_GET_ITEM(their_names, i)) || !AreEqualFields(first, second)) {
      return false;
    }
  }
  return true;
}

bool HasEqualDtype(const void* dtype, PyObject* array) {
  return IsEqualDtype(dtype, AsObject(PyArray_DESCR(AsArray(array))));
}

}  // namespace

Verdict CompareDtypes(const PyArray_Descr* left, const PyArray_Descr* right) {
  if (left == right) return Verdict::kHit;
  if (!IsSimple(left) || !IsSimple(right)) {
    return AreLaidOutAlike(left, right) ? Verdict::kHit : Verdict::kAskNow;
  }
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

bool IsEqualDtype(const void* expected, PyObject* value) {
  PyObject* dtype = Cell(expected).object();
  return PyArray_DescrCheck(dtype) && PyArray_DescrCheck(value) &&
         CompareDtypes(AsDescr(dtype), AsDescr(value)) == Verdict::kHit;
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
