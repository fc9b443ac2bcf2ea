// The question that one guard asks. A guard's `check` and the engine call the same predicate.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <typeinfo>
#include <vector>

#include "base/ref.h"
#include "base/user_code.h"
#include "replay/witness.h"

namespace sotguard {

enum class Verdict : uint8_t {
  kMiss,
  kHit,
  // Ask decides, and runs only C code that changes nothing, such as a tensor's own getters. The
  // noted words prove that much, so a replay may put the call off until its other checks are done.
  kAskLater,
  // Ask decides, and may run user code.
  kAskNow,
};

inline Verdict HitIf(bool hit) { return hit ? Verdict::kHit : Verdict::kMiss; }

// Predicates of one family hash values in the same way.
struct Family {
  enum Kind : uint8_t {
    kContents,
    kAddress,
    kType,
    kLength,
    kKeys,
    kShape,
    kNumPyDtype,
    kFrameworkDtype,
    kTensor,
    kArrayElements,
  };

  bool operator==(const Family&) const = default;

  Kind kind = kContents;
  // One bit for each axis that the hash leaves out.
  uint64_t dynamic_axes = 0;
};

// Lets the engine choose among many predicates on one value with a hash table.
struct SwitchKey {
  Family family;
  // What HashValue gives for every value that this predicate accepts.
  uint64_t hash;
};

// Immutable. Methods that return int give 1 for a hit, 0 for a miss, or -1 with a Python error
// set, and do not throw. Constructors throw for bad arguments.
class Predicate {
 public:
  Predicate() = default;
  Predicate(const Predicate&) = delete;
  Predicate& operator=(const Predicate&) = delete;
  virtual ~Predicate() = default;

  int Test(PyObject* value) const {
    const Verdict verdict = Prove(Witness(), value);
    if (verdict <= Verdict::kHit) return static_cast<int>(verdict);
    const int answer = CallOut([&] { return Ask(value); });
    if (verdict == Verdict::kAskNow) NoteUserCode();
    return answer;
  }

  // Decides by reading memory, under the rules in replay/witness.h. Words noted on the way to
  // kMiss or kAskNow are discarded, so those need no proof.
  virtual Verdict Prove(Witness /*witness*/, Cell /*value*/) const { return Verdict::kAskNow; }

  // Decides what Prove could not. The caller owns `value`. Safe for any value, since it may have
  // changed after Prove.
  virtual int Ask(PyObject* /*value*/) const { return 0; }

  // For predicates on other than one value.
  virtual int TestAll(std::span<PyObject* const> values) const { return Test(values[0]); }
  virtual Verdict ProveAll(Witness witness, std::span<const Cell> values) const {
    return Prove(witness, values[0]);
  }

  // Equal predicates are one test in a program. Neither method runs user code, and `other` has
  // the same dynamic type.
  virtual uint64_t Hash() const = 0;
  virtual bool Equals(const Predicate& other) const = 0;

  virtual std::optional<SwitchKey> Key() const { return std::nullopt; }

  // The hash of `value` in this predicate's family, or nothing if each member must be tried. The
  // caller owns `value`. Runs no user code and leaves no error set.
  virtual std::optional<uint64_t> HashValue(PyObject* /*value*/) const { return std::nullopt; }

  // What it accepts, for people. Changing the result does not change the predicate. May throw.
  virtual py::object Expected() const = 0;

  // Visits every reference that it owns.
  virtual void Traverse(Visitor& /*visit*/) const {}

  // Appends the weak references whose death makes it miss for good.
  virtual void ListWeakRefs(std::vector<py::handle>& /*refs*/) const {}
};

inline bool SamePredicate(const Predicate& a, const Predicate& b) {
  return &a == &b || (typeid(a) == typeid(b) && a.Equals(b));
}

}  // namespace sotguard
