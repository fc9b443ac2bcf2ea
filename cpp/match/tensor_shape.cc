// ShapeMatchGuard and NumPyArrayShapeMatchGuard.
#include "match/answer.h"
#include "match/shape_pattern.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

class ShapeMatch final : public Predicate {
 public:
  ShapeMatch(ShapePattern shape, bool numpy_only)
      : shape_(std::move(shape)), numpy_only_(numpy_only) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (const TensorMemory tensor = TensorMemory::Open(witness, value)) {
      return HitIf((!numpy_only_ || tensor.framework() == Framework::kNumPy) &&
                   shape_.Prove(witness, tensor));
    }
    if (!Admits(value.object())) return Verdict::kMiss;
    return ViewOfNumber(value.object()) ? HitIf(shape_.rank() == 0) : Verdict::kAskNow;
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] {
      static PyObject* const name = StaticName("shape");
      if (!Admits(value)) return false;
      TensorMemory::Learn(value);
      return shape_.Accepts(py::getattr(value, name));
    });
  }

  uint64_t Hash() const override {
    return Mix(Mix(shape_.Hash(), shape_.DynamicAxes()),
               static_cast<uint64_t>(shape_.minimum().value_or(0)));
  }

  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const ShapeMatch&>(other);
    return numpy_only_ == that.numpy_only_ && shape_.Equals(that.shape_);
  }

  std::optional<SwitchKey> Key() const override {
    return shape_.Key(Family::kShape, shape_.Hash());
  }

  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const TensorMemory tensor = TensorMemory::Open(Witness(), value);
    return tensor ? std::optional(shape_.HashOf(tensor)) : std::nullopt;
  }

  py::object Expected() const override {
    return py::make_tuple(shape_.dims(), shape_.minimum().value_or(0));
  }

  void Traverse(Visitor& visit) const override { visit(shape_.dims()); }

 private:
  bool Admits(PyObject* value) const { return numpy_only_ ? IsNumPyValue(value) : IsTensor(value); }

  ShapePattern shape_;
  bool numpy_only_;
};

}  // namespace

std::unique_ptr<Predicate> MatchShape(py::handle shape, py::handle minimum) {
  return std::make_unique<ShapeMatch>(ParseShape(shape, minimum), false);
}

std::unique_ptr<Predicate> MatchNumPyShape(py::handle shape, py::handle minimum) {
  return std::make_unique<ShapeMatch>(ParseShape(shape, minimum), true);
}

}  // namespace sotguard
