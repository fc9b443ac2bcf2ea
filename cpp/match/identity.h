// The predicates on which object a value is. Each factory throws for a bad argument.
#pragma once

#include <memory>

#include "match/predicate.h"

namespace sotguard {

std::unique_ptr<Predicate> MatchIdentity(py::handle object);
std::unique_ptr<Predicate> MatchReferent(py::handle function);
std::unique_ptr<Predicate> MatchLayer(py::handle layer);

// These two take any number of values.
std::unique_ptr<Predicate> MatchAliases();
std::unique_ptr<Predicate> MatchDistinct();

}  // namespace sotguard
