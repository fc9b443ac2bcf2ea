// Compares the elements of arrays where they lie, whatever their strides. Only reads memory.
#pragma once

#include <cstdint>

#include "match/numpy_api.h"

namespace sotguard {

// The arrays have one shape, and either equal dtypes or number dtypes, as `same_dtype` says.
// Numbers are equal if they are the very same number, or both NaN. Other elements go by bytes.
bool SameElements(const ArrayView& expected, const ArrayView& actual, bool same_dtype);

// Of an array of numbers: its shape and a few elements. The same wherever SameElements holds.
uint64_t SampleHash(const ArrayView& array);

}  // namespace sotguard
