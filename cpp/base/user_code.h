// What follows from calling code that we know nothing about.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <cstdint>
#include <exception>

namespace sotguard {

// Advances whenever user code has run. A value read at an earlier epoch may be out of date.
inline uint64_t user_code_epoch = 1;

inline void NoteUserCode() { ++user_code_epoch; }

// At exit, CPython ends a daemon thread that asks for the GIL with pthread_exit. Unwinding further
// would release references without the GIL, so the thread stops here.
template <typename Call>
[[gnu::always_inline]] inline auto CallOut(Call call) {
  try {
    return call();
  } catch (...) {
    if (std::current_exception()) throw;
    while (true) pause();
  }
}

// Clears the pending error if it only means a miss. False if it must propagate.
inline bool ClearErrorAsMiss() {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
    return false;
  }
  PyErr_Clear();
  return true;
}

}  // namespace sotguard
