// The outcome of trying to read a value straight from memory.
#pragma once

#include "replay/witness.h"

namespace sotguard {

struct Read {
  enum Kind : uint8_t {
    kValue,
    // Python would raise AttributeError or a LookupError, and the noted words prove it.
    kAbsent,
    // Python would bind the function `value` to `self`.
    kMethod,
    // Python's own operation must run, but it is C code that changes nothing.
    kQuiet,
    // Python's own operation must run, and may run user code.
    kUserCode,
  };

  Read(Kind kind) : kind(kind) {}                                     // NOLINT
  Read(Cell value) : kind(value ? kValue : kAbsent), value(value) {}  // NOLINT
  Read(Cell function, Cell self) : kind(kMethod), value(function), self(self) {}

  Kind kind;
  Cell value;
  Cell self;
};

}  // namespace sotguard
