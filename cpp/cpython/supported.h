// Refuses interpreters whose memory layout sotguard does not know.
#pragma once

#include <Python.h>

#include <bit>

#if defined(PYPY_VERSION) || defined(GRAALVM_PYTHON)
#error "sotguard reads CPython's own data structures: PyPy and GraalPy are not supported"
#elif defined(Py_GIL_DISABLED)
#error "sotguard needs the GIL: free-threaded CPython is not supported"
#elif PY_VERSION_HEX < 0x030B0000
#error "this CPython is too old: sotguard supports 3.11 to 3.15"
#elif PY_VERSION_HEX >= 0x03100000
#error "this CPython is too new: sotguard supports 3.11 to 3.15"
#endif

static_assert(sizeof(void*) == 8 && std::endian::native == std::endian::little,
              "sotguard supports only 64-bit little-endian machines");

namespace sotguard {

// False, with an ImportError set, in a subinterpreter.
bool CheckInterpreter();

}  // namespace sotguard
