#include "match/stride_pattern.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <tuple>

namespace sotguard {
namespace {

using Integers = std::span<const int64_t>;
// Axes from the innermost out.
using Order = std::vector<size_t>;

// Products wrap, since as_strided can make any stride.
int64_t Times(int64_t left, int64_t right) {
  return static_cast<int64_t>(static_cast<uint64_t>(left) * static_cast<uint64_t>(right));
}

int64_t Magnitude(int64_t stride) { return stride < 0 ? Times(stride, -1) : stride; }

int64_t Extent(int64_t stride, int64_t size) {
  return Times(Magnitude(stride), std::max<int64_t>(size, 1));
}

std::vector<int64_t> DenseStrides(const Order& order, Integers sizes, int64_t unit) {
  std::vector<int64_t> strides(sizes.size());
  for (const size_t axis : order) {
    strides[axis] = unit;
    unit = Extent(unit, sizes[axis]);
  }
  return strides;
}

struct Layout {
  Order order;
  std::vector<int64_t> strides;
};

// The example's layout, with the strides that axes of size 0 or 1 would have if they were longer.
Layout InferLayout(Integers sizes, Integers strides, int64_t unit) {
  Order column_major(sizes.size());
  std::iota(column_major.begin(), column_major.end(), 0);
  const Order row_major(column_major.rbegin(), column_major.rend());
  Order by_stride = row_major;
  // An axis of size 1 has the same stride as the next one out.
  std::ranges::stable_sort(by_stride, {}, [&](size_t axis) {
    return std::tuple(Magnitude(strides[axis]), sizes[axis] > 1);
  });

  const bool is_empty = std::ranges::count(sizes, 0) != 0;
  // The strides of short axes address nothing, but where they fit an order they tell which it is.
  for (const bool trust_short_axes : {true, false}) {
    for (const Order& order : {row_major, column_major, by_stride}) {
      std::vector<int64_t> dense = DenseStrides(order, sizes, unit);
      const bool fits = std::ranges::all_of(order, [&](size_t axis) {
        return strides[axis] == dense[axis] ||
               (!trust_short_axes && (is_empty || sizes[axis] == 1));
      });
      if (fits) return {order, std::move(dense)};
    }
  }
  return {by_stride, {strides.begin(), strides.end()}};
}

}  // namespace

StridePattern::StridePattern(const ShapePattern& shape, Integers sizes, Integers strides,
                             int64_t unit)
    : rank_(sizes.size()) {
  for (size_t axis = 0; axis < rank_; ++axis) {
    if (!shape.IsDynamic(axis) && sizes[axis] == 0) return;
    has_dynamic_size_ |= shape.IsDynamic(axis);
  }
  if (!has_dynamic_size_) {
    for (size_t axis = 0; axis < rank_; ++axis) rules_.push_back({axis, strides[axis], false});
    return;
  }
  const Layout layout = InferLayout(sizes, strides, unit);
  int64_t extent = 0;
  bool extent_varies = false;
  for (const size_t axis : layout.order) {
    if (!shape.IsDynamic(axis) && sizes[axis] == 1) continue;
    const int64_t stride = layout.strides[axis];
    const bool scales = extent_varies && extent > 0 && stride % extent == 0;
    rules_.push_back({axis, scales ? stride / extent : stride, scales});
    extent = Extent(stride, sizes[axis]);
    extent_varies = scales || shape.IsDynamic(axis);
  }
}

bool StridePattern::Accepts(Axes sizes, Axes strides) const {
  bool fits = true;
  int64_t extent = 0;
  for (const Rule& rule : rules_) {
    const int64_t size = sizes[rule.axis];
    if (size == 0) return true;
    const int64_t stride = rule.scales ? Times(rule.factor, extent) : rule.factor;
    fits &= strides[rule.axis] == stride || (size == 1 && has_dynamic_size_);
    extent = Extent(stride, size);
  }
  return fits;
}

py::tuple StridePattern::Describe(const ShapePattern& shape) const {
  py::list strides;
  for (size_t axis = 0; axis < rank_; ++axis) strides.append(py::none());
  // The extent so far is `constant` times the sizes named in `dynamic`.
  int64_t constant = 0;
  std::string dynamic;
  for (const Rule& rule : rules_) {
    constant = rule.scales ? Times(rule.factor, Magnitude(constant)) : rule.factor;
    if (rule.scales) {
      strides[rule.axis] = std::to_string(constant) + dynamic;
    } else {
      strides[rule.axis] = constant;
      dynamic.clear();
    }
    if (shape.IsDynamic(rule.axis)) {
      dynamic += "*shape[" + std::to_string(rule.axis) + "]";
    } else {
      constant = Times(constant, shape.dims()[rule.axis].cast<int64_t>());
    }
  }
  return strides;
}

uint64_t StridePattern::Hash() const {
  uint64_t hash = 0;
  for (const Rule& rule : rules_) {
    hash = Mix(Mix(hash, uint64_t{rule.axis}), static_cast<uint64_t>(rule.factor));
  }
  return hash;
}

}  // namespace sotguard
