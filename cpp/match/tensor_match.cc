// TensorMatchGuard: a tensor's exact type and all of its metadata.
#include <algorithm>

#include "base/arguments.h"
#include "match/answer.h"
#include "match/numpy_dtype.h"
#include "match/stride_pattern.h"
#include "match/tensor.h"
#include "match/tensor_fields.h"

namespace sotguard {
namespace {

// Nothing unless `items` is a tuple of `count` ints that fit.
std::optional<std::vector<int64_t>> ToIntegers(py::handle items, size_t count) {
  if (!PyTuple_Check(items.ptr()) || py::len(items) != count) return std::nullopt;
  std::vector<int64_t> integers;
  for (const py::handle item : items) {
    if (!PyLong_CheckExact(item.ptr())) return std::nullopt;
    int overflow = 0;
    integers.push_back(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow));
    if (overflow != 0) return std::nullopt;
  }
  return integers;
}

bool SameField(py::handle expected, py::handle actual) {
  return Py_TYPE(expected.ptr()) == Py_TYPE(actual.ptr()) && expected.equal(actual);
}

class TensorMatch final : public Predicate {
 public:
  TensorMatch(py::handle tensor, const TensorFields& fields, const py::tuple& shape,
              py::handle dynamic_dims)
      : type_(py::type::of(tensor)),
        fields_(fields),
        shape_(FreeDimensions(shape, dynamic_dims), std::nullopt),
        dtype_(fields.dtype.get(tensor)),
        reported_strides_(fields.strides.Read(tensor)) {
    for (const TensorField& field : fields.others) others_.push_back(field.Read(tensor));
    if (PyArray_DescrCheck(dtype_.ptr())) {
      numpy_dtype_.emplace(dtype_);
      dtype_ = py::none();
    }
    const auto sizes = ToIntegers(shape, shape.size());
    const auto strides = ToIntegers(reported_strides_, shape.size());
    if (!sizes || !strides) return;
    // Frameworks with NumPy's dtypes count strides in bytes.
    strides_.emplace(shape_, *sizes, *strides,
                     numpy_dtype_ ? PyDataType_ELSIZE(numpy_dtype_->descr()) : 1);
    if (const TensorMemory memory = TensorMemory::Open(Witness(), tensor.ptr())) {
      traits_ = memory.ExpectTraits(Witness(), tensor.ptr());
      // A class can change between the getters and this.
      if (numpy_dtype_.has_value() != (memory.framework() == Framework::kNumPy)) traits_.reset();
    }
  }

  Verdict Prove(Witness witness, Cell value) const override {
    if (!HasType(value.object())) return Verdict::kMiss;
    if (!traits_ || !strides_) return Verdict::kAskNow;
    const TensorMemory tensor = TensorMemory::Open(witness, value);
    if (!tensor) return Verdict::kAskNow;
    if (!shape_.Prove(witness, tensor)) return Verdict::kMiss;
    const std::optional<TensorTraits> traits = tensor.ExpectTraits(witness, value);
    if (!traits) return Verdict::kAskNow;
    if (*traits != *traits_) return Verdict::kMiss;
    if (!strides_->ProveConstant(witness, tensor.Strides(witness))) {
      if (!HasStrides(tensor)) return Verdict::kMiss;
      witness.ExpectCall(StillHasStrides, this, value);
    }
    return numpy_dtype_ ? numpy_dtype_->ProveOfArray(witness, value) : Verdict::kHit;
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] {
      if (!HasType(value)) return false;
      const py::tuple shape = fields_.shape.get(value);
      if (!shape_.Accepts(shape)) return false;
      const py::object dtype = fields_.dtype.get(value);
      if (!(numpy_dtype_ ? numpy_dtype_->Accepts(dtype) : SameField(dtype_, dtype))) return false;
      if (!AcceptsStrides(shape, fields_.strides.Read(value))) return false;
      for (size_t index = 0; index < others_.size(); ++index) {
        const TensorField& field = fields_.others[index];
        if (!field.implied && !SameField(others_[index], field.Read(value))) return false;
      }
      return true;
    });
  }

  uint64_t Hash() const override {
    uint64_t hash = Mix(Mix(shape_.Hash(), shape_.DynamicAxes()), type_.ptr());
    hash = Mix(hash, strides_ ? strides_->Hash() : 0);
    // Whatever Equals compares by address is hashed by it, or unequal ones would crowd a bucket.
    const void* dtype = numpy_dtype_ ? AsObject(numpy_dtype_->descr()) : dtype_.ptr();
    hash = Mix(hash, DtypeHash().value_or(Mix(0, dtype)));
    if (traits_) return hash;
    for (const py::object& other : others_) hash = Mix(hash, other.ptr());
    return Mix(hash, reported_strides_.ptr());
  }

  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const TensorMatch&>(other);
    if (!type_.is(that.type_) || !shape_.Equals(that.shape_) || strides_ != that.strides_ ||
        traits_ != that.traits_ || !dtype_.is(that.dtype_) ||
        numpy_dtype_.has_value() != that.numpy_dtype_.has_value() ||
        (numpy_dtype_ && !numpy_dtype_->Equals(*that.numpy_dtype_))) {
      return false;
    }
    const auto same_object = [](py::handle left, py::handle right) { return left.is(right); };
    return traits_ || (reported_strides_.is(that.reported_strides_) &&
                       std::ranges::equal(others_, that.others_, same_object));
  }

  std::optional<SwitchKey> Key() const override {
    const std::optional<uint64_t> dtype = DtypeHash();
    if (!traits_ || !dtype) return std::nullopt;
    return shape_.Key(Family::kTensor, Mix(Mix(shape_.Hash(), type_.ptr()), *dtype));
  }

  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const TensorMemory tensor = TensorMemory::Open(Witness(), value);
    if (!tensor) return std::nullopt;
    const std::optional<uint64_t> dtype = tensor.framework() == Framework::kNumPy
                                              ? HashDtype(PyArray_DESCR(AsArray(value)))
                                              : tensor.ExpectDtypeCode(Witness());
    if (!dtype) return std::nullopt;
    return Mix(Mix(shape_.HashOf(tensor), Py_TYPE(value)), *dtype);
  }

  py::object Expected() const override {
    py::dict expected;
    expected["type"] = type_;
    expected[fields_.dtype.key] = numpy_dtype_ ? numpy_dtype_->Copy() : dtype_;
    expected[fields_.shape.key] = shape_.dims();
    expected[fields_.strides.key] = strides_ ? strides_->Describe(shape_) : reported_strides_;
    for (size_t index = 0; index < others_.size(); ++index) {
      expected[fields_.others[index].key] = others_[index];
    }
    return expected;
  }

  void Traverse(Visitor& visit) const override {
    visit(type_);
    visit(shape_.dims());
    visit(dtype_);
    visit(reported_strides_);
    if (numpy_dtype_) numpy_dtype_->Traverse(visit);
    for (const py::object& other : others_) visit(other);
  }

 private:
  bool HasType(PyObject* value) const {
    return reinterpret_cast<PyObject*>(Py_TYPE(value)) == type_.ptr();
  }

  std::optional<uint64_t> DtypeHash() const {
    if (numpy_dtype_) return HashDtype(numpy_dtype_->descr());
    return traits_ ? std::optional(traits_->dtype_code()) : std::nullopt;
  }

  bool HasStrides(const TensorMemory& tensor) const {
    return strides_ && strides_->Accepts(tensor.Sizes(Witness()), tensor.Strides(Witness()));
  }

  static bool StillHasStrides(const void* self, PyObject* value) {
    const TensorMemory tensor = TensorMemory::Open(Witness(), value);
    return tensor && static_cast<const TensorMatch*>(self)->HasStrides(tensor);
  }

  bool AcceptsStrides(const py::tuple& shape, py::handle reported) const {
    if (!strides_) return SameField(reported_strides_, reported);
    const auto sizes = ToIntegers(shape, shape_.rank());
    const auto strides = ToIntegers(reported, shape_.rank());
    return sizes && strides && strides_->Accepts({sizes->data()}, {strides->data()});
  }

  py::object type_;
  const TensorFields& fields_;
  ShapePattern shape_;
  // Present if the example has an integer size and stride on every axis.
  std::optional<StridePattern> strides_;
  // Present if the example's memory could be read. It then stands for `dtype_` and `others_`.
  std::optional<TensorTraits> traits_;
  std::optional<FixedDtype> numpy_dtype_;
  py::object dtype_;
  py::object reported_strides_;
  std::vector<py::object> others_;
};

}  // namespace

std::unique_ptr<Predicate> MatchTensor(py::handle tensor, py::handle dynamic_dims) {
  if (!IsTensor(tensor.ptr())) RejectType("tensor", "an object whose type has __dlpack__", tensor);
  TensorMemory::Learn(tensor);
  const TensorFields& fields = FieldsOf(FrameworkOf(tensor));
  const py::object shape = fields.shape.Read(tensor);
  if (shape.is_none() || fields.dtype.Read(tensor).is_none()) {
    RejectType("tensor", "one that reports a shape and a dtype", tensor);
  }
  return std::make_unique<TensorMatch>(tensor, fields, shape, dynamic_dims);
}

}  // namespace sotguard
