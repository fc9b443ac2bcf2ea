// Under a frame evaluator every Python call takes native stack, which the recursion limit does not
// measure.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace sotguard {

// The last stretch of one thread's stack, kept for the native code between two Python calls.
class StackReserve {
 public:
  // False on a stack that is not the thread's own, such as a fiber's.
  bool Reached() {
    if (!measured_) Measure();
    return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest_ < size_;
  }

 private:
  static constexpr size_t kLargest = size_t{256} * 1024;

  [[gnu::noinline]] void Measure() {
    measured_ = true;
    size_t stack_size = 0;
#ifdef __APPLE__
    stack_size = pthread_get_stacksize_np(pthread_self());
    lowest_ = reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(pthread_self())) - stack_size;
#else
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    void* lowest = nullptr;
    pthread_attr_getstack(&attributes, &lowest, &stack_size);
    pthread_attr_destroy(&attributes);
    lowest_ = reinterpret_cast<uintptr_t>(lowest);
#endif
    size_ = std::min(stack_size / 2, kLargest);
  }

  bool measured_ = false;
  uintptr_t lowest_ = 0;
  size_t size_ = 0;
};

}  // namespace sotguard
