#include "cpython/scalars.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "base/hash.h"
#include "base/ref.h"

namespace sotguard {
namespace {

constexpr ptrdiff_t kIntegerSizeOffset = sizeof(PyObject);
constexpr ptrdiff_t kDigitsOffset = kIntegerSizeOffset + sizeof(Py_ssize_t);

// Under `python -b`, and a warning runs Python code.
bool comparing_bytes_warns = true;

// The sign and digit count, as one word.
uintptr_t IntegerHeader(Cell value) {
  const uintptr_t word = WordAt(value.word + kIntegerSizeOffset);
#if PY_VERSION_HEX >= 0x030C0000
  return word & ~uintptr_t{4};  // This bit marks the cached small integers.
#else
  return word;
#endif
}

size_t DigitCount(Cell value) {
#if PY_VERSION_HEX >= 0x030C0000
  return IntegerHeader(value) >> 3;
#else
  return std::abs(Py_SIZE(value.object()));
#endif
}

bool ProveSameInteger(Witness witness, Cell value, PyObject* expected) {
  if (witness.ExpectType(value) != &PyLong_Type) return false;
  witness.Expect(value, kIntegerSizeOffset);
  if (IntegerHeader(value) != IntegerHeader(expected)) return false;
  const size_t count = DigitCount(value);
  witness.ExpectBytes(value, kDigitsOffset, count * sizeof(digit));
  const auto* ours = reinterpret_cast<const digit*>(value.as<char>() + kDigitsOffset);
  const auto* theirs = reinterpret_cast<const digit*>(Cell(expected).as<char>() + kDigitsOffset);
  for (size_t i = 0; i < count; ++i) {
    if (ours[i] != theirs[i]) return false;
  }
  return true;
}

bool IsSameString(const void* context, PyObject* value) {
  PyObject* expected = Cell(context).object();
  if (value == expected) return true;
  if (!PyUnicode_CheckExact(value)) return false;
  if (!PyUnicode_IS_COMPACT(value) || !PyUnicode_IS_COMPACT(expected)) {
    return PyUnicode_Compare(value, expected) == 0;
  }
  const size_t length = PyUnicode_GET_LENGTH(expected);
  const size_t kind = PyUnicode_KIND(expected);
  return size_t(PyUnicode_GET_LENGTH(value)) == length && size_t(PyUnicode_KIND(value)) == kind &&
         std::memcmp(PyUnicode_DATA(value), PyUnicode_DATA(expected), length * kind) == 0;
}

bool IsSameBytes(const void* context, PyObject* value) {
  PyObject* expected = Cell(context).object();
  return PyBytes_CheckExact(value) && Py_SIZE(value) == Py_SIZE(expected) &&
         std::memcmp(PyBytes_AS_STRING(value), PyBytes_AS_STRING(expected), Py_SIZE(value)) == 0;
}

// The two neighbouring bits of a string's state that make it compact ASCII.
uint64_t LayoutBits() {
  PyASCIIObject string{};
  string.state.compact = string.state.ascii = 1;
  return WordAt(Cell(&string.state).word);
}

// A few words replay faster than a call, which would also cut a run of pinned ones in two.
bool NoteShortString(Witness witness, Cell string) {
  PyObject* object = string.object();
  if (!PyUnicode_IS_COMPACT_ASCII(object)) return false;
  const size_t length = PyUnicode_GET_LENGTH(object);
  if (length > 2 * kWord) return false;
  witness.ExpectType(string);
  witness.Expect(string, offsetof(PyASCIIObject, length));
  constexpr ptrdiff_t kState = offsetof(PyASCIIObject, state);
  if (string.pinned()) {
    witness.Expect(string, kState);
  } else {
    // Equal strings differ in the other bits, which say whether they are interned.
    static const uint64_t layout = LayoutBits();
    witness.ExpectBits(string, kState, std::countr_zero(layout), std::popcount(layout));
  }
  witness.ExpectBytes(string, sizeof(PyASCIIObject), length);
  return true;
}

bool IsPlainKeyWithin(PyObject* value, int& budget) {
  if (--budget < 0) return false;
  if (!PyTuple_CheckExact(value)) {
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
           (PyBytes_CheckExact(value) && !comparing_bytes_warns) || PyBool_Check(value) ||
           value == Py_None || PyType_CheckExact(value) || PyFunction_Check(value);
  }
  for (Py_ssize_t i = 0; i < Py_SIZE(value); ++i) {
    if (!IsPlainKeyWithin(PyTuple_GET_ITEM(value, i), budget)) return false;
  }
  return true;
}

bool IsEqualKey(const void* expected, PyObject* value) {
  PyObject* key = Cell(expected).object();
  return value == key || (IsPlainKey(value) && ComparePlainKeys(value, key) == true);
}

}  // namespace

void InitScalars() {
  comparing_bytes_warns = py::bool_(Import("sys").attr("flags").attr("bytes_warning"));
}

std::optional<bool> ComparePlainKeys(PyObject* first, PyObject* second) {
  const py::object answer = Steal(PyObject_RichCompare(first, second, Py_EQ));
  if (answer) return answer.ptr() == Py_True;
  PyErr_Clear();  // Tuples at the recursion limit.
  return std::nullopt;
}

[[gnu::flatten]] bool IsSameScalar(const void* expected, PyObject* value) {
  if (PyUnicode_CheckExact(Cell(expected).object())) return IsSameString(expected, value);
  if (PyBytes_CheckExact(Cell(expected).object())) return IsSameBytes(expected, value);
  return value == expected || ProveSameInteger(Witness(), value, Cell(expected).object());
}

bool NoteSameScalar(Witness witness, Cell value, PyObject* expected) {
  if (value.pinned() && value.object() == expected) return true;
  if (PyLong_CheckExact(expected)) return ProveSameInteger(witness, value, expected);
  if (!IsSameScalar(expected, value.object())) return false;
  const bool is_string = PyUnicode_CheckExact(expected);
  if (!is_string || !NoteShortString(witness, value)) {
    witness.ExpectCall(is_string ? IsSameString : IsSameBytes, expected, value);
  }
  return true;
}

bool SameConstant(PyObject* first, PyObject* second) {
  if (first == second) return true;
  if (!Py_IS_TYPE(first, Py_TYPE(second)) || !IsPlainKey(first)) return false;
  if (PyFloat_CheckExact(first)) {
    // A NaN is a different key from any other NaN.
    const double number = PyFloat_AS_DOUBLE(first);
    const double other = PyFloat_AS_DOUBLE(second);
    return number == other && std::signbit(number) == std::signbit(other);
  }
  if (PyTuple_CheckExact(first)) {
    PyObject** ours = PySequence_Fast_ITEMS(first);
    PyObject** theirs = PySequence_Fast_ITEMS(second);
    return std::equal(ours, ours + Py_SIZE(first), theirs, theirs + Py_SIZE(second), SameConstant);
  }
  return (PyLong_CheckExact(first) || PyUnicode_CheckExact(first) || PyBytes_CheckExact(first)) &&
         ProveSameScalar(Witness(), first, second);
}

uint64_t HashConstant(PyObject* constant) {
  return IsPlainKey(constant) ? Mix(0, uint64_t(PyObject_Hash(constant))) : Mix(0, constant);
}

bool IsPlainKey(PyObject* value) {
  int budget = 32;
  return IsPlainKeyWithin(value, budget);
}

bool ProveEqualKey(Witness witness, Cell value, PyObject* expected) {
  if (value.pinned() && value.object() == expected) return true;
  if (Py_IS_TYPE(value.object(), Py_TYPE(expected)) &&
      (PyUnicode_CheckExact(expected) || PyLong_CheckExact(expected))) {
    return ProveSameScalar(witness, value, expected);
  }
  witness.ExpectCall(IsEqualKey, expected, value);
  return IsEqualKey(expected, value.object());
}

}  // namespace sotguard
