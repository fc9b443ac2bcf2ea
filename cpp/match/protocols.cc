#include "match/protocols.h"

#include "base/arguments.h"
#include "cpython/attributes.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "match/object_predicate.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

class Length final : public Predicate {
 public:
  explicit Length(Py_ssize_t length) : length_(length) {}

  Verdict Prove(Witness witness, Cell value) const override {
    if (const auto offset = FindLengthOffset(witness, value)) {
      return HitIf(witness.Expect(value, *offset).word == length_);
    }
    const PyTypeObject* type = Py_TYPE(value.object());
    return type == NdarrayType() || type == &PyRange_Type || type == &PyByteArray_Type
               ? Verdict::kAskLater
               : Verdict::kAskNow;
  }
  int Ask(PyObject* value) const override {
    const Py_ssize_t length = PyObject_Size(value);
    return length < 0 ? -1 : int(uint64_t(length) == length_);
  }
  uint64_t Hash() const override { return Mix(0, length_); }
  bool Equals(const Predicate& other) const override {
    return length_ == static_cast<const Length&>(other).length_;
  }
  std::optional<SwitchKey> Key() const override { return SwitchKey{{Family::kLength}, Hash()}; }
  std::optional<uint64_t> HashValue(PyObject* value) const override {
    const auto offset = FindLengthOffset(Witness(), value);
    if (!offset) return std::nullopt;
    return Mix(0, uint64_t{WordAt(Cell(value).word + *offset)});
  }
  py::object Expected() const override { return py::int_(length_); }

 private:
  uint64_t length_;
};

class Membership final : public ObjectPredicate {
 public:
  Membership(py::handle key, bool present) : ObjectPredicate(key), present_(present) {}

  Verdict Prove(Witness witness, Cell container) const override {
    const Read read = ReadMembership(witness, container, object_.ptr());
    if (read.kind > Read::kAbsent) return Verdict::kAskNow;
    return HitIf((read.kind == Read::kValue) == present_);
  }
  int Ask(PyObject* container) const override {
    // Searching an iterator would use it up.
    if (PyIter_Check(container)) return 0;
    const int found = PySequence_Contains(container, object_.ptr());
    return found < 0 ? -1 : int((found != 0) == present_);
  }
  uint64_t Hash() const override { return HashConstant(object_.ptr()); }
  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const Membership&>(other);
    return present_ == that.present_ && SameConstant(object_.ptr(), that.object_.ptr());
  }

 private:
  bool present_;
};

class LackingAttribute final : public ObjectPredicate {
 public:
  using ObjectPredicate::ObjectPredicate;

  Verdict Prove(Witness witness, Cell value) const override {
    const Read read = ReadAttribute(witness, value, object_.ptr());
    return read.kind <= Read::kMethod ? HitIf(read.kind == Read::kAbsent) : Verdict::kAskNow;
  }
  int Ask(PyObject* value) const override {
    if (Steal(PyObject_GetAttr(value, object_.ptr()))) return 0;
    if (!PyErr_ExceptionMatches(PyExc_AttributeError)) return -1;
    PyErr_Clear();
    return 1;
  }
};

class Truthy final : public ObjectPredicate {
 public:
  Truthy() : ObjectPredicate(Py_True) {}

  Verdict Prove(Witness witness, Cell value) const override {
    const std::optional<bool> truth = ReadTruth(witness, value);
    return truth ? HitIf(*truth) : Verdict::kAskNow;
  }
  int Ask(PyObject* value) const override { return PyObject_IsTrue(value); }
};

class CallResult final : public ObjectPredicate {
 public:
  using ObjectPredicate::ObjectPredicate;

  int Ask(PyObject* value) const override {
    // A guard can be its own function, and then no Python frame counts the depth.
    if (Py_EnterRecursiveCall(" in a LambdaGuard") != 0) return -1;
    const py::object result = Steal(PyObject_CallOneArg(object_.ptr(), value));
    Py_LeaveRecursiveCall();
    return result ? PyObject_IsTrue(result.ptr()) : -1;
  }
};

class Always final : public ObjectPredicate {
 public:
  using ObjectPredicate::ObjectPredicate;

  Verdict Prove(Witness /*witness*/, Cell /*value*/) const override {
    return HitIf(object_.is(py::handle(Py_True)));
  }
  Verdict ProveAll(Witness witness, std::span<const Cell> /*values*/) const override {
    return Prove(witness, Cell());
  }
  int TestAll(std::span<PyObject* const> /*values*/) const override { return Test(nullptr); }
};

template <bool kTruth>
bool HasTruth(const void* /*unused*/, PyObject* value) {
  return ReadTruth(Witness(), value) == kTruth;
}

}  // namespace

std::optional<bool> ReadTruth(Witness witness, Cell value) {
  PyObject* object = value.object();
  if (PyBool_Check(object) || object == Py_None) return witness.Pin(value).object() == Py_True;
  const bool builtin = PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
                       PyUnicode_CheckExact(object) || PyList_CheckExact(object) ||
                       PyTuple_CheckExact(object) || PyDict_CheckExact(object);
  if (!builtin) return std::nullopt;
  const bool truth = PyObject_IsTrue(object) != 0;
  witness.ExpectCall(truth ? HasTruth<true> : HasTruth<false>, nullptr, value);
  return truth;
}

int TestTruth(PyObject* value) {
  // Never freed, as it holds a reference.
  static const Truthy* const truthy = new Truthy();
  return truthy->Test(value);
}

std::unique_ptr<Predicate> MatchLength(py::handle length) {
  return std::make_unique<Length>(CountArgument("length", length));
}

std::unique_ptr<Predicate> MatchMembership(py::handle key, bool present) {
  if (PyObject_Hash(key.ptr()) == -1) {
    if (!ClearErrorAsMiss()) throw py::error_already_set();
    RejectType("key", "hashable", key);
  }
  return std::make_unique<Membership>(key, present);
}

std::unique_ptr<Predicate> MatchLackingAttribute(py::handle name) {
  return std::make_unique<LackingAttribute>(NameArgument("attr_name", name));
}

std::unique_ptr<Predicate> MatchTruthy() { return std::make_unique<Truthy>(); }

std::unique_ptr<Predicate> MatchCallResult(py::handle function) {
  return std::make_unique<CallResult>(CallableArgument("guard_check_fn", function));
}

std::unique_ptr<Predicate> MatchAlways(bool answer) {
  return std::make_unique<Always>(py::bool_(answer));
}

}  // namespace sotguard
