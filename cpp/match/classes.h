// The predicates on a value's class. Each factory throws for a bad argument.
#pragma once

#include <memory>

#include "match/predicate.h"

namespace sotguard {

// `isinstance(value, candidate)`, for a pinned class. The noted words prove a miss too.
Verdict ProveInstance(Witness witness, Cell value, PyObject* candidate);

std::unique_ptr<Predicate> MatchType(py::handle type);
std::unique_ptr<Predicate> MatchInstance(py::handle class_info);

// The value is this class, with the same bases and the same attributes in each.
std::unique_ptr<Predicate> MatchClass(py::handle type);

// What a MatchClass predicate saw: (class, attributes by name) for each mutable class.
py::list NamespacesOf(const Predicate& class_predicate);

}  // namespace sotguard
