// What a node has recorded in order to answer by replay, and when it records again.
#pragma once

#include <memory>

#include "engine/plan.h"

namespace sotguard {

// Each method that records runs no user code.
class Shortcuts {
 public:
  // Whether a replay shows that a test which has kept missing misses again.
  [[gnu::always_inline]] bool Refutes(const Frame& frame) {
    if (!refutation_in_use_) return false;
    if (refutation_in_use_.Replay(&frame) != Trace::kHeld) {
      if (++refutations_in_vain_ == kPatience) refutation_in_use_ = {};
      return false;
    }
    refutations_in_vain_ = 0;
    CountReplay();
    return true;
  }

  // Whether one replay shows that every test hits. If the replay fails, that fact is `failed`.
  [[gnu::always_inline]] bool Proves(const Frame& frame, uint32_t* failed = nullptr) {
    if (!proof_) return false;
    const uint32_t fact = proof_.Replay(&frame);
    if (failed != nullptr) *failed = fact;
    if (fact == Trace::kHeld) CountReplay();
    return fact == Trace::kHeld;
  }

  const Rc<Plan>& plan() const { return plan_; }
  uint64_t replays() const { return replays_; }

  void CountReplay() {
    if (++replays_ == pin_afresh_at_) proof_ = {};
  }

  // Pointers that changed once may have settled since, so now and then a plan bets that they have.
  // For a lookup that had no proof to replay.
  void PinAfreshIfDue(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame);

  // The evaluator had to run tests[begin:], or some of them, where a plan could have.
  void NoteEvaluation(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame);

  // tests[position] missed. If it keeps doing so, it is tried before the others.
  void NoteMiss(std::span<const Rc<Test>> tests, uint32_t position, const Frame& frame);

 private:
  // Hits and misses often take turns, so a refutation may fail this many times running.
  static constexpr uint32_t kPatience = 16;

  struct Refutation {
    uint32_t position = 0;
    uint32_t misses = 0;
    uint32_t recordings = 0;
    std::optional<Trace> trace;
    PointerHistory history;
  };

  void StartAfresh();
  void Record(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame);

  TraceView refutation_in_use_;
  TraceView proof_;
  uint32_t refutations_in_vain_ = 0;
  // How the plan has fared since it was recorded, and how many before it fared badly.
  uint32_t evaluations_ = 0;
  uint64_t replays_ = 0;
  uint64_t pin_afresh_at_ = UINT64_MAX;
  uint32_t failed_plans_ = 0;
  uint32_t lessons_ = 0;
  uint32_t fresh_starts_ = 0;
  Rc<Plan> plan_;
  std::unique_ptr<Refutation> refutation_;
  PointerHistory history_;
};

}  // namespace sotguard
