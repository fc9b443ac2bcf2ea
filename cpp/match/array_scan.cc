#include "match/array_scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "match/numpy_dtype.h"

namespace sotguard {
namespace {

// A run that differs in its bytes is gone over again as numbers, so runs are kept short.
constexpr npy_intp kByteRun = 4096;
constexpr npy_intp kNumberRun = 256;
constexpr npy_intp kHashSamples = 16;

struct Bool {
  explicit operator double() const { return byte != 0 ? 1 : 0; }
  uint8_t byte;
};

struct Half {
  explicit operator double() const {
    // Placed in a float, the exponent is 112 too low, unless it is the one for infinity and NaN.
    const uint32_t magnitude = (bits & 0x7FFFU) << 13;
    const float value = (bits & 0x7C00) == 0x7C00 ? std::bit_cast<float>(magnitude | 0x7F800000U)
                        : (bits & 0x7C00) == 0    ? static_cast<float>(bits & 0x3FF) * 0x1p-24F
                                                  : std::bit_cast<float>(magnitude + (112U << 23));
    return (bits & 0x8000) != 0 ? -value : value;
  }
  uint16_t bits;
};

// Any real element, exactly: `rest` is what an integer loses where long double is short.
struct Exact {
  bool SameAs(const Exact& other) const {
    if (std::isnan(head)) return std::isnan(other.head);
    return head == other.head && std::signbit(head) == std::signbit(other.head) &&
           rest == other.rest;
  }

  long double head;
  int64_t rest = 0;
};

template <npy_intp kSize>
constexpr std::integral_constant<npy_intp, kSize> kBytes;

template <typename T>
T LoadNative(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
T LoadSwapped(const char* address) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(__builtin_bswap64(LoadNative<uint64_t>(address)));
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(__builtin_bswap32(LoadNative<uint32_t>(address)));
  } else {
    std::array<char, sizeof(T)> bytes;
    std::reverse_copy(address, address + sizeof(T), bytes.begin());
    return LoadNative<T>(bytes.data());
  }
}

// False if any may have been rounded.
template <typename T, T (*kLoad)(const char*), typename Stride>
bool Widen(const char* data, Stride stride, npy_intp count, double* doubles) {
  uint64_t magnitudes = 0;
  for (npy_intp index = 0; index < count; ++index) {
    const T value = kLoad(data + index * stride);
    doubles[index] = static_cast<double>(value);
    if constexpr (std::is_same_v<T, uint64_t>) magnitudes |= value;
    if constexpr (std::is_same_v<T, int64_t>) magnitudes |= value < 0 ? ~value : value;
  }
  return !std::is_same_v<T, long double> && magnitudes >> 53 == 0;
}

// Real numbers at even distances: the elements of a row, or one part of each if they are complex.
struct Reals {
  // Calls `visit` with a value of their C++ type.
  template <typename Visit>
  auto WithType(const Visit& visit) const {
    switch (kind) {
      case 'b':
        return visit(Bool{});
      case 'i':
        return size == 8   ? visit(int64_t{})
               : size == 4 ? visit(int32_t{})
               : size == 2 ? visit(int16_t{})
                           : visit(int8_t{});
      case 'u':
        return size == 8   ? visit(uint64_t{})
               : size == 4 ? visit(uint32_t{})
               : size == 2 ? visit(uint16_t{})
                           : visit(uint8_t{});
      default:
        return size == 8   ? visit(double{})
               : size == 4 ? visit(float{})
               : size == 2 ? visit(Half{})
                           : visit(0.0L);
    }
  }

  template <typename T>
  T Load(npy_intp index) const {
    return swapped ? LoadSwapped<T>(data + index * stride) : LoadNative<T>(data + index * stride);
  }

  bool ToDoubles(npy_intp first, npy_intp count, double* doubles) const {
    const char* start = data + first * stride;
    return WithType([&]<typename T>(T) {
      if (swapped) return Widen<T, LoadSwapped<T>>(start, stride, count, doubles);
      // With a constant stride the loop is vectorised.
      if (stride == sizeof(T))
        return Widen<T, LoadNative<T>>(start, kBytes<sizeof(T)>, count, doubles);
      return Widen<T, LoadNative<T>>(start, stride, count, doubles);
    });
  }

  Exact At(npy_intp index) const {
    return WithType([&]<typename T>(T) {
      const T value = Load<T>(index);
      if constexpr (std::is_class_v<T>) {
        return Exact{static_cast<double>(value)};
      } else if constexpr (std::is_integral_v<T> && std::numeric_limits<T>::digits >
                                                        std::numeric_limits<long double>::digits) {
        const auto head = static_cast<long double>(value);
        return Exact{head, static_cast<int64_t>(value - static_cast<__int128_t>(head))};
      } else {
        return Exact{static_cast<long double>(value)};
      }
    });
  }

  const char* data;
  npy_intp stride;
  char kind;
  npy_intp size;
  bool swapped;
};

// Elements at even distances.
struct Row {
  bool IsComplex() const { return dtype->kind == 'c'; }
  Row From(npy_intp index) const { return {dtype, data + index * stride, stride}; }

  Reals RealParts() const {
    return {data, stride, dtype->kind, PyDataType_ELSIZE(dtype) / (IsComplex() ? 2 : 1),
            PyDataType_ISBYTESWAPPED(dtype)};
  }

  Reals ImaginaryParts() const {
    if (!IsComplex()) return {"", 0, 'u', 1, false};
    Reals parts = RealParts();
    parts.data += parts.size;
    return parts;
  }

  const PyArray_Descr* dtype;
  const char* data;
  npy_intp stride;
};

bool SameReals(const Reals& left, const Reals& right, npy_intp count) {
  std::array<double, kNumberRun> lefts;
  std::array<double, kNumberRun> rights;
  for (npy_intp first = 0; first < count; first += kNumberRun) {
    const npy_intp length = std::min(kNumberRun, count - first);
    const bool exact = left.ToDoubles(first, length, lefts.data()) &&
                       right.ToDoubles(first, length, rights.data());
    if (exact && std::memcmp(lefts.data(), rights.data(), length * sizeof(double)) == 0) continue;
    for (npy_intp index = 0; index < length; ++index) {
      if (exact &&
          std::bit_cast<uint64_t>(lefts[index]) == std::bit_cast<uint64_t>(rights[index])) {
        continue;
      }
      if (!left.At(first + index).SameAs(right.At(first + index))) return false;
    }
  }
  return true;
}

bool SameNumbers(const Row& left, const Row& right, npy_intp count) {
  if (!SameReals(left.RealParts(), right.RealParts(), count)) return false;
  return !(left.IsComplex() || right.IsComplex()) ||
         SameReals(left.ImaginaryParts(), right.ImaginaryParts(), count);
}

// `size` is a constant for the common sizes, which turns memcmp into one comparison.
template <typename Size>
bool SameSpacedBytes(const Row& left, const Row& right, npy_intp count, Size size) {
  for (npy_intp index = 0; index < count; ++index) {
    if (std::memcmp(left.From(index).data, right.From(index).data, size) != 0) return false;
  }
  return true;
}

bool SameBytes(const Row& left, const Row& right, npy_intp count) {
  const npy_intp size = PyDataType_ELSIZE(left.dtype);
  if (left.stride == size && right.stride == size) {
    return std::memcmp(left.data, right.data, count * size) == 0;
  }
  return size == 8   ? SameSpacedBytes(left, right, count, kBytes<8>)
         : size == 4 ? SameSpacedBytes(left, right, count, kBytes<4>)
         : size == 2 ? SameSpacedBytes(left, right, count, kBytes<2>)
         : size == 1 ? SameSpacedBytes(left, right, count, kBytes<1>)
                     : SameSpacedBytes(left, right, count, size);
}

bool SameRows(const Row& left, const Row& right, npy_intp count, bool same_dtype) {
  if (!same_dtype) return SameNumbers(left, right, count);
  for (npy_intp first = 0; first < count; first += kByteRun) {
    const npy_intp length = std::min(kByteRun, count - first);
    if (SameBytes(left.From(first), right.From(first), length)) continue;
    // NaN and True have many spellings, and a long double has padding.
    const bool bytes_decide = !IsNumber(left.dtype) || PyDataType_ISINTEGER(left.dtype);
    if (bytes_decide || !SameNumbers(left.From(first), right.From(first), length)) return false;
  }
  return true;
}

// One axis of two arrays, or several that both lay out as one.
struct Loop {
  npy_intp count;
  npy_intp left_stride;
  npy_intp right_stride;
};

bool SameStridedElements(const ArrayView& left, const ArrayView& right, bool same_dtype) {
  std::array<Loop, NPY_MAXDIMS> loops;
  size_t count = 0;
  for (size_t axis = 0; axis < left.shape.size(); ++axis) {
    if (left.shape[axis] == 1) continue;
    loops[count++] = {left.shape[axis], left.strides[axis], right.strides[axis]};
  }
  if (count == 0) loops[count++] = {1, 0, 0};
  std::ranges::sort(std::span(loops).first(count), {}, &Loop::left_stride);
  Loop& inner = loops[0];
  size_t first_outer = 1;
  while (first_outer < count && loops[first_outer].left_stride == inner.left_stride * inner.count &&
         loops[first_outer].right_stride == inner.right_stride * inner.count) {
    inner.count *= loops[first_outer++].count;
  }

  std::array<npy_intp, NPY_MAXDIMS> positions;
  std::fill_n(positions.begin(), count, 0);
  Row left_row{left.dtype, left.data, inner.left_stride};
  Row right_row{right.dtype, right.data, inner.right_stride};
  while (SameRows(left_row, right_row, inner.count, same_dtype)) {
    for (size_t level = first_outer;; ++level) {
      if (level == count) return true;
      const Loop& loop = loops[level];
      const npy_intp step = positions[level] + 1 < loop.count ? 1 : -positions[level];
      positions[level] += step;
      left_row.data += step * loop.left_stride;
      right_row.data += step * loop.right_stride;
      if (step == 1) break;
    }
  }
  return false;
}

// Of the element at this place in row-major order.
npy_intp OffsetOf(const ArrayView& array, npy_intp place) {
  if ((array.flags & NPY_ARRAY_C_CONTIGUOUS) != 0) return place * PyDataType_ELSIZE(array.dtype);
  npy_intp offset = 0;
  for (size_t axis = array.shape.size(); axis-- > 0; place /= array.shape[axis]) {
    offset += place % array.shape[axis] * array.strides[axis];
  }
  return offset;
}

}  // namespace

bool SameElements(const ArrayView& expected, const ArrayView& actual, bool same_dtype) {
  const npy_intp size = expected.size();
  if (size == 0) return true;
  if ((expected.flags & actual.flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)) == 0) {
    return SameStridedElements(expected, actual, same_dtype);
  }
  return SameRows({expected.dtype, expected.data, PyDataType_ELSIZE(expected.dtype)},
                  {actual.dtype, actual.data, PyDataType_ELSIZE(actual.dtype)}, size, same_dtype);
}

uint64_t SampleHash(const ArrayView& array) {
  uint64_t hash = array.shape.size();
  for (const npy_intp dim : array.shape) hash = Mix(hash, static_cast<uint64_t>(dim));
  const npy_intp size = array.size();
  const npy_intp step = (size + kHashSamples - 1) / kHashSamples;
  const Reals reals = Row{array.dtype, array.data, 1}.RealParts();
  return reals.WithType([&]<typename T>(T) {
    for (npy_intp place = 0; place < size; place += step) {
      const auto sample = static_cast<double>(reals.Load<T>(OffsetOf(array, place)));
      hash = Mix(hash, std::isnan(sample) ? 1 : std::rotl(std::bit_cast<uint64_t>(sample), 32));
    }
    return hash;
  });
}

}  // namespace sotguard
