#include "replay/trace.h"

#include <algorithm>

namespace sotguard {
namespace {

// A shorter run does not pay for entering its own loop.
constexpr ptrdiff_t kShortestRun = 6;

bool IsPinnedWord(const Op& fact) {
  return fact.kind == Op::kLoad && fact.source == 0 && fact.span == 0 &&
         fact.target == kUnusedRegister;
}

// Each word is compared before the next is read: it may be what proves the next one's address live.
const PinnedWord* FindChanged(const PinnedWord* word, const PinnedWord* end) {
#pragma GCC unroll 8
  for (; word != end; ++word) {
    if (WordAt(word->address) != word->expected) [[unlikely]] {
      break;
    }
  }
  return word;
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
    ops_.push_back({.low = pinned_.size(),
                    .span = static_cast<uint64_t>(run_end - fact),
                    .kind = Op::kPinnedRun});
    for (; fact != run_end; ++fact) pinned_.push_back({fact->offset, fact->low});
  }
  first_fact_.push_back(facts.size());
  ops_.push_back({.kind = Op::kEnd});
  ops_.shrink_to_fit();
  pinned_.shrink_to_fit();
}

// NOLINTBEGIN(performance-no-int-to-ptr)
uint32_t Trace::Replay(const void* root) const {
  registers[kRootRegister] = reinterpret_cast<uintptr_t>(root);
  const Op* op = ops_.data();
  for (;; ++op) {
    if (op->kind == Op::kLoad) [[likely]] {
      const uintptr_t word = WordAt(registers[op->source] + op->offset);
      if (std::rotl(word, op->rotation) - op->low > op->span) [[unlikely]] {
        break;
      }
      registers[op->target] = word;
    } else if (op->kind == Op::kEnd) {
      return kHeld;
    } else if (op->kind == Op::kPinnedRun) {
      const PinnedWord* run = &pinned_[op->low];
      const PinnedWord* changed = FindChanged(run, run + op->span);
      if (changed != run + op->span) return first_fact_[op - ops_.data()] + (changed - run);
    } else if (op->kind == Op::kCall) {
      auto* value = reinterpret_cast<PyObject*>(registers[op->second] + op->span);
      if (!reinterpret_cast<ReplayedCall>(op->offset)(reinterpret_cast<void*>(op->low), value)) {
        break;
      }
    } else if (!reinterpret_cast<Computation>(op->offset)(registers[op->source] + op->low,
                                                          registers[op->second] + op->span,
                                                          &registers[op->target])) {
      break;
    }
  }
  return first_fact_[op - ops_.data()];
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace sotguard
