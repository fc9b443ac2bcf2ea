// The built-in functions whose answer a trace can work out without calling them.
#pragma once

#include <Python.h>

#include <cstdint>

namespace sotguard {

enum class Builtin : uint8_t {
  kOther,
  kType,
  kLen,
  kId,
  kCallable,
  kStr,
  kList,
  kTuple,
  kHasAttribute,
  kAttributeOrDefault,
  kIsInstance,
};

// kOther also where the count of arguments is not the usual one.
Builtin ClassifyCall(PyObject* function, size_t argument_count);

}  // namespace sotguard
