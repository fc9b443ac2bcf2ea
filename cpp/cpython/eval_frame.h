// What a frame evaluator (PEP 523) needs from the interpreter.
//
// An evaluator must either hand its frame on to another evaluator or discard it, exactly once.
#pragma once

#include <span>

#include "base/ref.h"
#include "cpython/frame.h"

struct _PyInterpreterFrame;  // NOLINT(bugprone-reserved-identifier)

namespace sotguard {

using InterpreterFrame = _PyInterpreterFrame;
using FrameEvaluator = PyObject* (*)(PyThreadState*, InterpreterFrame*, int throwing);

FrameEvaluator DefaultEvaluator();
FrameEvaluator InstalledEvaluator();
void InstallEvaluator(FrameEvaluator evaluator);

bool IsFinalizing();

PyFunctionObject* FunctionOf(InterpreterFrame* frame);

// Fills in `view` if the frame is a function call that has not begun. Module bodies, class bodies
// and resumed generators are not.
bool ViewEnteringFrame(InterpreterFrame* frame, Frame& view);

bool IsGeneratorFrame(InterpreterFrame* frame);

// Disposes of an entering frame without running it.
void DiscardFrame(PyThreadState* thread, InterpreterFrame* frame);

// Ends any frame as the interpreter does at its recursion limit.
PyObject* FailWithRecursionError(PyThreadState* thread, InterpreterFrame* frame, int throwing);

// Makes an entering frame run `code`, whose arguments and free variables are those of the frame's
// own code and which is no generator. False, with nothing changed, if there is no room.
bool SwapCode(PyThreadState* thread, InterpreterFrame* frame, PyCodeObject* code);

// Evaluates `function` in place of an entering frame, with its first variables set to `variables`,
// which may be null. Takes all these references.
PyObject* EvaluateInstead(PyThreadState* thread, InterpreterFrame* frame, py::object function,
                          std::span<py::object> variables, FrameEvaluator evaluate);

// One pointer on every code object, null at first, and passed to `release` when it is replaced or
// the code is freed.
class CodeSlot {
 public:
  explicit CodeSlot(freefunc release);

  void* Get(PyCodeObject* code) const;
  void Set(PyCodeObject* code, void* value) const;

 private:
  Py_ssize_t index_;
};

}  // namespace sotguard
