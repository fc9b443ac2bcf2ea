// Comparing and hashing the built-in values whose own methods run no user code.
#pragma once

#include <optional>

#include "replay/witness.h"

namespace sotguard {

// Called once, before any comparison.
void InitScalars();

// Whether `value` has the type and contents of `expected`: an exact int, str or bytes that
// outlives the trace.
bool IsSameScalar(const void* expected, PyObject* value);
bool NoteSameScalar(Witness witness, Cell value, PyObject* expected);
inline bool ProveSameScalar(Witness witness, Cell value, PyObject* expected) {
  return witness.recording() ? NoteSameScalar(witness, value, expected)
                             : IsSameScalar(expected, value.object());
}

// Whether hashing `value` and comparing it with another such value stays inside CPython.
bool IsPlainKey(PyObject* value);
// `first == second` for two of those, or nothing if it raises.
std::optional<bool> ComparePlainKeys(PyObject* first, PyObject* second);

// Whether `value` is a plain key equal to the plain key `expected`, which outlives the trace.
bool ProveEqualKey(Witness witness, Cell value, PyObject* expected);

// Whether one constant can stand for the other: they are one object, or immutable built-in values
// that nothing but `is` tells apart.
bool SameConstant(PyObject* first, PyObject* second);
uint64_t HashConstant(PyObject* constant);

inline Py_hash_t HashOfString(PyObject* string) {
  const Py_hash_t cached = reinterpret_cast<PyASCIIObject*>(string)->hash;
  return cached != -1 ? cached : PyUnicode_Type.tp_hash(string);
}

// An exact int that fits.
inline std::optional<int64_t> SmallInteger(PyObject* value) {
  if (!PyLong_CheckExact(value)) return std::nullopt;
  auto* integer = reinterpret_cast<PyLongObject*>(value);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(integer)) return PyUnstable_Long_CompactValue(integer);
#else
  const Py_ssize_t size = Py_SIZE(value);
  if (size >= -1 && size <= 1) return size * int64_t{integer->ob_digit[0]};
#endif
  int overflow = 0;
  const int64_t wide = PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow == 0 ? std::optional(wide) : std::nullopt;
}

}  // namespace sotguard
