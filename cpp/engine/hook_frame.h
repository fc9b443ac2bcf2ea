// sotguard.HookFrame: what a frame callback gets. It owns its contents, so it may outlive the call.
#pragma once

#include "base/ref.h"
#include "cpython/frame.h"

namespace sotguard {

extern PyTypeObject* hook_frame_type;

void InitHookFrameType();

// Null, with the error set, on failure.
py::object MakeHookFrame(const Frame& entering);

// A kEntering frame that is valid as long as `hook_frame`, which is its `object`.
const Frame& ViewOfHookFrame(PyObject* hook_frame);

// Borrowed.
inline PyObject* ArgumentAt(const Frame& entering, int index) {
  return Witness().FollowTagged(entering.slots, index * ptrdiff_t{sizeof(PyObject*)}).object();
}

inline PyObject* VariableName(PyCodeObject* code, int index) {
  return PyTuple_GET_ITEM(VariableNames(code), index);
}

inline int FirstFreeVariable(const PyCodeObject* code) {
  return code->co_nlocalsplus - code->co_nfreevars;
}

}  // namespace sotguard
