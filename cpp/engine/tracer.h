// Follows expressions through memory while recording, without making the objects on the way.
#pragma once

#include <unordered_map>
#include <vector>

#include "cpython/frame.h"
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
    // The shape of the tensor in `cell`.
    kShape,
    // Those attributes of the ndarray in `cell`.
    kStrides,
    kFlags,
    // The noted words prove that evaluating it raises.
    kAbsent,
    // Only the evaluator can get it.
    kOpaque,
  };

  Kind kind = kOpaque;
  Cell cell;
  Cell self;

  bool is_number() const { return kind >= kInteger && kind <= kFloat; }
};

// The object for a kObject or a number with this word. Null, with an error set, on failure.
inline py::object Box(Traced::Kind kind, uintptr_t word) {
  if (kind == Traced::kObject) return Own(Cell(word, 0).object());
  if (kind == Traced::kBoolean) return Own(word != 0 ? Py_True : Py_False);
  return Steal(kind == Traced::kFloat ? PyFloat_FromDouble(std::bit_cast<double>(word))
                                      : PyLong_FromLongLong(static_cast<int64_t>(word)));
}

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
  struct Known {
    Traced value;
    bool seeded = false;
  };

  static Traced Constant(Traced::Kind kind, uintptr_t word) { return {kind, Cell(word, 0), {}}; }
  static bool IsNamed(const Expr& expr, const char* name) {
    return PyUnicode_CompareWithASCIIString(expr.payload.ptr(), name) == 0;
  }

  Traced Step(const Expr& expr, std::span<const Traced> operands);
  Traced StepFromObjects(const Expr& expr, std::span<const Traced> operands);
  Traced Attribute(const Expr& expr, const Traced& owner);
  Traced TensorField(const Expr& expr, const TensorMemory& tensor, Cell object);
  Traced ArrayFlag(const Expr& expr, Cell array);
  Traced AlongAxis(const Expr& expr, const Traced& axes);
  Traced Call(const Expr& expr, const Traced& argument);
  Traced Arithmetic(const Operator& op, std::span<const Traced> operands);
  Traced CompareObjects(const Expr& expr, std::span<const Traced> operands);
  Traced AsNumber(const Traced& value, bool constant);
  Traced Computed(Traced::Kind kind, Computation computation, Cell first, Cell second = {});

  Recorder& recorder_;
  Witness witness_;
  Cell frame_;
  std::unordered_map<const Expr*, Known> known_;
  std::vector<Seed> seeds_;
};

}  // namespace sotguard
