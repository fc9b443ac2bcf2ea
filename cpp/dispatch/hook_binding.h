// Binds the variables of an entering frame, by name, to the code that runs in its place.
#pragma once

#include <memory>
#include <vector>

#include "base/ref.h"
#include "cpython/frame.h"

namespace sotguard {

class Binding {
 public:
  // Kept on `target` for its next call, and valid until Python code runs. Throws TypeError if
  // `target` needs a variable that a frame of `source` does not have.
  static const std::shared_ptr<const Binding>& Between(PyCodeObject* source, PyCodeObject* target);

  Binding(PyCodeObject* source, PyCodeObject* target);

  // Both codes have the same arguments and free variables, in the same order.
  bool layouts_agree() const { return layouts_agree_; }

  // The values of the target's first variables, null where unbound.
  std::vector<py::object> Variables(const Frame& entering, PyCodeObject* target) const;

  // The target's closure. It shares the frame's cells, and has new ones for arguments.
  py::object Closure(const Frame& entering) const;

 private:
  // An origin counts through the frame's arguments and then its free variables.
  static constexpr int kUnbound = -1;

  bool IsFor(PyCodeObject* source) const;

  // All that the binding takes from the source. Holding the source itself could make a cycle, which
  // the collector would not see inside a code object.
  py::object source_names_;
  int source_arguments_;
  int source_free_variables_;

  std::vector<int> variable_origins_;
  std::vector<int> closure_origins_;
  bool layouts_agree_;
};

}  // namespace sotguard
