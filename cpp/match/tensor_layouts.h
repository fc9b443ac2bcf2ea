// Where torch and Paddle keep a dense tensor's metadata.
//
// Their getters cost 20 to 140 ns each, and torch's may run Python. So the fields are read in
// place, but only once a live tensor has shown that they hold what its getters report. Until then,
// and for good if they do not, guards call the getters.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/ref.h"

namespace sotguard {

enum class Evidence : uint8_t { kNone, kConfirmed, kRefuted };

// The C++ handle that follows the header of a torch or Paddle object.
inline constexpr ptrdiff_t kPayloadOffset = sizeof(PyObject);

// c10::TensorImpl. Its head varies between releases; its tail ends with the dispatch keys.
struct TorchLayout {
  static constexpr int64_t kInlineRank = 5;
  // In the format word, the dtype and the device come first.
  static constexpr int kDtypeAndDeviceBits = 40;
  static constexpr int kContiguousBit = 40;
  // These are set if sizes, strides, device or layout are computed and not stored.
  static constexpr int kFirstPolicyBit = 50;
  static constexpr int kPolicyBits = 13;

  static bool IsComputed(uint64_t format) {
    return (format >> kFirstPolicyBit) % (uint64_t{1} << kPolicyBits) != 0;
  }

  static bool IsContiguous(uint64_t format) { return (format >> kContiguousBit) % 2 != 0; }

  ptrdiff_t format() const { return keys - 8; }
  ptrdiff_t element_count() const { return keys - 16; }
  ptrdiff_t storage_offset() const { return keys - 24; }
  ptrdiff_t strides() const { return storage_offset() - 8 * kInlineRank; }
  // Past the inline rank, this holds a pointer to the sizes, which the strides follow.
  ptrdiff_t sizes() const { return strides() - 8 * kInlineRank; }
  ptrdiff_t rank() const { return sizes() - 8; }

  ptrdiff_t handle = 0;
  ptrdiff_t keys = 0;
  // The gradient flag depends on a tensor's history and on its base, so torch must work it out.
  bool (*requires_grad)(const void* impl) = nullptr;
  // Whether this thread is under a TorchFunctionMode.
  bool (*has_function_mode)() = nullptr;
};

// phi::DenseTensor in Paddle 3.3.
struct PaddleLayout {
  static constexpr ptrdiff_t kSizes = 24;
  static constexpr ptrdiff_t kRank = 96;
  // A 32-bit dtype and a 32-bit data layout.
  static constexpr ptrdiff_t kFormat = 104;
  static constexpr ptrdiff_t kStrides = 144;
  static constexpr ptrdiff_t kStridesRank = 216;
  static constexpr ptrdiff_t kAllocation = 224;
  // In the allocation: a byte each for the device's number and kind, then a plug-in's id.
  static constexpr ptrdiff_t kPlace = 40;
  static constexpr ptrdiff_t kPlacePlugin = 48;

  // The Python object points to the autograd record, if there is one yet, which holds an int:
  // 0 or 1 once it has been set, and until then -1, which counts as 1.
  static constexpr ptrdiff_t kAutograd = kPayloadOffset + 16;
  static constexpr ptrdiff_t kStopGradient = 56;

  uintptr_t dense_vtable = 0;
  // With CUDA, layout tuning can make `shape` report four axes in another order than is stored.
  bool may_reorder_axes = false;
};

// What a torch dtype is called in the format word.
uint64_t TorchDtypeCode(py::handle dtype);

// Each fills in `layout` if it confirms it. kNone if this tensor cannot tell. They throw.
Evidence Examine(py::handle tensor, TorchLayout& layout);
Evidence Examine(py::handle tensor, PaddleLayout& layout);

// The number of a Paddle DataType, also for the VarType that stands for it, or -1. Throws.
int64_t PaddleDtypeCode(py::handle dtype);

template <typename T>
T FieldAt(uintptr_t object, ptrdiff_t offset) {
  return *reinterpret_cast<const T*>(object + offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace sotguard
