// The boundary between C++ exceptions and functions that CPython calls directly.
#pragma once

#include <pybind11/pybind11.h>

#include "base/ref.h"

namespace sotguard {

// Runs `body`, which gives a py::object. Returns a new reference, or null with an error set.
template <typename Body>
PyObject* ReturnToPython(Body body) {
  try {
    return body().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

}  // namespace sotguard
