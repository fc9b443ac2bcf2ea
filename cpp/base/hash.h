// Hash mixing for interning and for switching between entries.
#pragma once

#include <cstdint>

namespace sotguard {

inline uint64_t Mix(uint64_t hash, uint64_t word) {
  const uint64_t product = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  // The constant keeps zero from mixing to a small number, which the next word could cancel.
  return (product ^ (product >> 32)) + 0x6A09E667F3BCC909ULL;
}

inline uint64_t Mix(uint64_t hash, const void* address) {
  return Mix(hash, uint64_t{reinterpret_cast<uintptr_t>(address)});
}

}  // namespace sotguard
