// A shape in which some dimensions are dynamic.
#pragma once

#include <optional>
#include <vector>

#include "base/hash.h"
#include "base/ref.h"
#include "match/predicate.h"
#include "match/tensor_memory.h"

namespace sotguard {

class ShapePattern {
 public:
  // `dims` holds None for a dynamic dimension, which is at least `minimum` if there is one.
  ShapePattern(py::tuple dims, std::optional<int64_t> minimum);

  const py::tuple& dims() const { return dims_; }
  std::optional<int64_t> minimum() const { return minimum_; }
  size_t rank() const { return sizes_.size(); }
  bool IsDynamic(size_t axis) const { return sizes_[axis] == kDynamic; }

  bool Prove(Witness witness, const TensorMemory& tensor) const {
    if (tensor.ExpectRank(witness) != static_cast<int64_t>(rank())) return false;
    if (rank() == 0) return true;
    const Axes sizes = tensor.Sizes(witness);
    for (size_t axis = 0; axis < rank(); ++axis) {
      if (!IsDynamic(axis)) {
        if (sizes[axis] != sizes_[axis]) return false;
        sizes.Expect(witness, axis);
      } else if (minimum_) {
        if (sizes[axis] < *minimum_) return false;
        sizes.ExpectAtLeast(witness, axis, *minimum_);
      }
    }
    return true;
  }

  // For a shape as a getter gives it, whose dimensions may be symbolic. Throws.
  bool Accepts(const py::tuple& shape) const;

  // One bit for each of the first 64 axes.
  uint64_t DynamicAxes() const;
  // Patterns with the same dynamic axes hash tensors in the same way.
  std::optional<SwitchKey> Key(Family::Kind kind, uint64_t hash) const {
    return rank() <= 64 ? std::optional(SwitchKey{{kind, DynamicAxes()}, hash}) : std::nullopt;
  }
  uint64_t Hash() const { return HashSizes(static_cast<int64_t>(rank()), {sizes_.data()}); }
  uint64_t HashOf(const TensorMemory& tensor) const {
    return HashSizes(tensor.ExpectRank(Witness()), tensor.Sizes(Witness()));
  }

  bool Equals(const ShapePattern& other) const;

 private:
  static constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();
  // Stands for a dimension that is no int, such as the ragged one of a nested tensor.
  static constexpr int64_t kSymbolic = kDynamic + 1;

  uint64_t HashSizes(int64_t count, Axes sizes) const {
    uint64_t hash = count;
    for (size_t axis = 0; static_cast<int64_t>(axis) < count; ++axis) {
      if (axis >= rank() || !IsDynamic(axis)) hash = Mix(hash, static_cast<uint64_t>(sizes[axis]));
    }
    return hash;
  }

  py::tuple dims_;
  std::vector<int64_t> sizes_;
  std::optional<int64_t> minimum_;
};

// These read the arguments of guards, and throw errors that name them.
ShapePattern ParseShape(py::handle shape, py::handle minimum);

// `shape` with None for the axes in `dynamic_dims`, which is an iterable or True for all.
py::tuple FreeDimensions(const py::tuple& shape, py::handle dynamic_dims);

}  // namespace sotguard
