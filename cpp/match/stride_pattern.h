// The strides that a tensor has if it is laid out like an example, whatever its dynamic sizes.
#pragma once

#include <span>
#include <vector>

#include "match/shape_pattern.h"

namespace sotguard {

// With no dynamic dimension the strides are the example's. With one, each stride is a constant or a
// fixed multiple of the extent of the next axis in, and an axis of size 1 may have any stride. An
// empty tensor always may: NumPy's own copies of one disagree.
class StridePattern {
 public:
  // `unit` is the stride from one element to its neighbour in memory.
  StridePattern(const ShapePattern& shape, std::span<const int64_t> sizes,
                std::span<const int64_t> strides, int64_t unit);

  // Whether the strides alone show a hit, for any sizes. Only then are they noted.
  bool ProveConstant(Witness witness, Axes strides) const {
    for (const Rule& rule : rules_) {
      if (rule.scales || strides[rule.axis] != rule.factor) return false;
    }
    if (witness.recording()) {
      for (const Rule& rule : rules_) strides.Expect(witness, rule.axis);
    }
    return true;
  }

  // For a tensor that has the shape.
  bool Accepts(Axes sizes, Axes strides) const;

  // For each axis an int, a formula such as "8*shape[1]", or None for any stride.
  py::tuple Describe(const ShapePattern& shape) const;

  uint64_t Hash() const;
  bool operator==(const StridePattern&) const = default;

 private:
  struct Rule {
    bool operator==(const Rule&) const = default;

    size_t axis;
    int64_t factor;
    // Whether the stride is `factor` times the extent of the previous rule's axis.
    bool scales;
  };

  size_t rank_;
  bool has_dynamic_size_ = false;
  // Innermost first.
  std::vector<Rule> rules_;
};

}  // namespace sotguard
