// Python's operators: on objects, and on machine numbers where that gives the very same answer.
#pragma once

#include <string_view>

#include "replay/witness.h"

namespace sotguard {

struct Operator {
  enum Result : uint8_t {
    kLikeOperands,
    // The same, and a bool for two bools.
    kBitwise,
    kAlwaysFloat,
    kComparison,
    kIdentity,
    kMembership,
    kTruth,
    kNegatedTruth,
  };

  std::string_view symbol;
  Result result;
  // A new reference, or null with an error set. A unary operator ignores the second operand.
  PyObject* (*on_objects)(PyObject*, PyObject*);
  // These give up on overflow and on anything that Python raises for. Either may be null.
  Computation on_integers;
  Computation on_floats;
};

// Null for an unknown symbol.
const Operator* FindBinaryOperator(std::string_view symbol);
const Operator* FindUnaryOperator(std::string_view symbol);
// `is`, `is not`, `in` or `not in`.
const Operator* FindRelation(std::string_view symbol);

// Gives up where a float cannot hold the integer exactly.
bool IntegerToFloat(uintptr_t integer, uintptr_t unused, uintptr_t* result);

}  // namespace sotguard
