#include "match/identity.h"

#include <algorithm>
#include <bit>

#include "base/arguments.h"
#include "cpython/attributes.h"
#include "cpython/types.h"
#include "match/object_predicate.h"
#include "match/value.h"
#include "replay/trace.h"

namespace sotguard {
namespace {

// One object, held weakly where it allows that.
class Target {
 public:
  explicit Target(py::handle object)
      : address_(object.ptr()),
        weak_(PyType_SUPPORTS_WEAKREFS(Py_TYPE(address_)) != 0),
        held_(weak_ ? StealOrThrow(PyWeakref_NewRef(address_, nullptr)) : Own(address_)) {}

  bool ProveIs(Witness witness, Cell value) const {
    // While the weak reference still points there, no other object can have the address.
    return witness.Pin(value).object() == address_ &&
           (!weak_ ||
            witness.Expect(held_.ptr(), offsetof(PyWeakReference, wr_object)).object() == address_);
  }

  uint64_t Hash() const { return Mix(0, address_); }
  bool operator==(const Target& other) const {
    return held_.is(other.held_) && weak_ == other.weak_;
  }
  py::object Get() const {
    PyObject* object = weak_ ? Referent(held_.ptr()) : address_;
    return Own(object != nullptr ? object : Py_None);
  }
  void Traverse(Visitor& visit) const { visit(held_); }
  void ListWeakRefs(std::vector<py::handle>& refs) const {
    if (weak_) refs.emplace_back(held_);
  }

 private:
  PyObject* address_;
  bool weak_;
  py::object held_;
};

class Identity : public Predicate {
 public:
  explicit Identity(py::handle object) : target_(object) {}

  Verdict Prove(Witness witness, Cell value) const override {
    return HitIf(target_.ProveIs(witness, value));
  }
  uint64_t Hash() const override { return target_.Hash(); }
  bool Equals(const Predicate& other) const override {
    return target_ == static_cast<const Identity&>(other).target_;
  }
  std::optional<SwitchKey> Key() const override {
    return SwitchKey{{Family::kAddress}, target_.Hash()};
  }
  std::optional<uint64_t> HashValue(PyObject* value) const override { return Mix(0, value); }
  py::object Expected() const override { return target_.Get(); }
  void Traverse(Visitor& visit) const override { target_.Traverse(visit); }
  void ListWeakRefs(std::vector<py::handle>& refs) const override { target_.ListWeakRefs(refs); }

 protected:
  Target target_;
};

PyObject* TrainingName() {
  static PyObject* const name = StaticName("training");
  return name;
}

class Layer final : public Identity {
 public:
  Layer(py::handle layer, bool training) : Identity(layer), training_(training) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (!target_.ProveIs(witness, value)) return Verdict::kMiss;
    const Read read = ReadAttribute(witness, value.object(), TrainingName());
    if (read.kind != Read::kValue || !PyBool_Check(read.value.object())) return Verdict::kAskNow;
    return HitIf((witness.Pin(read.value).object() == Py_True) == training_);
  }
  int Ask(PyObject* value) const override {
    const py::object training = Steal(PyObject_GetAttr(value, TrainingName()));
    const int truth = training ? PyObject_IsTrue(training.ptr()) : -1;
    return truth < 0 ? -1 : int((truth != 0) == training_);
  }
  bool Equals(const Predicate& other) const override {
    return Identity::Equals(other) && training_ == static_cast<const Layer&>(other).training_;
  }
  py::object Expected() const override { return py::make_tuple(target_.Get(), training_); }

 private:
  bool training_;
};

// A bound method is made anew on each access, so its parts stand for it. The target is `self`.
class Method final : public Identity {
 public:
  explicit Method(PyObject* method)
      : Identity(PyMethod_GET_SELF(method)), function_(PyMethod_GET_FUNCTION(method)) {}

  Verdict Prove(Witness witness, Cell value) const override {
    return HitIf(
        witness.ExpectType(value) == &PyMethod_Type &&
        function_.ProveIs(witness, witness.Follow(value, offsetof(PyMethodObject, im_func))) &&
        target_.ProveIs(witness, witness.Follow(value, offsetof(PyMethodObject, im_self))));
  }
  bool Equals(const Predicate& other) const override {
    return Identity::Equals(other) && function_ == static_cast<const Method&>(other).function_;
  }
  std::optional<SwitchKey> Key() const override { return std::nullopt; }
  py::object Expected() const override {
    const py::object function = function_.Get();
    const py::object self = target_.Get();
    if (function.is_none() || self.is_none()) return py::none();
    return StealOrThrow(PyMethod_New(function.ptr(), self.ptr()));
  }
  void Traverse(Visitor& visit) const override {
    target_.Traverse(visit);
    function_.Traverse(visit);
  }
  void ListWeakRefs(std::vector<py::handle>& refs) const override {
    target_.ListWeakRefs(refs);
    function_.ListWeakRefs(refs);
  }

 private:
  Target function_;
};

// The same for a method written in C, such as `items.append`.
class BuiltinMethod final : public Identity {
 public:
  explicit BuiltinMethod(PyCFunctionObject* method)
      : Identity(method->m_self), definition_(method->m_ml), name_(method->m_ml->ml_name) {}

  Verdict Prove(Witness witness, Cell value) const override {
    const PyTypeObject* type = witness.ExpectType(value);
    return HitIf(
        (type == &PyCFunction_Type || type == &PyCMethod_Type) &&
        witness.Expect(value, offsetof(PyCFunctionObject, m_ml)).as<PyMethodDef>() == definition_ &&
        target_.ProveIs(witness, witness.Follow(value, offsetof(PyCFunctionObject, m_self))));
  }
  bool Equals(const Predicate& other) const override {
    return Identity::Equals(other) &&
           definition_ == static_cast<const BuiltinMethod&>(other).definition_;
  }
  std::optional<SwitchKey> Key() const override { return std::nullopt; }
  py::object Expected() const override {
    return py::getattr(target_.Get(), name_.c_str(), py::none());
  }

 private:
  const PyMethodDef* definition_;
  std::string name_;
};

// Whether `function` is what looking its name up on its `self` makes.
bool IsBuiltinMethod(PyObject* function) {
  if (!PyCFunction_Check(function)) return false;
  const auto* method = reinterpret_cast<PyCFunctionObject*>(function);
  if (method->m_self == nullptr) return false;
  const py::str name(method->m_ml->ml_name);
  const auto defines = [&](PyTypeObject* type, PyTypeObject* kind) {
    PyObject* descriptor = _PyType_Lookup(type, name.ptr());
    return descriptor != nullptr && Py_IS_TYPE(descriptor, kind);
  };
  return defines(Py_TYPE(method->m_self), &PyMethodDescr_Type) ||
         (PyType_Check(method->m_self) &&
          defines(Cell(method->m_self).as<PyTypeObject>(), &PyClassMethodDescr_Type));
}

// A predicate on several values that only looks at their addresses.
class AddressRelation : public ObjectPredicate {
 public:
  AddressRelation() : ObjectPredicate(Py_None) {}

  Verdict Prove(Witness /*witness*/, Cell /*value*/) const override { return Verdict::kHit; }
  int TestAll(std::span<PyObject* const> values) const override {
    const std::vector<Cell> cells(values.begin(), values.end());
    return static_cast<int>(ProveAll(Witness(), cells));
  }
};

class Aliases final : public AddressRelation {
 public:
  Verdict ProveAll(Witness witness, std::span<const Cell> values) const override {
    for (const Cell value : values) {
      if (value.word != values[0].word) return Verdict::kMiss;
      witness.ExpectSame(value, values[0]);
    }
    return Verdict::kHit;
  }
};

class AddressSet {
 public:
  explicit AddressSet(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 1)) {}

  // Where the address is, or the empty slot where it would go.
  uintptr_t& Slot(uintptr_t address) {
    const size_t mask = slots_.size() - 1;
    size_t slot = Mix(0, uint64_t{address}) & mask;
    while (slots_[slot] != 0 && slots_[slot] != address) slot = (slot + 1) & mask;
    return slots_[slot];
  }

 private:
  std::vector<uintptr_t> slots_;
};

class Distinct final : public AddressRelation {
 public:
  Verdict ProveAll(Witness witness, std::span<const Cell> values) const override {
    AddressSet seen(values.size());
    for (const Cell value : values) {
      if (std::exchange(seen.Slot(value.word), value.word) != 0) return Verdict::kMiss;
    }
    if (witness.recording()) Record(witness, values);
    return Verdict::kHit;
  }

 private:
  // Pinned values stay distinct from each other, so a replay only looks at the others.
  struct Remainder {
    explicit Remainder(size_t count) : taken(count) {}

    mutable AddressSet taken;
    std::vector<Cell> moving;
    mutable std::vector<uintptr_t*> added;
  };

  static void Record(Witness witness, std::span<const Cell> values) {
    const auto remainder = std::make_shared<Remainder>(values.size());
    for (const Cell value : values) {
      if (value.pinned()) {
        remainder->taken.Slot(value.word) = value.word;
      } else {
        remainder->moving.push_back(value);
      }
    }
    if (remainder->moving.empty()) return;
    remainder->added.resize(remainder->moving.size());
    witness.Keep(remainder);
    witness.ExpectCall(StaysDistinct, remainder.get(), Cell());
  }

  static bool StaysDistinct(const void* context, PyObject* /*unused*/) {
    const auto& remainder = *static_cast<const Remainder*>(context);
    size_t count = 0;
    for (const Cell cell : remainder.moving) {
      uintptr_t& slot = remainder.taken.Slot(Replayed(cell));
      if (slot != 0) break;
      slot = Replayed(cell);
      remainder.added[count++] = &slot;
    }
    for (size_t i = 0; i < count; ++i) *remainder.added[i] = 0;
    return count == remainder.moving.size();
  }
};

}  // namespace

std::unique_ptr<Predicate> MatchIdentity(py::handle object) {
  return std::make_unique<Identity>(object);
}

std::unique_ptr<Predicate> MatchReferent(py::handle function) {
  if (PyMethod_Check(function.ptr())) return std::make_unique<Method>(function.ptr());
  if (IsBuiltinMethod(function.ptr())) {
    return std::make_unique<BuiltinMethod>(Cell(function.ptr()).as<PyCFunctionObject>());
  }
  if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(function.ptr()))) {
    RejectType("func", "weakly referable (IdMatchGuard takes any object)", function);
  }
  return MatchIdentity(function);
}

std::unique_ptr<Predicate> MatchLayer(py::handle layer) {
  if (!py::hasattr(layer, TrainingName())) {
    RejectType("layer_obj", "an object with a `training` attribute", layer);
  }
  return std::make_unique<Layer>(layer, py::bool_(layer.attr(TrainingName())));
}

std::unique_ptr<Predicate> MatchAliases() { return std::make_unique<Aliases>(); }

std::unique_ptr<Predicate> MatchDistinct() { return std::make_unique<Distinct>(); }

}  // namespace sotguard
