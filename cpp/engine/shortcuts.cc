#include "engine/shortcuts.h"

#include <algorithm>

namespace sotguard {
namespace {

// The wait before recording again doubles with each recording that does not pay.
constexpr uint32_t kMostDoublings = 12;
// Plans that may fail at no cost, if each shows that more pointers change.
constexpr uint32_t kFreeLessons = 4;
constexpr uint32_t kFailuresBeforePinningNothing = 6;
// Replays for each evaluation at which a plan has paid for itself, and at which its failure looks
// like new arguments for good, whose pointers are worth pinning afresh.
constexpr uint64_t kPaidOff = 256;
constexpr uint64_t kLongLived = 16'384;
// Replays before the first bet that pointers have settled. Each bet makes the wait 4 times as long.
constexpr uint64_t kSettling = 4'096;

}  // namespace

void Shortcuts::NoteEvaluation(std::span<const Rc<Test>> tests, uint32_t begin,
                               const Frame& frame) {
  // A chain that is looked up only once is not worth recording.
  if (++evaluations_ < (plan_ ? 1U << failed_plans_ : 2)) return;
  if (replays_ >= evaluations_ * kLongLived) StartAfresh();
  const bool failed = plan_ && replays_ < evaluations_ * kPaidOff;
  Record(tests, begin, frame);
  if (!failed) return;
  // A new object often lands at the last one's address, so it takes a few plans to find them all.
  if (history_.unpinned_more() && lessons_ < kFreeLessons) {
    ++lessons_;
  } else {
    failed_plans_ = std::min(failed_plans_ + 1, kMostDoublings);
  }
}

void Shortcuts::StartAfresh() {
  failed_plans_ = 0;
  lessons_ = 0;
  history_.Forget();
}

void Shortcuts::PinAfreshIfDue(std::span<const Rc<Test>> tests, uint32_t begin,
                               const Frame& frame) {
  if (replays_ < pin_afresh_at_) return;
  fresh_starts_ = std::min(fresh_starts_ + 1, kMostDoublings);
  StartAfresh();
  Record(tests, begin, frame);
}

void Shortcuts::Record(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame) {
  evaluations_ = 0;
  replays_ = 0;
  history_.StartRecording(failed_plans_ >= kFailuresBeforePinningNothing);
  plan_ = RecordPlan(tests, begin, frame, history_);
  pin_afresh_at_ = history_.pinned_all() ? UINT64_MAX : kSettling << (2 * fresh_starts_);
  proof_ = plan_->trace_decides ? plan_->blocks[0].trace.view() : TraceView();
}

void Shortcuts::NoteMiss(std::span<const Rc<Test>> tests, uint32_t position, const Frame& frame) {
  refutation_in_use_ = {};
  if (!refutation_) refutation_ = std::make_unique<Refutation>();
  Refutation& known = *refutation_;
  if (known.position != position) {
    known.position = position;
    known.misses = 0;
    known.trace.reset();
    known.history.Forget();
  }
  if (!known.trace || known.trace->Replay(&frame) != Trace::kHeld) {
    if (++known.misses < 2U << known.recordings) return;
    known.misses = 0;
    known.recordings = std::min(known.recordings + 1, kMostDoublings);
    // User code in an earlier test may be what sets this one's value up.
    const auto may_run_user_code = [](const Rc<Test>& test) { return test->may_run_user_code; };
    if (std::any_of(tests.begin(), tests.begin() + position, may_run_user_code)) return;
    known.history.StartRecording(known.recordings >= kFailuresBeforePinningNothing);
    known.trace = RecordMiss(*tests[position], frame, known.history);
    if (!known.trace) return;
  }
  refutation_in_use_ = known.trace->view();
  refutations_in_vain_ = 0;
}

}  // namespace sotguard
