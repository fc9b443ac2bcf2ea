#include "cpython/frame.h"

#include "cpython/interpreter_frame.h"
#include "cpython/items.h"
#include "cpython/layout.h"

namespace sotguard {
namespace {

#if PY_VERSION_HEX >= 0x030D0000
constexpr ptrdiff_t kCodeOffset = offsetof(_PyInterpreterFrame, f_executable);
#else
constexpr ptrdiff_t kCodeOffset = offsetof(_PyInterpreterFrame, f_code);
#endif

Cell FollowSlot(Witness witness, Cell base, ptrdiff_t offset) {
  return PY_VERSION_HEX >= 0x030E0000 ? witness.FollowTagged(base, offset)
                                      : witness.Follow(base, offset);
}

// Clearing a frame lowers its stack, and may leave dangling pointers in the slots.
bool HoldsItsLocals(const void* /*unused*/, PyObject* object) {
  auto* real = reinterpret_cast<PyFrameObject*>(object);
  const _PyInterpreterFrame* frame = real->f_frame;
  const int count = CodeOf(real)->co_nlocalsplus;
#if PY_VERSION_HEX >= 0x030E0000
  return frame->stackpointer == nullptr || frame->stackpointer >= frame->localsplus + count;
#else
  return frame->stacktop < 0 || frame->stacktop >= count;
#endif
}

// The first variable of that name from `start` on, or -1.
Py_ssize_t FindVariable(Witness witness, Cell code, PyObject* name, Py_ssize_t start) {
  const Cell names = witness.Follow(code, offsetof(PyCodeObject, co_localsplusnames));
  for (Py_ssize_t i = start; i < Py_SIZE(names.object()); ++i) {
    if (PyTuple_GET_ITEM(names.object(), i) != name) continue;
    witness.Pin(ReadSequenceItem(witness, names, i));
    return i;
  }
  return -1;
}

uint8_t ExpectVariableKind(Witness witness, Cell code, Py_ssize_t index) {
  const Cell kinds = witness.Follow(code, offsetof(PyCodeObject, co_localspluskinds));
  witness.ExpectBytes(kinds, ptrdiff_t{offsetof(PyBytesObject, ob_sval)} + index, 1);
  return PyBytes_AS_STRING(kinds.object())[index];
}

Cell ReadEntering(Witness witness, Cell frame, PyObject* name) {
  const Cell code = witness.Follow(frame, offsetof(Frame, code));
  const auto* layout = code.as<PyCodeObject>();
  Py_ssize_t index = FindVariable(witness, code, name, 0);
  if (index < 0) return {};
  witness.ExpectHeader(code, offsetof(PyCodeObject, co_argcount), sizeof(int));
  if (index >= layout->co_argcount) {
    witness.ExpectHeader(code, offsetof(PyCodeObject, co_kwonlyargcount), sizeof(int));
    witness.ExpectHeader(code, offsetof(PyCodeObject, co_flags), sizeof(int));
  }
  if (index < ArgumentCount(layout)) {
    return FollowSlot(witness, witness.Follow(frame, offsetof(Frame, slots)), index * kWord);
  }
  const Py_ssize_t first_free = layout->co_nlocalsplus - layout->co_nfreevars;
  index = FindVariable(witness, code, name, first_free);
  if (index < 0) return {};
  witness.ExpectHeader(code, offsetof(PyCodeObject, co_nlocalsplus), sizeof(int));
  witness.ExpectHeader(code, offsetof(PyCodeObject, co_nfreevars), sizeof(int));
  const Cell closure = witness.Follow(frame, offsetof(Frame, closure));
  const Cell cell = closure ? ReadSequenceItem(witness, closure, index - first_free) : Cell();
  return cell ? witness.Follow(cell, offsetof(PyCellObject, ob_ref)) : Cell();
}

Cell ReadRunning(Witness witness, Cell frame, PyObject* name) {
  const Cell real = witness.Follow(frame, offsetof(Frame, object));
  if (!HoldsItsLocals(nullptr, real.object())) return {};
  witness.ExpectCall(HoldsItsLocals, nullptr, real);
  const Cell running = witness.Follow(real, offsetof(PyFrameObject, f_frame));
  const Cell code = FollowSlot(witness, running, kCodeOffset);
  // An inlined comprehension's variable can share its name with a free variable.
  for (Py_ssize_t i = -1; (i = FindVariable(witness, code, name, i + 1)) >= 0;) {
    const Cell value = FollowSlot(witness, running,
                                  ptrdiff_t{offsetof(_PyInterpreterFrame, localsplus)} + i * kWord);
    if (!value) continue;
    const bool in_cell =
        (ExpectVariableKind(witness, code, i) & (kCellVariable | kFreeVariable)) != 0 &&
        witness.ExpectType(value) == &PyCell_Type;
    return in_cell ? witness.Follow(value, offsetof(PyCellObject, ob_ref)) : value;
  }
  return {};
}

}  // namespace

PyCodeObject* CodeOf(PyFrameObject* real) {
  return FollowSlot(Witness(), real->f_frame, kCodeOffset).as<PyCodeObject>();
}

bool KeepsLocalsInSlots(PyFrameObject* real) {
  return (CodeOf(real)->co_flags & CO_OPTIMIZED) != 0;
}

Cell ReadSlot(Witness witness, Cell frame, PyObject* name) {
  // Only a kEntering frame has `code`, so following it proves the kind.
  if (frame.as<Frame>()->kind == Frame::kEntering) return ReadEntering(witness, frame, name);
  witness.Expect(frame, offsetof(Frame, kind));
  return ReadRunning(witness, frame, name);
}

}  // namespace sotguard
