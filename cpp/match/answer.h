// Lets a predicate's slow path use pybind11, which throws, behind Predicate's error convention.
#pragma once

#include <pybind11/pybind11.h>

#include <new>

#include "base/ref.h"

namespace sotguard {

// 1 or 0 as `question` answers, or -1 with a Python error set if it throws.
template <typename Question>
int AnswerOf(const Question& question) {
  try {
    return question() ? 1 : 0;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return -1;
}

inline bool TruthOrThrow(int answer) {
  if (answer < 0) throw py::error_already_set();
  return answer != 0;
}

}  // namespace sotguard
