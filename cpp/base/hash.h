// Hash mixing for interning and for switching between entries.
#pragma once

#include <cstdint>

namespace sotguard {

inline uint64_t Mix(uint64_t hash, uint64_t word) {
  const uint64_t product = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return (product ^ (product >> 32)) + 1;
}

inline uint64_t Mix(uint64_t hash, const void* address) {
  return Mix(hash, uint64_t{reinterpret_cast<uintptr_t>(address)});
}

}  // namespace sotguard
