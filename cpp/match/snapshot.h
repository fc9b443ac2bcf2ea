// A value taken apart into the parts that "the same value" compares, fixed at that moment.
#pragma once

#include <memory>
#include <vector>

#include "match/predicate.h"

namespace sotguard {

struct Part {
  enum Kind : uint8_t {
    // Leaves, compared with `object`.
    kIdentity,
    kScalar,
    // The bytes after the object's header, as many as SizeOfBits says.
    kBits,
    kByteArray,
    kEqual,
    kEqualToCopy,
    kArray,
    // The children are the items; for a dict, keys and values by turns.
    kSequence,
    kDict,
    // The children are the members, ordered by `member_hash`.
    kSet,
    // `object` is a tuple of names, and the children are the values of those attributes.
    kAttributes,
    // The same for every entry of the instance's __dict__, in any order.
    kFields,
    // Every child describes the same value.
    kAll,
  };

  Kind kind = kIdentity;
  // A tuple or frozenset that cannot change at any depth. `object` is the original.
  bool frozen = false;
  py::object type;
  py::object object;
  std::vector<uint32_t> children;
  // Of a set of leaves that all have different hashes in Python: each of those, and its child.
  std::vector<std::pair<Py_hash_t, uint32_t>> by_stored_hash;
  std::unique_ptr<Predicate> array;
  uint64_t member_hash = 0;

  PyTypeObject* exact_type() const { return reinterpret_cast<PyTypeObject*>(type.ptr()); }
};

class Snapshot {
 public:
  // What to do about a value that cannot be copied or compared.
  enum class Opaque : uint8_t { kRefuse, kByIdentity };

  explicit Snapshot(py::handle value, Opaque opaque = Opaque::kRefuse);

  const Part& root() const { return parts_.back(); }
  const Part& at(uint32_t index) const { return parts_[index]; }
  const Part& child(const Part& parent, size_t position) const {
    return at(parent.children[position]);
  }

  uint64_t Hash() const;
  bool operator==(const Snapshot& other) const;
  void Traverse(Visitor& visit) const;

  // A plain value that looks like the original.
  py::object Rebuild() const;

 private:
  // Children come before their parents, and a part that the value shares is stored once.
  std::vector<Part> parts_;
};

}  // namespace sotguard
