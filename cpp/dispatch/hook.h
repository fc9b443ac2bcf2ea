// The frame hook: asks a per-thread callback which code each Python call should run.
#pragma once

#include "base/ref.h"
#include "cpython/frame.h"

namespace sotguard {

// A callback that needs no frame object.
class NativeCallback {
 public:
  // The CustomCode or None. Null, with the error set, on failure.
  virtual py::object Dispatch(const Frame& entering) = 0;

 protected:
  ~NativeCallback() = default;
};

// Sets this thread's callback, or removes it if `callback` is None, and returns the previous one.
// `native`, if not null, is called in place of `callback`, which keeps it alive.
py::object SetEvalFrame(py::object callback, NativeCallback* native);

}  // namespace sotguard
