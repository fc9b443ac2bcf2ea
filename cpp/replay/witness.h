// Reads memory for a check, and notes which words the check's answer rests on.
//
// Code that takes a Witness serves twice. With the default Witness it is a plain check. With a
// recording one it also leaves a trace, and a later lookup that finds every noted word unchanged
// takes the same answer without running the code. So such code must
//   - note every word that its answer, or the validity of its next read, depends on, in that order
//     (a type before a field, a size before an item). An address alone proves nothing about what
//     lives there now, unless the guard itself keeps that object alive;
//   - run no Python code, set no error, and allocate nothing for the collector unless recording.
#pragma once

#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace sotguard {

inline constexpr ptrdiff_t kWord = sizeof(void*);

// A word that a check has read: usually a pointer, sometimes an integer.
struct Cell {
  uintptr_t word = 0;
  // Where a replay keeps it. Zero if it is pinned: the same on every replay.
  uint16_t reg = 0;

  Cell() = default;
  Cell(const void* pinned) : word(reinterpret_cast<uintptr_t>(pinned)) {}  // NOLINT
  Cell(uintptr_t word, uint16_t reg) : word(word), reg(reg) {}

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(word);  // NOLINT(performance-no-int-to-ptr)
  }
  PyObject* object() const { return as<PyObject>(); }
  bool pinned() const { return reg == 0; }
  explicit operator bool() const { return word != 0; }
};

inline uintptr_t WordAt(uintptr_t address) {
  uintptr_t word = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
  return word;
}

// A test that a replay calls. It obeys the rules above, and `context` outlives the trace.
using ReplayedCall = bool (*)(const void* context, PyObject* value);

// Makes one word from two during a replay, or gives up by returning false.
using Computation = bool (*)(uintptr_t first, uintptr_t second, uintptr_t* result);

class Recorder;

class Witness {
 public:
  Witness() = default;
  explicit Witness(Recorder* recorder) : recorder_(recorder) {}

  bool recording() const { return recorder_ != nullptr; }

  // The pointer at base + offset. A null one must stay null; any other may change, but not to null.
  Cell Follow(Cell base, ptrdiff_t offset) const {
    return recording() ? RecordFollow(base, offset) : Cell(WordAt(base.word + offset), 0);
  }

  // The word at base + offset, which must stay as it is.
  Cell Expect(Cell base, ptrdiff_t offset) const {
    if (recording()) RecordBits(base, offset, 0, 64);
    return {WordAt(base.word + offset), 0};
  }

  // The object's type, which must stay at that address. A heap type that the guard does not keep
  // alive also needs ExpectUnchanged from cpython/types.h.
  PyTypeObject* ExpectType(Cell object) const {
    return Expect(object, offsetof(PyObject, ob_type)).as<PyTypeObject>();
  }

  // These bytes must stay as they are. The eight bytes before their end must be readable.
  void ExpectBytes(Cell base, ptrdiff_t offset, size_t size) const {
    if (recording()) RecordBytes(base, offset, size);
  }

  // These bits of the word at base + offset must stay as they are.
  void ExpectBits(Cell base, ptrdiff_t offset, int first, int count) const {
    if (recording()) RecordBits(base, offset, first, count);
  }

  // `size` bytes of the word at base + offset, from byte `first` on, whose neighbours rarely change
  // within one object. In a pinned one the whole word is noted, which replays faster.
  void ExpectHeader(Cell base, ptrdiff_t offset, int size, int first = 0) const {
    base.pinned() ? ExpectBits(base, offset, 0, 64) : ExpectBits(base, offset, 8 * first, 8 * size);
  }

  // The signed word at base + offset, which may move within [low, high]. The caller checks that it
  // is there now.
  Cell ExpectWithin(Cell base, ptrdiff_t offset, int64_t low, int64_t high) const {
    return recording() ? RecordWithin(base, offset, low, high)
                       : Cell(WordAt(base.word + offset), 0);
  }

  // A size that must not fall below `low`.
  void ExpectAtLeast(Cell base, ptrdiff_t offset, int64_t low) const {
    if (recording()) RecordAtLeast(base, offset, low);
  }

  // The cell itself must stay as it is.
  Cell Pin(Cell cell) const {
    if (recording() && !cell.pinned()) RecordRange(cell, cell.word, 0);
    return {cell.word, 0};
  }

  // The cell must stay unlike `word`. The caller checks that it is now.
  void ExpectOtherThan(Cell cell, uintptr_t word) const {
    if (recording() && !cell.pinned()) RecordRange(cell, word + 1, UINT64_MAX - 1);
  }

  // Two cells that are equal must stay equal.
  void ExpectSame(Cell first, Cell second) const {
    if (recording() && first.reg != second.reg) RecordSame(first, second);
  }

  // For what no fixed set of words decides: `call` must stay true. The caller checks that it is
  // now.
  void ExpectCall(ReplayedCall call, const void* context, Cell value) const {
    if (recording()) RecordCall(call, context, value);
  }

  // The pointer that `computation` finds from `base`, which may change as a followed one may. Null,
  // and no proof of anything, if it gives up.
  Cell FollowBy(Computation computation, Cell base) const {
    if (recording()) return RecordComputed(computation, base);
    uintptr_t word = 0;
    return computation(base.word, 0, &word) ? Cell(word, 0) : Cell();
  }

  // Whether earlier recordings had the same word here: a guess at what is worth noting.
  bool SeemsSteady(uintptr_t word) const;

  // Keeps a call's context alive for as long as the trace. Only while recording.
  void Keep(std::shared_ptr<const void> context) const;

  // A slot of an interpreter frame, whose low bit may be a tag.
  Cell FollowTagged(Cell base, ptrdiff_t offset) const {
    return recording() ? RecordTagged(base, offset)
                       : Cell(WordAt(base.word + offset) & ~uintptr_t{1}, 0);
  }

 private:
  Cell RecordFollow(Cell base, ptrdiff_t offset) const;
  Cell RecordComputed(Computation computation, Cell base) const;
  Cell RecordTagged(Cell base, ptrdiff_t offset) const;
  Cell RecordWithin(Cell base, ptrdiff_t offset, int64_t low, int64_t high) const;
  void RecordAtLeast(Cell base, ptrdiff_t offset, int64_t low) const;
  void RecordBits(Cell base, ptrdiff_t offset, int first, int count) const;
  void RecordBytes(Cell base, ptrdiff_t offset, size_t size) const;
  void RecordRange(Cell cell, uint64_t low, uint64_t span) const;
  void RecordSame(Cell first, Cell second) const;
  void RecordCall(ReplayedCall call, const void* context, Cell value) const;

  Recorder* recorder_ = nullptr;
};

}  // namespace sotguard
