#include "replay/trace.h"

#include <algorithm>

namespace sotguard {
namespace {

// A shorter run does not pay for entering its own loop.
constexpr ptrdiff_t kShortestRun = 3;

// A longer mix of kinds is more than a branch predictor can learn.
constexpr size_t kMostSpecialized = 1024;

Op Specialized(Op fact) {
  if (fact.kind != Op::kLoad) return fact;
  const bool ignores_low_bits = (fact.span & (fact.span + 1)) == 0 && (fact.low & fact.span) == 0;
  if (ignores_low_bits && fact.target == kUnusedRegister) {
    fact.kind = Op::kEqual;
    fact.low = std::rotr(fact.low, fact.rotation);
    fact.span = std::rotr(~fact.span, fact.rotation);
  } else if (fact.rotation == 0 && fact.low == 1 && fact.span == UINT64_MAX - 1) {
    fact.kind = Op::kFollow;
  }
  return fact;
}

bool IsPinnedWord(const Op& fact) {
  return fact.kind == Op::kLoad && fact.source == 0 && fact.span == 0 && fact.rotation == 0 &&
         fact.target == kUnusedRegister;
}

// Makes `next` a part of `follow`, if it tests what that points to.
bool Fuse(Op& follow, const Op& next) {
  if (follow.kind != Op::kFollow || next.kind != Op::kEqual || next.source != follow.target ||
      static_cast<int16_t>(next.offset) != static_cast<int64_t>(next.offset)) {
    return false;
  }
  follow.kind = Op::kFollowToEqual;
  follow.second = next.offset;
  follow.low = next.low;
  follow.span = next.span;
  return true;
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
  if (ops_.size() <= kMostSpecialized) Specialize();
  first_fact_.push_back(facts.size());
  ops_.push_back({.kind = Op::kEnd});
  ops_.shrink_to_fit();
  pinned_.shrink_to_fit();
}

void Trace::Specialize() {
  size_t count = 0;
  for (size_t i = 0; i < ops_.size(); ++i) {
    const Op op = Specialized(ops_[i]);
    if (count > 0 && Fuse(ops_[count - 1], op)) continue;
    first_fact_[count] = first_fact_[i];
    ops_[count++] = op;
  }
  ops_.resize(count);
  first_fact_.resize(count);
}

uint32_t Trace::Replay(const void* root) const { return view().Replay(root); }

}  // namespace sotguard
