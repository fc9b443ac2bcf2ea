// The boundary between C++ exceptions and functions that CPython calls directly.
#pragma once

#include <pybind11/pybind11.h>

#include "base/ref.h"
#include "base/user_code.h"

namespace sotguard {

// Runs `body`. If it throws, sets the Python error and gives `failure`.
template <typename Result, typename Body>
[[gnu::always_inline]] inline Result WithErrorsAs(Result failure, Body body) {
  try {
    return CallOut(body);
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return failure;
}

// Runs `body`, which gives a py::object. Returns a new reference, or null with an error set.
template <typename Body>
PyObject* ReturnToPython(Body body) {
  return WithErrorsAs<PyObject*>(nullptr, [&] { return body().release().ptr(); });
}

}  // namespace sotguard
