#include "match/value.h"

#include <bit>
#include <cmath>

#include "base/arguments.h"
#include "base/hash.h"
#include "cpython/attributes.h"
#include "cpython/scalars.h"
#include "cpython/types.h"
#include "match/compare.h"
#include "match/parts.h"

namespace sotguard {
namespace {

class SnapshotPredicate : public Predicate {
 public:
  explicit SnapshotPredicate(py::handle value, Snapshot::Opaque opaque = Snapshot::Opaque::kRefuse)
      : snapshot_(value, opaque), root_(snapshot_.root()), hash_(snapshot_.Hash()) {}

  uint64_t Hash() const override { return hash_; }
  bool Equals(const Predicate& other) const override {
    return snapshot_ == static_cast<const SnapshotPredicate&>(other).snapshot_;
  }
  py::object Expected() const override { return snapshot_.Rebuild(); }
  void Traverse(Visitor& visit) const override { snapshot_.Traverse(visit); }

 protected:
  Snapshot snapshot_;
  const Part& root_;

 private:
  uint64_t hash_;
};

class SameValue final : public SnapshotPredicate {
 public:
  explicit SameValue(py::handle value)
      : SnapshotPredicate(value), contents_(HashShallowly(value.ptr())) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (root_.kind == Part::kScalar)
      return HitIf(ProveSameScalar(witness, value, root_.object.ptr()));
    return ProveSame(witness, snapshot_, root_, value);
  }
  int Ask(PyObject* value) const override { return AskSame(snapshot_, root_, value); }

  std::optional<SwitchKey> Key() const override {
    if (root_.array) return root_.array->Key();
    if (contents_.complete) return SwitchKey{{Family::kContents}, contents_.hash};
    if (root_.kind == Part::kIdentity)
      return SwitchKey{{Family::kAddress}, Mix(0, root_.object.ptr())};
    return std::nullopt;
  }
  std::optional<uint64_t> HashValue(PyObject* value) const override {
    if (root_.array) return root_.array->HashValue(value);
    return contents_.complete ? HashShallowly(value).hash : Mix(0, value);
  }

 private:
  ShallowHash contents_;
};

class SameAttribute final : public SnapshotPredicate {
 public:
  SameAttribute(py::handle object, py::object name)
      : SnapshotPredicate(py::getattr(object, name)), name_(std::move(name)) {}

  Verdict Prove(Witness witness, Cell object) const override {
    const Read read = ReadAttribute(witness, object, name_.ptr());
    if (read.kind == Read::kAbsent) return Verdict::kMiss;
    if (read.kind != Read::kValue) return Verdict::kAskNow;
    return ProveSame(witness, snapshot_, root_, read.value);
  }
  int Ask(PyObject* object) const override {
    const py::object value = Steal(PyObject_GetAttr(object, name_.ptr()));
    return value ? AskSame(snapshot_, root_, value.ptr()) : -1;
  }
  uint64_t Hash() const override { return Mix(SnapshotPredicate::Hash(), name_.ptr()); }
  bool Equals(const Predicate& other) const override {
    return name_.is(static_cast<const SameAttribute&>(other).name_) &&
           SnapshotPredicate::Equals(other);
  }
  py::object Expected() const override { return py::make_tuple(name_, snapshot_.Rebuild()); }

 private:
  py::object name_;
};

// Compares what iterating over something gives with a tuple's snapshot.
class SameIteration : public SnapshotPredicate {
 public:
  explicit SameIteration(const py::tuple& items)
      : SnapshotPredicate(items, Snapshot::Opaque::kByIdentity) {}

 protected:
  int AskItems(PyObject* sized) const {
    const Py_ssize_t size = PyObject_Size(sized);
    if (size != Py_ssize_t(root_.children.size())) return size < 0 ? -1 : 0;
    const py::object items = Steal(PySequence_Tuple(sized));
    return items ? AskSame(snapshot_, root_, items.ptr()) : -1;
  }
};

class SameKeys final : public SameIteration {
 public:
  using SameIteration::SameIteration;

  Verdict Prove(Witness witness, Cell mapping) const override {
    return ProveSameMapping(witness, snapshot_, root_, mapping, 1);
  }
  int Ask(PyObject* mapping) const override {
    static PyObject* const keys = StaticName("keys");
    return _PyType_Lookup(Py_TYPE(mapping), keys) != nullptr ? AskItems(mapping) : 0;
  }

  std::optional<SwitchKey> Key() const override {
    if (!root_.frozen) return std::nullopt;
    uint64_t hash = 0;
    for (const py::handle key : root_.object) hash = Mix(hash, HashShallowly(key.ptr()).hash);
    return SwitchKey{{Family::kKeys}, hash};
  }
  std::optional<uint64_t> HashValue(PyObject* mapping) const override {
    if (!PyDict_CheckExact(mapping)) return std::nullopt;
    uint64_t hash = 0;
    PyObject* key = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(mapping, &position, &key, nullptr);) {
      hash = Mix(hash, HashShallowly(key).hash);
    }
    return hash;
  }
};

class SameFields final : public SameIteration {
 public:
  using SameIteration::SameIteration;

  Verdict Prove(Witness witness, Cell object) const override {
    PyTypeObject* type = witness.ExpectType(object);
    if (!ExpectUnchanged(witness, type) || PyType_Check(object.object())) return Verdict::kAskNow;
    return ProveSameItems(witness, snapshot_, root_, Table::OfInstance(witness, object, type), 1);
  }
  int Ask(PyObject* object) const override {
    const py::object fields = Steal(InstanceDict(object));
    return fields ? AskItems(fields.ptr()) : -1;
  }
};

class CloseFloat final : public Predicate {
 public:
  CloseFloat(double value, double epsilon) : value_(value), epsilon_(epsilon) {}

  Verdict Prove(Witness witness, Cell value) const override {
    witness.ExpectCall(IsClose, this, value);
    return HitIf(IsClose(this, value.object()));
  }
  uint64_t Hash() const override { return Mix(Bits(value_), Bits(epsilon_)); }
  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const CloseFloat&>(other);
    return Bits(value_) == Bits(that.value_) && epsilon_ == that.epsilon_;
  }
  py::object Expected() const override { return py::make_tuple(value_, epsilon_); }

 private:
  static uint64_t Bits(double number) { return std::bit_cast<uint64_t>(number); }

  static bool IsClose(const void* context, PyObject* value) {
    const auto& self = *static_cast<const CloseFloat*>(context);
    if (!PyFloat_CheckExact(value)) return false;
    const double actual = PyFloat_AS_DOUBLE(value);
    return std::fabs(actual - self.value_) < self.epsilon_ || Bits(actual) == Bits(self.value_);
  }

  double value_;
  double epsilon_;
};

double NumberArgument(const char* argument, py::handle given) {
  const double number = PyFloat_AsDouble(given.ptr());
  if (PyErr_Occurred() == nullptr) return number;
  if (!ClearErrorAsMiss()) throw py::error_already_set();
  RejectType(argument, "a number that fits a float", given);
}

}  // namespace

std::unique_ptr<Predicate> MatchValue(py::handle value) {
  return std::make_unique<SameValue>(value);
}

std::unique_ptr<Predicate> MatchRange(py::handle range) {
  if (!PyRange_Check(range.ptr())) RejectType("range_obj", "a range", range);
  return MatchValue(range);
}

std::unique_ptr<Predicate> MatchAttribute(py::handle object, py::handle name) {
  return std::make_unique<SameAttribute>(object, NameArgument("attr_name", name));
}

std::unique_ptr<Predicate> MatchKeys(py::handle keys) {
  return std::make_unique<SameKeys>(TupleArgument("keys", keys));
}

std::unique_ptr<Predicate> MatchFields(py::handle names) {
  if (PyUnicode_Check(names.ptr())) RejectType("names", "an iterable of names", names);
  const py::tuple tuple = TupleArgument("names", names);
  for (const py::handle name : tuple) {
    if (!PyUnicode_Check(name.ptr())) RejectType("each of names", "a str", name);
  }
  return std::make_unique<SameFields>(tuple);
}

std::unique_ptr<Predicate> MatchCloseFloat(py::handle value, py::handle epsilon) {
  const double number = NumberArgument("value", value);
  const double tolerance = NumberArgument("epsilon", epsilon);
  if (!(tolerance >= 0)) throw py::value_error("epsilon must not be negative or NaN");
  return std::make_unique<CloseFloat>(number, tolerance);
}

}  // namespace sotguard
