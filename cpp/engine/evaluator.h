// Evaluates expressions and tests one by one. Right for every value, where a replay is only fast.
#pragma once

#include <optional>
#include <vector>

#include "cpython/frame.h"
#include "cpython/read.h"
#include "engine/interner.h"

namespace sotguard {

// One step of a path, read from memory. `operands` holds the operands' values.
Read ReadStep(Witness witness, const Expr& expr, Cell frame, std::span<const Cell> operands);

class Evaluator {
 public:
  // Until Finish, values are read from `frame`, owned, and reused unless user code has run since.
  void Start(const Frame& frame);
  void Finish();

  // 1 for a hit, 0 for a miss, -1 for an error that must propagate.
  int Run(Test& test);

  // Borrowed. Null on failure, and then with an error set if `raises`; else perhaps without.
  PyObject* Evaluate(Expr& root, bool raises);

  // Owns `value` until Finish. If there is an `expr`, that is its value.
  void Hold(PyObject* value, Expr* expr) {
    held_.push_back(Own(value));
    if (expr != nullptr) Remember(*expr, value, false);
  }
  size_t held_count() const { return held_.size(); }
  PyObject* held(size_t index) const { return held_[index].ptr(); }

  // The operand of the last test without a predicate.
  PyObject* last_operand() const { return last_operand_; }

 private:
  struct Visit {
    Expr* expr;
    size_t operands_done;
    uint64_t first_epoch;
  };

  void Remember(Expr& expr, PyObject* value, bool ran_user_code) const {
    expr.value = value;
    expr.ran_user_code = ran_user_code;
    expr.evaluator = id_;
    expr.epoch = user_code_epoch;
  }
  // Within one test no user code is run twice, or shared operands would cost exponential time.
  bool Knows(const Expr& expr) const {
    return expr.evaluator == id_ &&
           (expr.epoch == user_code_epoch || (expr.ran_user_code && expr.epoch > test_epoch_));
  }
  // The junction's value, if its last operand so far settles it or fails. Null for a failure.
  std::optional<py::object> ShortCircuit(const Expr& junction, bool is_last);
  py::object Step(const Expr& expr, std::span<const Cell> operands, bool raises) const;

  const Frame* frame_ = nullptr;
  uint64_t id_ = 0;
  // When the current test began.
  uint64_t test_epoch_ = 0;
  bool skipped_operand_ = false;
  PyObject* last_operand_ = nullptr;
  std::vector<py::object> held_;
  std::vector<Visit> path_;
  std::vector<Cell> values_;
  std::vector<PyObject*> operands_;
};

// Turns a predicate's answer into Evaluator::Run's.
inline int ErrorAsMiss(int answer) { return answer >= 0 ? answer : (ClearErrorAsMiss() ? 0 : -1); }

}  // namespace sotguard
