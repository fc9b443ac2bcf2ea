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
    // target = *(source + offset), which after rotation lies in [low, low + span].
    kLoad,
    // The `span` pinned words from index `low` on.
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

class Trace {
 public:
  static constexpr uint32_t kHeld = UINT32_MAX;

  Trace() = default;
  Trace(const std::vector<Op>& facts, std::vector<std::shared_ptr<const void>> contexts);

  // The index of the first fact that no longer holds, or kHeld.
  uint32_t Replay(const void* root) const;

  size_t size() const { return first_fact_.back(); }

 private:
  std::vector<Op> ops_;
  std::vector<PinnedWord> pinned_;
  std::vector<uint32_t> first_fact_;
  std::vector<std::shared_ptr<const void>> contexts_;
};

}  // namespace sotguard
