// The guards on what only Paddle's tensors have: an optional allocation, and distribution.
#include "match/answer.h"
#include "match/tensor.h"
#include "match/tensor_memory.h"
#include "match/value.h"

namespace sotguard {
namespace {

// Whether `value` is a Paddle tensor whose method of this name gives `expected`.
bool PaddleReports(PyObject* value, const char* method, bool expected) {
  if (FrameworkOf(value) != Framework::kPaddle) return false;
  TensorMemory::Learn(value);
  return static_cast<bool>(py::bool_(py::handle(value).attr(method)())) == expected;
}

Verdict AskIfTensor(Cell value) {
  return IsTensor(value.object()) ? Verdict::kAskNow : Verdict::kMiss;
}

class Parameterless : public Predicate {
 public:
  uint64_t Hash() const override { return 0; }
  bool Equals(const Predicate& /*other*/) const override { return true; }
  py::object Expected() const override { return py::none(); }
};

class Unallocated final : public Parameterless {
 public:
  Verdict Prove(Witness witness, Cell value) const override {
    const TensorMemory tensor = TensorMemory::Open(witness, value);
    if (!tensor) return AskIfTensor(value);
    return HitIf(tensor.framework() == Framework::kPaddle && !tensor.FollowAllocation(witness));
  }

  int Ask(PyObject* value) const override {
    return AnswerOf(
        [&] { return PaddleReports(value, "_is_dense_tensor_hold_allocation", false); });
  }
};

class NotDistributed final : public Parameterless {
 public:
  Verdict Prove(Witness witness, Cell value) const override {
    // Only dense tensors open, and a distributed one is not dense.
    const TensorMemory tensor = TensorMemory::Open(witness, value);
    return tensor ? HitIf(tensor.framework() == Framework::kPaddle) : AskIfTensor(value);
  }

  int Ask(PyObject* value) const override {
    return AnswerOf([&] { return PaddleReports(value, "is_dist", false); });
  }
};

// As tuples, since Paddle gives either a list or a paddle.Size.
py::tuple Summarise(py::handle dist_info) {
  const py::object mesh = dist_info.attr("mesh");
  return py::make_tuple(py::tuple(mesh.attr("shape")), py::tuple(mesh.attr("process_ids")),
                        py::tuple(dist_info.attr("dims_mapping")),
                        py::tuple(dist_info.attr("local_shape")));
}

class Distributed final : public Predicate {
 public:
  explicit Distributed(const py::tuple& summary) : summary_(MatchValue(summary)) {}

  Verdict ProveAll(Witness /*witness*/, std::span<const Cell> values) const override {
    return AskIfTensor(values[0]);
  }

  int TestAll(std::span<PyObject* const> values) const override {
    const int answer = AnswerOf([&] {
      return PaddleReports(values[0], "is_dist", true) &&
             TruthOrThrow(summary_->Test(Summarise(py::handle(values[1])(Own(values[0]))).ptr()));
    });
    NoteUserCode();
    return answer;
  }

  uint64_t Hash() const override { return summary_->Hash(); }

  bool Equals(const Predicate& other) const override {
    return SamePredicate(*summary_, *static_cast<const Distributed&>(other).summary_);
  }

  py::object Expected() const override { return summary_->Expected(); }
  void Traverse(Visitor& visit) const override { summary_->Traverse(visit); }

 private:
  std::unique_ptr<Predicate> summary_;
};

}  // namespace

std::unique_ptr<Predicate> MatchUnallocatedTensor() { return std::make_unique<Unallocated>(); }

std::unique_ptr<Predicate> MatchDistMeta(py::handle dist_info) {
  if (dist_info.is_none()) return std::make_unique<NotDistributed>();
  try {
    return std::make_unique<Distributed>(Summarise(dist_info));
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_AttributeError) && !error.matches(PyExc_TypeError)) throw;
    py::raise_from(error, PyExc_TypeError,
                   "dist_info must be None or have mesh.shape, mesh.process_ids, dims_mapping and "
                   "local_shape");
    throw py::error_already_set();
  }
}

}  // namespace sotguard
