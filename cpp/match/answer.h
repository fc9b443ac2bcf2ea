// Lets a predicate's slow path use pybind11, which throws, behind Predicate's error convention.
#pragma once

#include "base/errors.h"

namespace sotguard {

// 1 or 0 as `question` answers, or -1 with a Python error set if it throws.
template <typename Question>
int AnswerOf(const Question& question) {
  return WithErrorsAs(-1, [&] { return question() ? 1 : 0; });
}

inline bool TruthOrThrow(int answer) {
  if (answer < 0) throw py::error_already_set();
  return answer != 0;
}

}  // namespace sotguard
