// The base of predicates that are defined by one object that they hold.
#pragma once

#include "base/hash.h"
#include "match/predicate.h"

namespace sotguard {

class ObjectPredicate : public Predicate {
 public:
  explicit ObjectPredicate(py::handle object) : object_(Own(object.ptr())) {}

  uint64_t Hash() const override { return Mix(0, object_.ptr()); }
  bool Equals(const Predicate& other) const override {
    return object_.is(static_cast<const ObjectPredicate&>(other).object_);
  }
  py::object Expected() const override { return object_; }
  void Traverse(Visitor& visit) const override { visit(object_); }

 protected:
  py::object object_;
};

}  // namespace sotguard
