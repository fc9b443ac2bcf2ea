// The predicates on what a value contains. Each factory throws for a bad argument.
#pragma once

#include <memory>

#include "match/predicate.h"

namespace sotguard {

// "The same value": the exact type at every level, then the contents.
std::unique_ptr<Predicate> MatchValue(py::handle value);
std::unique_ptr<Predicate> MatchRange(py::handle range);
std::unique_ptr<Predicate> MatchAttribute(py::handle object, py::handle name);
std::unique_ptr<Predicate> MatchKeys(py::handle keys);
std::unique_ptr<Predicate> MatchFields(py::handle names);
std::unique_ptr<Predicate> MatchCloseFloat(py::handle value, py::handle epsilon);

}  // namespace sotguard
