// Telling the frameworks' tensors apart, without importing any framework.
#pragma once

#include <cstdint>

#include "base/ref.h"

namespace sotguard {

enum class Framework : uint8_t { kOther, kNumPy, kTorch, kPaddle, kJax };

// Throws KeyError unless it is already imported.
py::object LoadedModule(const char* name);

// The class of that name in a module that is already imported, or null.
py::object LoadedClass(const char* module, const char* name);

// By the value's type, subclasses included.
Framework FrameworkOf(py::handle value);

bool HasClass(py::handle value, py::handle type_or_null);

}  // namespace sotguard
