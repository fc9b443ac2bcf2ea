// DtypeMatchGuard and NumPyDtypeMatchGuard.
#include <string>

#include "match/answer.h"
#include "match/numpy_dtype.h"
#include "match/tensor.h"
#include "match/tensor_memory.h"

namespace sotguard {
namespace {

py::object DtypeOf(PyObject* value) {
  static PyObject* const name = StaticName("dtype");
  return py::getattr(value, name);
}

class NumPyDtypeMatch final : public Predicate {
 public:
  NumPyDtypeMatch(py::handle dtype, bool numpy_only) : dtype_(dtype), numpy_only_(numpy_only) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (const TensorMemory tensor = TensorMemory::Open(witness, value)) {
      if (tensor.framework() != Framework::kNumPy) return Verdict::kMiss;
      return dtype_.ProveOfArray(witness, value);
    }
    if (!Admits(value.object())) return Verdict::kMiss;
    const std::optional<ArrayView> number = ViewOfNumber(value.object());
    return number ? CompareDtypes(dtype_.descr(), number->dtype) : Verdict::kAskNow;
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] { return Admits(value) && dtype_.Accepts(DtypeOf(value)); });
  }

  uint64_t Hash() const override {
    return HashDtype(dtype_.descr()).value_or(Mix(0, dtype_.descr()));
  }

  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const NumPyDtypeMatch&>(other);
    return numpy_only_ == that.numpy_only_ && dtype_.Equals(that.dtype_);
  }

  std::optional<SwitchKey> Key() const override {
    if (!IsSimple(dtype_.descr())) return std::nullopt;
    return SwitchKey{{Family::kNumPyDtype}, Hash()};
  }

  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const std::optional<ArrayView> view = ViewOfPlain(value);
    return view ? HashDtype(view->dtype) : std::nullopt;
  }

  py::object Expected() const override { return dtype_.Copy(); }
  void Traverse(Visitor& visit) const override { dtype_.Traverse(visit); }

 private:
  bool Admits(PyObject* value) const { return numpy_only_ ? IsNumPyValue(value) : IsTensor(value); }

  FixedDtype dtype_;
  bool numpy_only_;
};

// For a torch or a Paddle dtype.
class FrameworkDtypeMatch final : public Predicate {
 public:
  FrameworkDtypeMatch(py::handle dtype, Framework framework, uint64_t code)
      : dtype_(Own(dtype.ptr())), framework_(framework), code_(code) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (const TensorMemory tensor = TensorMemory::Open(witness, value)) {
      return HitIf(tensor.framework() == framework_ && tensor.ExpectDtypeCode(witness) == code_);
    }
    return IsTensor(value.object()) ? Verdict::kAskNow : Verdict::kMiss;
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] {
      if (!IsTensor(value) || FrameworkOf(value) != framework_) return false;
      TensorMemory::Learn(value);
      const py::object dtype = DtypeOf(value);
      return dtype.is(dtype_) || (framework_ == Framework::kPaddle &&
                                  PaddleDtypeCode(dtype) == static_cast<int64_t>(code_));
    });
  }

  uint64_t Hash() const override { return HashOf(framework_, code_); }

  bool Equals(const Predicate& other) const override {
    return dtype_.is(static_cast<const FrameworkDtypeMatch&>(other).dtype_);
  }

  std::optional<SwitchKey> Key() const override {
    return SwitchKey{{Family::kFrameworkDtype}, Hash()};
  }

  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const TensorMemory tensor = TensorMemory::Open(Witness(), value);
    if (!tensor || tensor.framework() == Framework::kNumPy) return std::nullopt;
    return HashOf(tensor.framework(), tensor.ExpectDtypeCode(Witness()));
  }

  py::object Expected() const override { return dtype_; }
  void Traverse(Visitor& visit) const override { visit(dtype_); }

 private:
  static uint64_t HashOf(Framework framework, uint64_t code) {
    return Mix(code << 8, static_cast<uint64_t>(framework));
  }

  py::object dtype_;
  Framework framework_;
  uint64_t code_;
};

[[noreturn]] void RefuseDtype(py::handle dtype, const char* wanted) {
  throw py::type_error(std::string("dtype must be ") + wanted + ", not " +
                       py::repr(dtype).cast<std::string>());
}

// Null if `dtype` stands for none. NumPy itself would take None for float64, and any class for
// the object dtype.
py::object ToNumPyDtype(py::handle dtype) {
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter2(dtype.ptr(), &descr) == 0 && !ClearErrorAsMiss()) {
    throw py::error_already_set();
  }
  py::object converted = Steal(AsObject(descr));
  const bool is_other_class = converted && descr->type_num == NPY_OBJECT &&
                              PyType_Check(dtype.ptr()) &&
                              dtype.ptr() != reinterpret_cast<PyObject*>(&PyBaseObject_Type) &&
                              dtype.ptr() != reinterpret_cast<PyObject*>(descr->typeobj);
  return is_other_class ? py::object() : converted;
}

}  // namespace

std::unique_ptr<Predicate> MatchDtype(py::handle dtype) {
  if (HasClass(dtype, LoadedClass("torch", "dtype"))) {
    return std::make_unique<FrameworkDtypeMatch>(dtype, Framework::kTorch, TorchDtypeCode(dtype));
  }
  if (const int64_t code = PaddleDtypeCode(dtype); code >= 0) {
    return std::make_unique<FrameworkDtypeMatch>(dtype, Framework::kPaddle, code);
  }
  // A name such as "float32" does not say which framework is meant.
  if (PyArray_DescrCheck(dtype.ptr()) || PyType_Check(dtype.ptr())) {
    if (const py::object converted = ToNumPyDtype(dtype)) {
      return std::make_unique<NumPyDtypeMatch>(converted, false);
    }
  }
  RefuseDtype(dtype, "a NumPy, Paddle or torch dtype");
}

std::unique_ptr<Predicate> MatchNumPyDtype(py::handle dtype) {
  const py::object converted = ToNumPyDtype(dtype);
  if (!converted) RefuseDtype(dtype, "a NumPy dtype");
  return std::make_unique<NumPyDtypeMatch>(converted, true);
}

}  // namespace sotguard
