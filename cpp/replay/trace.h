// The words that one passing check rested on, and the loop that reads them again.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "replay/witness.h"

namespace sotguard {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "sotguard needs a 64-bit little-endian machine");

// One set serves every trace: a replay holds the GIL and runs no Python code.
inline constexpr size_t kRegisterCount = 1 << 16;
inline uintptr_t registers[kRegisterCount];
// Register 0 is always zero, which makes an offset from it an address.
inline constexpr uint16_t kUnusedRegister = 1;
inline constexpr uint16_t kRootRegister = 2;

// The cell's word in the replay that is running, or that has just ended.
inline uintptr_t Replayed(Cell cell) { return cell.pinned() ? cell.word : registers[cell.reg]; }

struct PinnedWord {
  uintptr_t address;
  uintptr_t expected;
};

struct Op {
  enum Kind : uint8_t {
    // kLoad's commonest cases, which take half its work: the bits in `span` are `low`; the word is
    // not null.
    kEqual,
    kFollow,
    // Two facts: a kFollow, then a kEqual on the word at `second`, a signed offset from that one.
    kFollowToEqual,
    // target = *(source + offset), which after rotation lies in [low, low + span].
    kLoad,
    // The pinned words from index `low` up to index `span`.
    kPinnedRun,
    // `offset` is a ReplayedCall on context `low` and value second + span.
    kCall,
    // `offset` is a Computation on source + low and second + span.
    kCompute,
    kEnd,
  };

  uintptr_t offset = 0;
  uint64_t low = 0;
  uint64_t span = 0;
  uint16_t source = 0;
  uint16_t second = 0;
  uint16_t target = kUnusedRegister;
  uint8_t rotation = 0;
  Kind kind = kLoad;
};

// What a replay needs of a Trace, which must outlive it. Keeping one saves a load that all the
// others would wait for.
struct TraceView {
  // Runs are padded to a multiple of this, by repeating their last word.
  static constexpr size_t kWordsAtOnce = 4;
  static constexpr uint32_t kHeld = UINT32_MAX;

  // The index of the first fact that no longer holds, or kHeld.
  [[gnu::always_inline]] inline uint32_t Replay(const void* root) const;

  explicit operator bool() const { return ops != nullptr; }

  const Op* ops = nullptr;
  const PinnedWord* pinned = nullptr;
  const uint32_t* first_fact = nullptr;
};

class Trace {
 public:
  static constexpr uint32_t kHeld = TraceView::kHeld;

  Trace() = default;
  Trace(const std::vector<Op>& facts, std::vector<std::shared_ptr<const void>> contexts);

  TraceView view() const { return {ops_.data(), pinned_.data(), first_fact_.data()}; }
  uint32_t Replay(const void* root) const;

  size_t size() const { return first_fact_.back(); }

 private:
  void Specialize();

  std::vector<Op> ops_;
  std::vector<PinnedWord> pinned_;
  std::vector<uint32_t> first_fact_;
  std::vector<std::shared_ptr<const void>> contexts_;
};

// NOLINTBEGIN(performance-no-int-to-ptr)
uint32_t TraceView::Replay(const void* root) const {
  registers[kRootRegister] = reinterpret_cast<uintptr_t>(root);
  const Op* op = ops;
  const auto loaded = [&] { return WordAt(registers[op->source] + op->offset); };
  const auto this_fact = [&] { return first_fact[op - ops]; };
  for (;; ++op) {
    if (op->kind == Op::kFollowToEqual) {
      const uintptr_t word = loaded();
      if (word == 0) [[unlikely]] {
        break;
      }
      registers[op->target] = word;
      if ((WordAt(word + static_cast<int16_t>(op->second)) & op->span) != op->low) [[unlikely]] {
        return this_fact() + 1;
      }
    } else if (op->kind == Op::kEqual) {
      if ((loaded() & op->span) != op->low) [[unlikely]] {
        break;
      }
    } else if (op->kind == Op::kFollow) {
      const uintptr_t word = loaded();
      if (word == 0) [[unlikely]] {
        break;
      }
      registers[op->target] = word;
    } else if (op->kind == Op::kLoad) {
      for (;; ++op) {
        const uintptr_t word = loaded();
        if (std::rotl(word, op->rotation) - op->low > op->span) [[unlikely]] {
          return this_fact();
        }
        registers[op->target] = word;
        if (op[1].kind != Op::kLoad) break;
      }
    } else if (op->kind == Op::kEnd) {
      return kHeld;
    } else if (op->kind == Op::kPinnedRun) {
      const PinnedWord* word = pinned + op->low;
      const PinnedWord* const end = pinned + op->span;
      do {
        // Each is compared before the next is read: it may be what proves that address live.
#pragma GCC unroll 4
        for (size_t i = 0; i < kWordsAtOnce; ++i, ++word) {
          if (WordAt(word->address) != word->expected) [[unlikely]] {
            return this_fact() + (word - pinned - op->low);
          }
        }
      } while (word != end);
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
  return this_fact();
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace sotguard
