// Each kind of object that may be passed as a frame, and the variables in it.
#pragma once

#include "base/ref.h"
#include "cpython/frame.h"
#include "cpython/read.h"

namespace sotguard {

// Called once, before any lookup.
void InitFrames();

// Python's builtins, for a frame that has none of its own.
inline PyObject* default_builtins = nullptr;

// A Frame for a dict, a hook's frame, a real frame or a proxy.
class FrameView {
 public:
  // Throws if `object` is none of those. `wants_globals` is read after any user code has run.
  FrameView(PyObject* object, const bool& wants_globals) {
    if (PyDict_CheckExact(object)) [[likely]] {
      frame_.locals = object;
      frame_.builtins = default_builtins;
    } else {
      Inspect(object, wants_globals);
    }
  }

  const Frame& frame() const { return frame_; }

 private:
  void Inspect(PyObject* object, const bool& wants_globals);
  [[gnu::noinline]] void OpenGlobals();

  Frame frame_;
  py::object locals_;
  py::object globals_;
  py::object builtins_;
};

// `frame` is a cell that points to a Frame.
Read ReadLocal(Witness witness, Cell frame, PyObject* name);
Read ReadGlobal(Witness witness, Cell frame, PyObject* name);

// These give what Python would, or null with an error set. They may run user code.
py::object GetLocal(const Frame& frame, PyObject* name);
py::object GetGlobal(const Frame& frame, PyObject* name);
py::object GetFrameObject(const Frame& frame);

}  // namespace sotguard
