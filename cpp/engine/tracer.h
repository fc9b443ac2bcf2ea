// Follows expressions through memory while recording, without making the objects on the way.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "cpython/frame.h"
#include "cpython/read.h"
#include "engine/interner.h"
#include "match/tensor_memory.h"
#include "replay/recorder.h"

namespace sotguard {

// What a trace knows of an expression's value.
struct Traced {
  enum Kind : uint8_t {
    kObject,
    // The cell holds the number itself.
    kInteger,
    kBoolean,
    kFloat,
    // The function in `cell`, bound to `self`.
    kMethod,
    // Those attributes of the tensor in `cell`.
    kShape,
    kStrides,
    kFlags,
    kDevice,
    // The keys of the exact dict in `cell`.
    kKeys,
    // A new string, equal to the one in `cell`.
    kText,
    // A new tuple or list, which the TracedSequence in `cell` describes.
    kSequence,
    // The noted words prove that evaluating it raises.
    kAbsent,
    // Only the evaluator can get it.
    kOpaque,
  };

  Traced() = default;
  Traced(Kind kind, Cell cell = {}, bool constant = false)  // NOLINT
      : kind(kind), constant(constant), cell(cell) {}
  explicit Traced(const Read& read);

  static Traced Integer(int64_t value) { return {kInteger, Cell(uintptr_t(value), 0)}; }
  static Traced Boolean(bool value) { return {kBoolean, Cell(value, 0)}; }
  static Traced Boolean(std::optional<bool> value) { return value ? Boolean(*value) : Traced(); }

  bool is_number() const { return kind >= kInteger && kind <= kFloat; }
  bool is_known() const { return kind < kAbsent; }
  // Null unless it is a constant.
  PyObject* constant_object() const { return constant ? cell.object() : nullptr; }

  Kind kind = kOpaque;
  // It is one object, which outlives the trace.
  bool constant = false;
  Cell cell;
  Cell self;
};

struct TracedSequence {
  // Which of the two it can equal. Paddle's shapes can equal either.
  bool like_tuple = false;
  bool like_list = false;
  std::vector<Traced> items;
};

// The object for a kObject or a number with this word. Null, with an error set, on failure.
inline py::object Box(Traced::Kind kind, uintptr_t word) {
  if (kind == Traced::kObject) return Own(Cell(word, 0).object());
  if (kind == Traced::kBoolean) return Own(word != 0 ? Py_True : Py_False);
  return Steal(kind == Traced::kFloat ? PyFloat_FromDouble(std::bit_cast<double>(word))
                                      : PyLong_FromLongLong(static_cast<int64_t>(word)));
}

// The same with no error set, for a caller that can give up.
inline py::object BoxIfPossible(Traced::Kind kind, uintptr_t word) {
  py::object boxed = Box(kind, word);
  if (!boxed) PyErr_Clear();
  return boxed;
}

inline bool IsNamed(PyObject* name, const char* text) {
  return PyUnicode_CompareWithASCIIString(name, text) == 0;
}

// A method that gives a Traced or an optional notes the words that prove its answer, and gives up
// with kOpaque or with nothing.
class Tracer {
 public:
  // A value that the evaluator takes from the trace, in place of walking to it again.
  struct Seed {
    Expr* expr;
    Cell cell;
  };

  Tracer(Recorder& recorder, const Frame& frame)
      : recorder_(recorder), witness_(&recorder), frame_(Recorder::Root(&frame)) {}

  Traced Resolve(Expr& root);

  // Has the evaluator start from this resolved expression, or from the objects that it comes from.
  void SeedFrom(Expr& expr);
  const std::vector<Seed>& seeds() const { return seeds_; }

  // Notes a kShape's dimensions, and gives them as a tuple. Null unless they are an ndarray's.
  py::object PinShape(const Traced& shape);

  // Notes that `value == constant` stays true, in fewer words than working it out takes. False if
  // `expr` is anything else.
  bool ProveEquality(const Expr& expr);

 private:
  using Operands = std::span<const Traced>;

  struct Known {
    Traced value;
    bool seeded = false;
  };

  // In tracer.cc: paths.
  std::optional<Traced> ShortCircuit(const Expr& junction, const Traced& operand);
  Traced Step(const Expr& expr, Operands operands);
  Traced StepFromObjects(const Expr& expr, Operands operands);
  Traced Attribute(const Traced& owner, PyObject* name);
  Traced Computed(Traced::Kind kind, Computation computation, Cell first, Cell second = {});

  // In tracer_operators.cc.
  Traced Operate(const Operator& op, Operands operands);
  Traced AsNumber(const Traced& value);
  Traced Arithmetic(const Operator& op, Operands operands);
  Traced Equality(Traced left, Traced right, bool negated);
  Traced CompareObjects(Traced left, Traced right, Computation comparison);
  Traced Identity(const Traced& left, const Traced& right, bool negated);
  Traced Membership(const Traced& item, const Traced& container, bool negated);
  std::optional<bool> Truth(const Traced& value);
  // Whether they are one object or equal, as the items of containers are compared.
  std::optional<bool> AreAlike(const Traced& left, const Traced& right);
  bool ProveEqualsConstant(const Traced& value, const Traced& constant);

  // In tracer_sequences.cc.
  Traced NewSequence(TracedSequence sequence);
  // Null unless it is a short tuple or list.
  const TracedSequence* AsSequence(const Traced& value);
  Traced Collect(const Traced& iterable, bool into_list);
  Traced Subscript(const Traced& sequence, const Traced& key);
  std::optional<bool> AreEqualSequences(const Traced& left, const Traced& right);
  std::optional<bool> SequenceHas(const Traced& sequence, const Traced& item);

  // In tracer_calls.cc.
  Traced Call(const Expr& expr, Operands arguments);
  Traced Length(const Traced& value);
  Traced IsInstance(const Traced& value, const Traced& class_info);
  Traced CallMethod(const Traced& self, PyObject* name, Operands arguments);

  // In tracer_tensors.cc.
  Traced TensorField(const TensorMemory& tensor, Cell object, PyObject* name);
  Traced ArrayFlag(Cell array, PyObject* name);
  Traced DtypeField(Cell dtype, PyObject* name);
  Traced DeviceField(Cell tensor, PyObject* name);
  Traced TorchMethod(Cell tensor, PyObject* name, Operands arguments);
  // Of a kShape or a kStrides.
  Traced AlongAxis(const Traced& axes, int64_t axis);
  TracedSequence AllAxes(const Traced& axes);

  Recorder& recorder_;
  Witness witness_;
  Cell frame_;
  std::unordered_map<const Expr*, Known> known_;
  std::deque<TracedSequence> sequences_;
  std::vector<Seed> seeds_;
};

}  // namespace sotguard
