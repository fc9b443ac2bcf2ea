// Collects what a recording Witness notes, and turns it into a Trace.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "replay/trace.h"

namespace sotguard {

// Learns which pointers change between recordings of the same checks. The others are pinned, so
// what lies behind them is read by address, with no load to wait for. A wrong guess only makes a
// replay fail.
class PointerHistory {
 public:
  void StartRecording(bool pin_nothing) {
    next_ = 0;
    pin_nothing_ = pin_nothing;
    pinned_all_ = true;
    unpinned_more_ = false;
  }
  void Forget() { seen_.clear(); }

  // Whether to pin the next pointer of this recording.
  bool ShouldPin(uintptr_t pointer);

  // Of the last recording.
  bool pinned_all() const { return pinned_all_; }
  bool unpinned_more() const { return unpinned_more_; }

 private:
  // Zero for a pointer that has been seen to change.
  std::vector<uintptr_t> seen_;
  size_t next_ = 0;
  bool pin_nothing_ = false;
  bool pinned_all_ = true;
  bool unpinned_more_ = false;
};

// Recording makes a few objects, so the collector, which could run finalizers, is off meanwhile.
class Recorder {
 public:
  explicit Recorder(PointerHistory& history)
      : history_(history), collector_was_on_(PyGC_Disable() != 0) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() {
    if (collector_was_on_) PyGC_Enable();
  }

  static Cell Root(const void* root) { return {reinterpret_cast<uintptr_t>(root), kRootRegister}; }

  uint32_t size() const { return facts_.size(); }
  void Truncate(uint32_t size) { facts_.resize(size); }

  // True once a cell could not get a register, and was pinned instead.
  bool full() const { return next_register_ == kRegisterCount; }

  // Nothing if the computation gives up on these words.
  std::optional<Cell> Compute(Computation computation, Cell first, Cell second = {});

  Trace Finish() { return {facts_, std::move(contexts_)}; }

 private:
  friend class Witness;

  Cell Load(Cell base, ptrdiff_t offset, Op fact, bool keep);
  // Adds the fact unless an equal one is there. Returns the register that holds its word.
  uint16_t Add(Op fact, bool keep);

  PointerHistory& history_;
  bool collector_was_on_;
  std::vector<Op> facts_;
  std::unordered_map<uint64_t, uint32_t> fact_by_hash_;
  std::vector<std::shared_ptr<const void>> contexts_;
  size_t next_register_ = kRootRegister + 1;
};

}  // namespace sotguard
