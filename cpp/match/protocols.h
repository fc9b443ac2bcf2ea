// The predicates that ask one of Python's protocols: len, in, hasattr, truth, call.
#pragma once

#include <memory>

#include "match/predicate.h"

namespace sotguard {

std::unique_ptr<Predicate> MatchLength(py::handle length);
std::unique_ptr<Predicate> MatchMembership(py::handle key, bool present);
std::unique_ptr<Predicate> MatchLackingAttribute(py::handle name);
std::unique_ptr<Predicate> MatchTruthy();
std::unique_ptr<Predicate> MatchCallResult(py::handle function);

// Takes no value.
std::unique_ptr<Predicate> MatchAlways(bool answer);

// Whether the value is true, if no user code is needed to say.
std::optional<bool> ReadTruth(Witness witness, Cell value);
// Of any value. -1, with an error set, on failure.
int TestTruth(PyObject* value);

}  // namespace sotguard
