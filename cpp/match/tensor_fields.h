// A tensor's metadata as its own getters report it. Everything here may run user code, and throws.
#pragma once

#include <span>

#include "match/frameworks.h"

namespace sotguard {

struct TensorField {
  // As in TensorMatchGuard's `expected`.
  const char* key;
  py::object (*get)(py::handle tensor);
  // Another field already decides it, so it is there only for people.
  bool implied = false;

  // None if the getter raises, as some do for sparse, nested and unallocated tensors.
  py::object Read(py::handle tensor) const;
};

struct TensorFields {
  TensorField dtype;
  // These two give tuples.
  TensorField shape;
  TensorField strides;
  std::span<const TensorField> others;
};

const TensorFields& FieldsOf(Framework framework);

}  // namespace sotguard
