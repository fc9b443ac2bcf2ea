// A tensor's metadata, read in place under the rules in replay/witness.h.
#pragma once

#include <array>
#include <limits>
#include <optional>

#include "match/frameworks.h"
#include "match/numpy_api.h"
#include "match/tensor_layouts.h"
#include "replay/witness.h"

namespace sotguard {

// One integer for each axis.
struct Axes {
  int64_t operator[](size_t axis) const { return FieldAt<int64_t>(base.word, OffsetOf(axis)); }
  void Expect(Witness witness, size_t axis) const { witness.Expect(base, OffsetOf(axis)); }
  Cell ExpectAtLeast(Witness witness, size_t axis, int64_t low) const {
    return witness.ExpectWithin(base, OffsetOf(axis), low, std::numeric_limits<int64_t>::max());
  }
  ptrdiff_t OffsetOf(size_t axis) const { return offset + static_cast<ptrdiff_t>(axis) * 8; }

  Cell base;
  ptrdiff_t offset = 0;
};

// What tells apart tensors of one type, shape and strides, except for NumPy's dtype.
struct TensorTraits {
  bool operator==(const TensorTraits&) const = default;

  // What ExpectDtypeCode gives.
  uint64_t dtype_code() const { return static_cast<uint16_t>(words[0]); }

  std::array<uint64_t, 3> words{};
  bool requires_grad = false;
};

class TensorMemory {
 public:
  static void LearnNumPy();

  // Makes tensors like this one readable, if they can be. Runs Python code, and throws.
  static void Learn(py::handle tensor);

  // False if `value` is no tensor, or one whose metadata only its getters know.
  static TensorMemory Open(Witness witness, Cell value) {
    PyTypeObject* type = witness.ExpectType(value);
    return type == &PyArray_Type ? OfArray(value) : OpenOther(witness, value, type);
  }

  static TensorMemory OfArray(Cell array) { return {Framework::kNumPy, array}; }

  explicit operator bool() const { return framework_ != Framework::kOther; }
  Framework framework() const { return framework_; }

  int64_t ExpectRank(Witness witness) const {
    if (framework_ == Framework::kTorch) {
      return static_cast<int64_t>(witness.Expect(body_, torch_.rank()).word);
    }
    const ptrdiff_t offset =
        framework_ == Framework::kNumPy ? offsetof(PyArrayObject_fields, nd) : PaddleLayout::kRank;
    // What follows Paddle's rank is padding that nothing initialises.
    framework_ == Framework::kNumPy ? witness.ExpectHeader(body_, offset, sizeof(int32_t))
                                    : witness.ExpectBits(body_, offset, 0, 32);
    return FieldAt<int32_t>(body_.word, offset);
  }

  // These two follow ExpectRank.
  [[gnu::always_inline]] Axes Sizes(Witness witness) const {
    if (framework_ == Framework::kNumPy) {
      return {witness.Follow(body_, offsetof(PyArrayObject_fields, dimensions))};
    }
    if (framework_ == Framework::kPaddle) return {body_, PaddleLayout::kSizes};
    if (TorchRank() <= TorchLayout::kInlineRank) return {body_, torch_.sizes()};
    return {witness.Follow(body_, torch_.sizes())};
  }

  Axes Strides(Witness witness) const {
    if (framework_ == Framework::kNumPy) {
      return {witness.Follow(body_, offsetof(PyArrayObject_fields, strides))};
    }
    if (framework_ == Framework::kPaddle) return {body_, PaddleLayout::kStrides};
    if (TorchRank() <= TorchLayout::kInlineRank) return {body_, torch_.strides()};
    return {witness.Follow(body_, torch_.sizes()), TorchRank() * 8};
  }

  // Of a torch or Paddle tensor: what TorchDtypeCode or PaddleDtypeCode gives for its dtype.
  uint64_t ExpectDtypeCode(Witness witness) const {
    const ptrdiff_t offset =
        framework_ == Framework::kTorch ? torch_.format() : PaddleLayout::kFormat;
    witness.ExpectBits(body_, offset, 0, 16);
    return FieldAt<uint16_t>(body_.word, offset);
  }

  // Whether Python's getters and methods give what the memory holds. A TorchFunctionMode may not.
  bool ProveGettersAgree(Witness witness) const;

  // Whether torch could hand the C getters of `value`, any object, to Python code.
  static bool MayInterceptGetters(PyObject* value);

  // Null for a dtype that torch does not name.
  PyObject* ExpectTorchDtype(Witness witness) const;
  // The kind in the low byte, and the number in the high one.
  uint16_t ExpectTorchDevice(Witness witness) const;
  bool ExpectTorchContiguous(Witness witness) const;
  Cell FollowTorchElementCount(Witness witness) const {
    return witness.ExpectWithin(body_, torch_.element_count(), INT64_MIN, INT64_MAX);
  }
  Cell FollowTorchStorageOffset(Witness witness) const {
    return witness.ExpectWithin(body_, torch_.storage_offset(), INT64_MIN, INT64_MAX);
  }

  // Of a Paddle tensor. Null if it holds none.
  Cell FollowAllocation(Witness witness) const {
    return witness.Follow(body_, PaddleLayout::kAllocation);
  }

  // Of a torch or Paddle tensor. `value` is what was opened.
  bool ExpectRequiresGrad(Witness witness, Cell value) const;

  // `value` is what was opened. Nothing if it has no strides to read.
  std::optional<TensorTraits> ExpectTraits(Witness witness, Cell value) const;

 private:
  TensorMemory() = default;
  TensorMemory(Framework framework, Cell body) : framework_(framework), body_(body) {}

  static TensorMemory OpenOther(Witness witness, Cell value, PyTypeObject* type);
  static bool TorchRequiresGrad(PyObject* tensor);

  int64_t TorchRank() const { return FieldAt<int64_t>(body_.word, torch_.rank()); }

  static inline TorchLayout torch_;
  static inline PaddleLayout paddle_;

  Framework framework_ = Framework::kOther;
  // The ndarray, or the framework's C++ object.
  Cell body_;
};

}  // namespace sotguard
