#include "cpython/getters.h"

#include <opcode.h>

#include <array>
#include <optional>

#include "base/ref.h"
#include "cpython/attributes.h"

namespace sotguard {
namespace {

// A getter may read a property, even its own.
constexpr int kMostNested = 4;

#if PY_VERSION_HEX >= 0x030E0000
constexpr uint8_t kLoadArgument = LOAD_FAST_BORROW;
#else
constexpr uint8_t kLoadArgument = LOAD_FAST;
#endif
// From 3.12 on, the low bit of LOAD_ATTR's argument asks for a method.
constexpr int kNameShift = PY_VERSION_HEX >= 0x030C0000 ? 1 : 0;

// The names, borrowed from the code. Null after the last.
using AttributePath = std::array<PyObject*, 4>;

std::optional<AttributePath> DecodePath(PyCodeObject* code) {
  if (code->co_argcount != 1 || code->co_kwonlyargcount != 0) return std::nullopt;
  // CPython keeps these bytes, and making them cannot start a collection.
  const py::object bytes = Steal(PyCode_GetCode(code));
  if (!bytes) {
    PyErr_Clear();
    return std::nullopt;
  }
  const auto* unit = reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(bytes.ptr()));
  const uint8_t* const end = unit + Py_SIZE(bytes.ptr());
  uint8_t argument = 0;
  const auto take = [&](uint8_t opcode) {
    while (unit < end && (*unit == CACHE || *unit == NOP)) unit += 2;
    if (unit >= end || *unit != opcode) return false;
    argument = unit[1];
    unit += 2;
    return true;
  };
  if (!take(RESUME) || !take(kLoadArgument) || argument != 0) return std::nullopt;
  AttributePath path{};
  for (PyObject*& name : path) {
    if (!take(LOAD_ATTR)) break;
    if (argument % (1 << kNameShift) != 0) return std::nullopt;
    name = PyTuple_GET_ITEM(code->co_names, argument >> kNameShift);
  }
  return take(RETURN_VALUE) ? std::optional(path) : std::nullopt;
}

// Code never changes, so it is enough that no other has taken its address.
bool ExpectAlive(Witness witness, PyObject* code) {
  if (!witness.recording()) return true;
  const auto weak = std::make_shared<py::object>(Steal(PyWeakref_NewRef(code, nullptr)));
  if (!*weak) {
    PyErr_Clear();
    return false;
  }
  witness.Keep(weak);
  witness.Expect(weak->ptr(), offsetof(PyWeakReference, wr_object));
  return true;
}

}  // namespace

Read ReadThroughGetter(Witness witness, Cell getter, Cell object) {
  static int nested = 0;
  if (!getter || witness.ExpectType(getter) != &PyFunction_Type) return Read::kUserCode;
  const Cell code = witness.Expect(getter, offsetof(PyFunctionObject, func_code));
  const std::optional<AttributePath> path = DecodePath(code.as<PyCodeObject>());
  if (!path || nested == kMostNested || !ExpectAlive(witness, code.object())) {
    return Read::kUserCode;
  }
  Read read = object;
  ++nested;
  for (PyObject* name : *path) {
    if (name == nullptr || read.kind != Read::kValue) break;
    read = ReadAttribute(witness, read.value, name);
  }
  --nested;
  return read.kind == Read::kValue ? read : Read::kUserCode;
}

}  // namespace sotguard
