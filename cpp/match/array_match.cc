// NumPyArrayValueMatchGuard, and "the same value" for arrays and NumPy scalars.
#include <string_view>

#include "base/arguments.h"
#include "match/answer.h"
#include "match/array_scan.h"
#include "match/array_snapshot.h"
#include "match/frameworks.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

// An exact ndarray of the elements of an array or a scalar.
py::object PlainArray(py::handle value) {
  return StealOrThrow(PyArray_Check(value.ptr())
                          ? PyArray_View(AsArray(value.ptr()), nullptr, &PyArray_Type)
                          : PyArray_FromScalar(value.ptr(), nullptr));
}

// Null if no element is masked.
py::object MaskOf(py::handle value) {
  if (PyArray_CheckExact(value.ptr()) || !HasClass(value, LoadedClass("numpy.ma", "MaskedArray"))) {
    return {};
  }
  py::object mask = StealOrThrow(PyArray_FromAny(py::object(value.attr("mask")).ptr(), nullptr, 0,
                                                 0, NPY_ARRAY_ENSUREARRAY, nullptr));
  // By bytes, since the mask of records is records.
  const py::bytes bytes = mask.attr("tobytes")();
  return std::string_view(bytes).find_first_not_of('\0') == std::string_view::npos ? py::object()
                                                                                   : mask;
}

class ArrayMatch final : public Predicate {
 public:
  ArrayMatch(py::handle array, bool strict)
      : type_(py::type::of(array)),
        strict_(strict),
        is_plain_(ViewOfPlain(array.ptr()).has_value()),
        elements_(PlainArray(array)),
        reported_shape_(MatchNumPyShape(py::object(array.attr("shape")), py::int_(0))) {
    if (strict) reported_dtype_ = MatchNumPyDtype(py::object(array.attr("dtype")));
    if (const py::object mask = MaskOf(array)) mask_.emplace(mask);
  }

  Verdict Prove(Witness witness, Cell value) const override {
    const Verdict verdict = Compare(value.object());
    if (verdict != Verdict::kHit || !witness.recording()) return verdict;
    // A strict hit on a scalar is all but always on the same bits, which replay faster than a call.
    if (const auto number = strict_ ? ViewOfNumber(value.object()) : std::nullopt;
        number && PyDataType_ELSIZE(number->dtype) <= kWord) {
      witness.ExpectType(value);
      witness.ExpectBytes(value, number->data - value.as<char>(), PyDataType_ELSIZE(number->dtype));
    } else {
      witness.ExpectCall(StillHits, this, value);
    }
    return verdict;
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] {
      if (!Admits(value) || !TruthOrThrow(reported_shape_->Test(value))) return false;
      if (strict_ && !TruthOrThrow(reported_dtype_->Test(value))) return false;
      const py::object mask = MaskOf(value);
      if (mask_.has_value() != static_cast<bool>(mask)) return false;
      return (!mask_ || mask_->Accepts(mask)) && elements_.Accepts(PlainArray(value));
    });
  }

  uint64_t Hash() const override {
    const std::optional<ArrayView> view = PlainElements();
    if (!view) return Mix(0, this);
    const size_t bytes = view->size() * PyDataType_ELSIZE(view->dtype);
    return Mix(reported_shape_->Hash(), std::hash<std::string_view>()({view->data, bytes}));
  }

  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const ArrayMatch&>(other);
    const std::optional<ArrayView> theirs = that.PlainElements();
    return this == &that || (theirs && strict_ == that.strict_ && type_.is(that.type_) &&
                             elements_.dtype().Equals(that.elements_.dtype()) &&
                             elements_.Compare(*theirs) == Verdict::kHit);
  }

  std::optional<SwitchKey> Key() const override {
    const std::optional<ArrayView> view = PlainElements();
    if (!view || !IsNumber(view->dtype)) return std::nullopt;
    return SwitchKey{{Family::kArrayElements}, SampleHash(*view)};
  }

  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const std::optional<ArrayView> view = ViewOfPlain(value);
    if (!view || !IsNumber(view->dtype)) return std::nullopt;
    return SampleHash(*view);
  }

  py::object Expected() const override {
    py::object array = elements_.Rebuild();
    if (!PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type_.ptr()), &PyArray_Type)) {
      return array[py::tuple()];
    }
    if (!is_plain_) array = array.attr("view")(py::arg("type") = type_);
    if (mask_) array.attr("mask") = mask_->Rebuild();
    return array;
  }

  void Traverse(Visitor& visit) const override {
    visit(type_);
    elements_.Traverse(visit);
    if (mask_) mask_->Traverse(visit);
    reported_shape_->Traverse(visit);
    if (strict_) reported_dtype_->Traverse(visit);
  }

 private:
  bool Admits(PyObject* value) const {
    return reinterpret_cast<PyObject*>(Py_TYPE(value)) == type_.ptr() ||
           (!strict_ && IsNumPyValue(value));
  }

  std::optional<ArrayView> PlainElements() const {
    return is_plain_ ? elements_.View() : std::nullopt;
  }

  Verdict Compare(PyObject* value) const {
    if (!Admits(value)) return Verdict::kMiss;
    const std::optional<ArrayView> view = ViewOfPlain(value);
    if (!is_plain_ || !view) return Verdict::kAskNow;
    if (strict_) {
      const Verdict verdict = CompareDtypes(elements_.dtype().descr(), view->dtype);
      if (verdict != Verdict::kHit) return verdict;
    }
    return elements_.Compare(*view);
  }

  static bool StillHits(const void* self, PyObject* value) {
    return static_cast<const ArrayMatch*>(self)->Compare(value) == Verdict::kHit;
  }

  py::object type_;
  // Whether the type and the dtype must be the same too.
  bool strict_;
  // Whether the example's memory says all there is to say about it.
  bool is_plain_;
  // With what lies under the mask, which `data` still shows.
  ArraySnapshot elements_;
  std::optional<ArraySnapshot> mask_;
  // A subclass may report others than it has.
  std::unique_ptr<Predicate> reported_shape_;
  std::unique_ptr<Predicate> reported_dtype_;
};

std::unique_ptr<Predicate> MatchArray(py::handle array, bool strict) {
  if (!IsNumPyValue(array.ptr())) RejectType("array", "a numpy.ndarray or a NumPy scalar", array);
  return std::make_unique<ArrayMatch>(array, strict);
}

}  // namespace

std::unique_ptr<Predicate> MatchArrayElements(py::handle array) { return MatchArray(array, false); }

std::unique_ptr<Predicate> MatchSameArray(py::handle array) { return MatchArray(array, true); }

}  // namespace sotguard
