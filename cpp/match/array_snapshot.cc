#include "match/array_snapshot.h"

#include <algorithm>
#include <string>

#include "match/answer.h"
#include "match/array_scan.h"
#include "match/value.h"

namespace sotguard {
namespace {

// Arrays within object arrays, and records within records, take a few C++ frames a level.
class NestingLimit {
 public:
  NestingLimit() {
    if (depth_ == kMaxDepth) {
      throw py::value_error("array is a numpy.ndarray that contains itself or nests more than " +
                            std::to_string(kMaxDepth) + " deep; use IdMatchGuard instead");
    }
    ++depth_;
  }
  NestingLimit(const NestingLimit&) = delete;
  NestingLimit& operator=(const NestingLimit&) = delete;
  ~NestingLimit() { --depth_; }

 private:
  static constexpr int kMaxDepth = 64;
  static inline thread_local int depth_ = 0;
};

PyArray_Descr* DescrOf(py::handle array) { return PyArray_DESCR(AsArray(array.ptr())); }

bool IsRecord(const PyArray_Descr* dtype) {
  return dtype->type_num == NPY_VOID && PyDataType_HASFIELDS(dtype);
}

py::tuple FieldNames(const PyArray_Descr* dtype) { return Own(PyDataType_NAMES(dtype)); }

bool IsText(const PyArray_Descr* dtype) {
  return PyDataType_ISSTRING(dtype) || dtype->type_num == NPY_VSTRING;
}

// Whether its items say all there is to say. Those of a datetime array may be bare integers.
bool HasFaithfulItems(const PyArray_Descr* dtype) {
  return IsNumber(dtype) || IsText(dtype) || dtype->type_num == NPY_OBJECT;
}

py::object FlatItems(py::handle array) { return array.attr("ravel")().attr("tolist")(); }

py::object CastCopy(py::handle array, PyArray_Descr* dtype) {
  Py_INCREF(dtype);
  return StealOrThrow(
      PyArray_FromArray(AsArray(array.ptr()), dtype, NPY_ARRAY_ENSURECOPY | NPY_ARRAY_FORCECAST));
}

bool SameArrays(py::handle left, py::handle right, bool same_dtype) {
  const ArrayView lefts = ViewOfArray(left.ptr());
  const ArrayView rights = ViewOfArray(right.ptr());
  return std::ranges::equal(lefts.shape, rights.shape) && SameElements(lefts, rights, same_dtype);
}

bool CastsTo(py::handle from, py::handle to) {
  return PyArray_CanCastTypeTo(DescrOf(from), DescrOf(to), NPY_SAME_KIND_CASTING) != 0 &&
         SameArrays(to, CastCopy(from, DescrOf(to)), true);
}

// The array in one of NumPy's number dtypes, if one holds its elements exactly, as for bfloat16.
py::object AsNumbers(py::handle array) {
  if (IsNumber(DescrOf(array))) return Own(array.ptr());
  if (!PyDataType_ISUSERDEF(DescrOf(array))) return {};
  for (const int type : {NPY_DOUBLE, NPY_CDOUBLE}) {
    const py::object wide = StealOrThrow(AsObject(PyArray_DescrFromType(type)));
    if (PyArray_CanCastTypeTo(DescrOf(array), AsDescr(wide.ptr()), NPY_SAFE_CASTING) != 0) {
      return CastCopy(array, AsDescr(wide.ptr()));
    }
  }
  return {};
}

}  // namespace

ArraySnapshot::ArraySnapshot(py::handle array) : dtype_(AsObject(DescrOf(array))) {
  const NestingLimit limit;
  // Through a view of its own, so that user code cannot reshape it meanwhile.
  const py::object view = StealOrThrow(PyArray_View(AsArray(array.ptr()), nullptr, nullptr));
  const std::span<const npy_intp> shape = ViewOfArray(view.ptr()).shape;
  shape_.assign(shape.begin(), shape.end());
  if (IsRecord(dtype_.descr())) {
    for (const py::handle name : FieldNames(dtype_.descr())) {
      fields_.emplace_back(py::object(view[name]));
    }
  } else if (PyDataType_REFCHK(dtype_.descr())) {
    items_ = MatchValue(FlatItems(view));
  } else {
    copy_ = CastCopy(view, dtype_.descr());
  }
}

Verdict ArraySnapshot::Compare(const ArrayView& actual) const {
  if (!std::ranges::equal(shape_, actual.shape)) {
    return Verdict::kMiss;
  }
  if (!copy_) return Verdict::kAskNow;
  const ArrayView expected = ViewOfArray(copy_.ptr());
  if (expected.dtype == actual.dtype ||
      CompareDtypes(expected.dtype, actual.dtype) == Verdict::kHit) {
    if (SameElements(expected, actual, true)) return Verdict::kHit;
    // Another library's numbers may spell NaN in many ways.
    return IsSimple(expected.dtype) ? Verdict::kMiss : Verdict::kAskNow;
  }
  if (!IsNumber(expected.dtype) || !IsNumber(actual.dtype)) return Verdict::kAskNow;
  return HitIf(SameElements(expected, actual, false));
}

bool ArraySnapshot::Accepts(py::handle array) const {
  const Verdict verdict = Compare(ViewOfArray(array.ptr()));
  if (verdict != Verdict::kAskNow) return verdict == Verdict::kHit;
  if (IsRecord(dtype_.descr())) return AcceptsRecords(array);
  if (!items_) return AcceptsConverted(array);
  const bool comparable = (HasFaithfulItems(dtype_.descr()) && HasFaithfulItems(DescrOf(array))) ||
                          dtype_.Accepts(Own(AsObject(DescrOf(array))));
  return comparable && TruthOrThrow(items_->Test(FlatItems(array).ptr()));
}

bool ArraySnapshot::AcceptsRecords(py::handle array) const {
  const py::tuple names = FieldNames(dtype_.descr());
  if (!IsRecord(DescrOf(array)) || !names.equal(FieldNames(DescrOf(array)))) return false;
  for (size_t index = 0; index < fields_.size(); ++index) {
    if (!fields_[index].Accepts(py::object(array[py::object(names[index])]))) return false;
  }
  return true;
}

bool ArraySnapshot::AcceptsConverted(py::handle array) const {
  if (HasFaithfulItems(dtype_.descr()) && HasFaithfulItems(DescrOf(array))) {
    return TruthOrThrow(MatchValue(FlatItems(copy_))->Test(FlatItems(array).ptr()));
  }
  if (PyDataType_ISDATETIME(dtype_.descr())) {
    // A cast that rounds or overflows gives itself away on the way back.
    return DescrOf(array)->kind == dtype_.descr()->kind && CastsTo(array, copy_) &&
           CastsTo(copy_, array);
  }
  const py::object expected = AsNumbers(copy_);
  const py::object actual = AsNumbers(array);
  if (expected && actual) return SameArrays(expected, actual, false);
  return dtype_.Accepts(Own(AsObject(DescrOf(array)))) && SameArrays(copy_, array, true);
}

py::object ArraySnapshot::Rebuild() const {
  py::object dtype = dtype_.Copy();
  if (copy_) return CastCopy(copy_, AsDescr(dtype.ptr()));
  py::object array = StealOrThrow(PyArray_Zeros(static_cast<int>(shape_.size()), shape_.data(),
                                                AsDescr(dtype.release().ptr()), 0));
  if (items_) {
    // One at a time, or NumPy would unpack the items that are sequences.
    const py::object flat = array.attr("reshape")(-1);
    size_t index = 0;
    for (const py::handle item : items_->Expected()) flat[py::int_(index++)] = item;
    return array;
  }
  const py::tuple names = FieldNames(dtype_.descr());
  for (size_t index = 0; index < fields_.size(); ++index) {
    array[py::object(names[index])] = fields_[index].Rebuild();
  }
  return array;
}

void ArraySnapshot::Traverse(Visitor& visit) const {
  dtype_.Traverse(visit);
  for (const ArraySnapshot& field : fields_) field.Traverse(visit);
  if (items_) items_->Traverse(visit);
  visit(copy_);
}

}  // namespace sotguard
