// The shape and elements that an ndarray had, and whether another has the same, in any dtype.
#pragma once

#include <memory>
#include <vector>

#include "match/numpy_dtype.h"
#include "match/predicate.h"

namespace sotguard {

// The arrays that it takes are exact ndarrays.
class ArraySnapshot {
 public:
  // Throws.
  explicit ArraySnapshot(py::handle array);

  // Only reads memory. kAskNow if it takes Accepts to tell.
  Verdict Compare(const ArrayView& actual) const;

  // May run user code, and throws.
  bool Accepts(py::handle array) const;

  // A new array. Throws.
  py::object Rebuild() const;

  const FixedDtype& dtype() const { return dtype_; }

  // Nothing for records and objects.
  std::optional<ArrayView> View() const {
    return copy_ ? std::optional(ViewOfArray(copy_.ptr())) : std::nullopt;
  }

  void Traverse(Visitor& visit) const;

 private:
  bool AcceptsRecords(py::handle array) const;
  bool AcceptsConverted(py::handle array) const;

  std::vector<npy_intp> shape_;
  FixedDtype dtype_;
  // One of these holds the elements. Records go field by field, as their padding may hold anything.
  std::vector<ArraySnapshot> fields_;
  // On a flat list, for elements that are references. The collector cannot see into an array.
  std::unique_ptr<Predicate> items_;
  py::object copy_;
};

}  // namespace sotguard
