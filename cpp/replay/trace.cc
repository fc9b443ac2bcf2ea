#include "replay/trace.h"

#include <algorithm>

namespace sotguard {
namespace {

// A shorter run does not pay for entering its own loop.
constexpr ptrdiff_t kShortestRun = 3;

// A longer mix of kinds is more than a branch predictor can learn.
constexpr size_t kMostSpecialized = 1024;

Op Specialized(Op fact) {
  if (fact.kind != Op::kLoad || fact.rotation != 0) return fact;
  if (fact.span == 0 && fact.target == kUnusedRegister) fact.kind = Op::kEqual;
  if (fact.low == 1 && fact.span == UINT64_MAX - 1) fact.kind = Op::kFollow;
  return fact;
}

bool IsPinnedWord(const Op& fact) {
  return fact.source == 0 && Specialized(fact).kind == Op::kEqual;
}

}  // namespace

Trace::Trace(const std::vector<Op>& facts, std::vector<std::shared_ptr<const void>> contexts)
    : contexts_(std::move(contexts)) {
  for (auto fact = facts.begin(); fact != facts.end();) {
    first_fact_.push_back(fact - facts.begin());
    const auto run_end = std::find_if_not(fact, facts.end(), IsPinnedWord);
    if (run_end - fact < kShortestRun) {
      ops_.push_back(*fact++);
      continue;
    }
    const size_t start = pinned_.size();
    for (; fact != run_end; ++fact) pinned_.push_back({fact->offset, fact->low});
    while (pinned_.size() % TraceView::kWordsAtOnce != 0) pinned_.push_back(pinned_.back());
    ops_.push_back({.low = start, .span = pinned_.size(), .kind = Op::kPinnedRun});
  }
  if (ops_.size() <= kMostSpecialized) std::ranges::transform(ops_, ops_.begin(), Specialized);
  first_fact_.push_back(facts.size());
  ops_.push_back({.kind = Op::kEnd});
  ops_.shrink_to_fit();
  pinned_.shrink_to_fit();
}

uint32_t Trace::Replay(const void* root) const { return view().Replay(root); }

}  // namespace sotguard
