// Builds guards and nodes without the module's bindings.
#pragma once

#include <gtest/gtest.h>
#include <pybind11/eval.h>

#include <memory>
#include <utility>

#include "guards.h"

namespace sotguard {

// Enough lookups for the engine to record the checks and replay them.
inline constexpr int kWarmUp = 20;

// A capsule stands in for the bound instance that would own the object.
template <typename T>
Held<T> Hold(std::unique_ptr<T> object) {
  T* pointer = object.release();
  return {py::capsule(pointer, [](void* held) { delete static_cast<T*>(held); }), pointer};
}

template <typename T, typename... Arguments>
Held<GuardBase> Guard(Arguments&&... arguments) {
  return Hold<GuardBase>(std::make_unique<T>(std::forward<Arguments>(arguments)...));
}

template <typename T, typename... Arguments>
Held<ExprNode> Expr(Arguments&&... arguments) {
  return Hold<ExprNode>(std::make_unique<T>(std::forward<Arguments>(arguments)...));
}

template <typename T, typename... Arguments>
Held<GuardNodeBase> NodeOf(Arguments&&... arguments) {
  return Hold<GuardNodeBase>(std::make_unique<T>(std::forward<Arguments>(arguments)...));
}

inline Held<ExprNode> Local(const char* name) { return Expr<LocalVarExprNode>(py::str(name)); }

inline Held<GuardNodeBase> Apply(const Held<GuardBase>& guard, const Held<ExprNode>& expr,
                                 Continuation continuation = {}) {
  return NodeOf<GuardNode>(guard, ExprNodes{expr}, std::move(continuation));
}

inline Held<GuardNodeBase> Equals(const Held<ExprNode>& expr, int value,
                                  Continuation continuation = {}) {
  return Apply(Guard<ValueMatchGuard>(py::int_(value)), expr, std::move(continuation));
}

// Each test has a namespace of its own, which also serves as a frame.
class PythonTest : public testing::Test {
 protected:
  PythonTest() { Run("import numpy as np\nclass Box: pass"); }

  void Run(const char* statements) { py::exec(statements, names_); }
  py::object Value(const char* expression) { return py::eval(expression, names_); }
  PyObject* frame() const { return names_.ptr(); }

  template <typename Action>
  static testing::AssertionResult Raises(PyObject* type, Action action) {
    try {
      action();
    } catch (const py::error_already_set& error) {
      return testing::AssertionResult(error.matches(type)) << error.what();
    } catch (const py::builtin_exception& error) {
      error.set_error();
      return testing::AssertionResult(py::error_already_set().matches(type)) << error.what();
    }
    return testing::AssertionFailure() << "nothing was raised";
  }

  py::dict names_;
};

}  // namespace sotguard
