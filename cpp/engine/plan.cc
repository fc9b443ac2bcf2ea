#include "engine/plan.h"

#include <algorithm>

namespace sotguard {
namespace {

constexpr uint32_t kNever = UINT32_MAX;

template <Verdict kVerdict, Traced::Kind kKind>
bool Proves(const void* context, PyObject* word) {
  const auto* predicate = static_cast<const Predicate*>(context);
  if constexpr (kKind == Traced::kObject) return predicate->Prove(Witness(), word) == kVerdict;
  const py::object value = BoxIfPossible(kKind, Cell(word).word);
  return value && predicate->Prove(Witness(), value.ptr()) == kVerdict;
}

// Indexed by the operand's kind.
template <Verdict kVerdict>
constexpr ReplayedCall kProves[] = {
    Proves<kVerdict, Traced::kObject>, Proves<kVerdict, Traced::kInteger>,
    Proves<kVerdict, Traced::kBoolean>, Proves<kVerdict, Traced::kFloat>};

bool WantsTrue(const Predicate& predicate) {
  return predicate.Prove(Witness(), Py_True) == Verdict::kHit &&
         predicate.Prove(Witness(), Py_False) == Verdict::kMiss;
}

class BlockRecorder {
 public:
  enum Outcome : uint8_t { kGoesOn, kEndsBlock, kEndsPlan };

  BlockRecorder(uint32_t begin, const Frame& frame, PointerHistory& history)
      : recorder_(history), tracer_(recorder_, frame) {
    block_.begin = begin;
  }

  Outcome Add(const Test& test) {
    Block::Extent extent{recorder_.size(), kNever, Traced::kOpaque, {}};
    if (test.operands.size() == 1 && test.operands[0]->kind == ExprKind::kOperator &&
        test.predicate != nullptr && WantsTrue(*test.predicate) &&
        tracer_.ProveEquality(*test.operands[0])) {
      block_.extents.push_back(extent);
      return kGoesOn;
    }
    std::vector<Traced> operands;
    operands.reserve(test.operands.size());
    for (const Rc<Expr>& operand : test.operands) operands.push_back(tracer_.Resolve(*operand));
    if (operands.size() == 1 && operands[0].kind <= Traced::kFloat) {
      extent = {extent.first_fact, recorder_.size(), operands[0].kind, operands[0].cell};
    }
    const uint32_t index = block_.end();
    block_.extents.push_back(extent);
    if (test.predicate == nullptr && extent.operand_ready != kNever) return kGoesOn;

    const uint32_t before = recorder_.size();
    const std::optional<Verdict> verdict = Prove(test, operands);
    if (verdict == Verdict::kHit) return recorder_.full() ? kEndsBlock : kGoesOn;
    if (verdict == Verdict::kAskLater && extent.operand_ready != kNever) {
      block_.deferred.push_back({index, test.predicate, uint32_t(block_.seeds.size())});
      block_.seeds.push_back({nullptr, extent.operand});
      return kGoesOn;
    }
    recorder_.Truncate(before);
    block_.deferred.push_back({index, nullptr, 0});
    for (const Rc<Expr>& operand : test.operands) tracer_.SeedFrom(*operand);
    const bool raises = !operands.empty() && operands[0].kind == Traced::kAbsent;
    block_.ended_in_miss = verdict == Verdict::kMiss && block_.deferred.size() == 1;
    if (verdict == Verdict::kMiss || raises) return kEndsPlan;
    return test.may_run_user_code || verdict == Verdict::kAskNow ? kEndsBlock : kGoesOn;
  }

  Block Finish() {
    block_.trace = recorder_.Finish();
    block_.seeds.insert(block_.seeds.end(), tracer_.seeds().begin(), tracer_.seeds().end());
    block_.extents.shrink_to_fit();
    return std::move(block_);
  }

 private:
  Witness witness() { return Witness(&recorder_); }

  // Nothing if the trace cannot give the predicate its operands.
  std::optional<Verdict> Prove(const Test& test, const std::vector<Traced>& operands) {
    if (test.predicate == nullptr) return std::nullopt;
    if (operands.size() == 1 && (operands[0].is_number() || operands[0].kind == Traced::kShape)) {
      return ProveUnboxed(*test.predicate, operands[0]);
    }
    std::vector<Cell> cells;
    for (const Traced& operand : operands) {
      if (operand.kind != Traced::kObject) return std::nullopt;
      cells.push_back(operand.cell);
    }
    return test.predicate->ProveAll(witness(), cells);
  }

  std::optional<Verdict> ProveUnboxed(const Predicate& predicate, const Traced& operand) {
    const std::optional<SwitchKey> key = predicate.Key();
    const bool accepts_one_value =
        operand.kind == Traced::kBoolean || (key && key->family.kind == Family::kContents);
    if (operand.kind == Traced::kShape && !accepts_one_value) return std::nullopt;
    const py::object value = operand.kind == Traced::kShape ? tracer_.PinShape(operand)
                                                            : Box(operand.kind, operand.cell.word);
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (!value) return std::nullopt;
    const Verdict verdict = predicate.Prove(Witness(), value.ptr());
    if (verdict > Verdict::kHit) return std::nullopt;
    if (operand.is_number()) {
      if (accepts_one_value) {
        witness().Pin(operand.cell);
      } else if (!key || key->family.kind != Family::kType) {
        witness().ExpectCall(kProves<Verdict::kHit>[operand.kind], &predicate, operand.cell);
      }
    }
    return verdict;
  }

  Recorder recorder_;
  Tracer tracer_;
  Block block_;
};

}  // namespace

Rc<Plan> RecordPlan(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame,
                    PointerHistory& history) {
  Rc<Plan> plan = MakeRc<Plan>();
  BlockRecorder::Outcome outcome = BlockRecorder::kEndsBlock;
  while (begin < tests.size() && outcome != BlockRecorder::kEndsPlan) {
    BlockRecorder recorder(begin, frame, history);
    do {
      outcome = recorder.Add(*tests[begin++]);
    } while (begin < tests.size() && outcome == BlockRecorder::kGoesOn);
    plan->blocks.push_back(recorder.Finish());
  }
  const Block& first = plan->blocks.front();
  plan->trace_decides = first.end() == tests.size() && first.deferred.empty();
  return plan;
}

std::optional<Trace> RecordMiss(const Test& test, const Frame& frame, PointerHistory& history) {
  if (test.operands.size() != 1) return std::nullopt;
  Recorder recorder(history);
  const Traced operand = Tracer(recorder, frame).Resolve(*test.operands[0]);
  if (operand.kind == Traced::kAbsent) return recorder.Finish();
  if (operand.kind > Traced::kFloat || test.predicate == nullptr) return std::nullopt;
  const ReplayedCall misses = kProves<Verdict::kMiss>[operand.kind];
  if (!misses(test.predicate, operand.cell.object())) return std::nullopt;
  Witness(&recorder).ExpectCall(misses, test.predicate, operand.cell);
  return recorder.Finish();
}

}  // namespace sotguard
