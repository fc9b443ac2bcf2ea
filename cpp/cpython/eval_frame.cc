#include "cpython/eval_frame.h"

#include <algorithm>
#include <stdexcept>

#include "cpython/interpreter_frame.h"

#if PY_VERSION_HEX >= 0x030E0000
#define Py_BUILD_CORE
#include <internal/pycore_code.h>
#include <internal/pycore_stackref.h>
#undef Py_BUILD_CORE
#endif

#if PY_VERSION_HEX >= 0x030D0000
// Exported. Declared here to keep the evaluator's own header out.
extern "C" PyAPI_FUNC(void) _PyEval_FrameClearAndPop(PyThreadState*, _PyInterpreterFrame*);
#elif PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

namespace sotguard {
namespace {

#if PY_VERSION_HEX >= 0x030E0000
PyObject* Peek(_PyStackRef slot) { return PyStackRef_AsPyObjectBorrow(slot); }

void Put(_PyStackRef& slot, PyObject* owned) {
  slot = owned == nullptr ? PyStackRef_NULL : PyStackRef_FromPyObjectSteal(owned);
}

py::object Take(_PyStackRef slot) {
  return Steal(PyStackRef_IsNull(slot) ? nullptr : PyStackRef_AsPyObjectSteal(slot));
}
#else
template <typename T>
PyObject* Peek(T* slot) {
  return reinterpret_cast<PyObject*>(slot);
}

template <typename T>
void Put(T*& slot, PyObject* owned) {
  slot = reinterpret_cast<T*>(owned);
}

template <typename T>
py::object Take(T* slot) {
  return Steal(Peek(slot));
}
#endif

auto& CodeField(InterpreterFrame* frame) {
#if PY_VERSION_HEX >= 0x030D0000
  return frame->f_executable;
#else
  return frame->f_code;
#endif
}

auto& FunctionField(InterpreterFrame* frame) {
#if PY_VERSION_HEX >= 0x030C0000
  return frame->f_funcobj;
#else
  return frame->f_func;
#endif
}

int& RemainingDepth(PyThreadState* thread) {
#if PY_VERSION_HEX >= 0x030C0000
  return thread->py_recursion_remaining;
#else
  return thread->recursion_remaining;
#endif
}

PyCodeObject* CodeIn(InterpreterFrame* frame) {
  return reinterpret_cast<PyCodeObject*>(Peek(CodeField(frame)));
}

ptrdiff_t WordsInFrame(const PyCodeObject* code) {
  constexpr ptrdiff_t kHeader = offsetof(InterpreterFrame, localsplus) / sizeof(PyObject*);
  return kHeader + code->co_nlocalsplus + code->co_stacksize;
}

// A frame can change size while it is the last on the thread's data stack. Another evaluator may
// hand over one that lives elsewhere.
bool HasRoomFor(PyThreadState* thread, InterpreterFrame* frame, const PyCodeObject* code) {
  auto** start = reinterpret_cast<PyObject**>(frame);
  return start + WordsInFrame(CodeIn(frame)) == thread->datastack_top &&
         WordsInFrame(code) < thread->datastack_limit - start;
}

// Points the frame at the start of `code`, and unbinds its variables from `kept` on, which must
// own nothing. Returns the code that it had.
py::object Restart(PyThreadState* thread, InterpreterFrame* frame, PyCodeObject* code, int kept) {
  py::object replaced = Take(CodeField(frame));
  Put(CodeField(frame), Py_NewRef(code));
  for (int i = kept; i < code->co_nlocalsplus; ++i) Put(frame->localsplus[i], nullptr);
#if PY_VERSION_HEX >= 0x030D0000
  frame->instr_ptr = _PyCode_CODE(code);
#else
  frame->prev_instr = _PyCode_CODE(code) - 1;
#endif
#if PY_VERSION_HEX >= 0x030E0000
  frame->stackpointer = frame->localsplus + code->co_nlocalsplus;
#else
  frame->stacktop = code->co_nlocalsplus;
#endif
  thread->datastack_top = reinterpret_cast<PyObject**>(frame) + WordsInFrame(code);
  return replaced;
}

// Finalizers may run here: the frame is out of their reach, and they push theirs above it.
void ReleaseVariables(InterpreterFrame* frame) {
  for (int i = 0; i < CodeIn(frame)->co_nlocalsplus; ++i) Take(frame->localsplus[i]);
}

struct Call {
  py::object function;
  std::span<py::object> variables;
  FrameEvaluator evaluate;

  PyCodeObject* code() const {
    return reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(function.ptr()));
  }

  // Overwrites a frame that has room, and evaluates it.
  PyObject* RunIn(PyThreadState* thread, InterpreterFrame* frame) {
    ReleaseVariables(frame);
    Restart(thread, frame, code(), 0);
    for (size_t i = 0; i < variables.size(); ++i) {
      Put(frame->localsplus[i], variables[i].release().ptr());
    }
    {
      const py::object replaced = Take(FunctionField(frame));
      Put(FunctionField(frame), function.release().ptr());
      frame->f_globals = FunctionOf(frame)->func_globals;
      frame->f_builtins = FunctionOf(frame)->func_builtins;
    }
    return evaluate(thread, frame, 0);
  }
};

// A function of no arguments whose frame is at least as big as `code`'s. Null with an error set.
py::object MakeSpacer(const PyCodeObject* code, PyObject* globals) {
  const py::object empty =
      Steal(reinterpret_cast<PyObject*>(PyCode_NewEmpty("<sotguard>", "spacer", 0)));
  if (!empty) return {};
  const py::object replace = Steal(PyObject_GetAttrString(empty.ptr(), "replace"));
  if (!replace) return {};
  const py::object fields =
      Steal(Py_BuildValue("{sisi}", "co_flags", CO_OPTIMIZED | CO_NEWLOCALS, "co_stacksize",
                          code->co_nlocalsplus + code->co_stacksize + 1));
  if (!fields) return {};
  const py::object sized = Steal(PyObject_VectorcallDict(replace.ptr(), nullptr, 0, fields.ptr()));
  return sized ? Steal(PyFunction_New(sized.ptr(), globals)) : py::object();
}

// Not every version exports a way to push and pop a frame, so the interpreter does both, for a
// spacer whose frame is then taken over. No code runs between installing the evaluator that takes
// it and that evaluator's removing itself, so nothing else sees it or the statics.
PyObject* RunInNewFrame(Call& call) {
  static Call* waiting = nullptr;
  static FrameEvaluator displaced = nullptr;

  const py::object spacer = MakeSpacer(call.code(), PyFunction_GET_GLOBALS(call.function.ptr()));
  if (!spacer) return nullptr;
  const FrameEvaluator take_over = [](PyThreadState* thread, InterpreterFrame* frame, int) {
    InstallEvaluator(displaced);
    return std::exchange(waiting, nullptr)->RunIn(thread, frame);
  };
  waiting = &call;
  displaced = InstalledEvaluator();
  InstallEvaluator(take_over);
  PyObject* result = PyObject_CallNoArgs(spacer.ptr());
  if (std::exchange(waiting, nullptr) != nullptr) InstallEvaluator(displaced);  // Out of memory.
  return result;
}

}  // namespace

FrameEvaluator DefaultEvaluator() { return _PyEval_EvalFrameDefault; }

FrameEvaluator InstalledEvaluator() {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Main());
}

void InstallEvaluator(FrameEvaluator evaluator) {
  _PyInterpreterState_SetEvalFrameFunc(PyInterpreterState_Main(), evaluator);
}

bool IsFinalizing() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing() != 0;
#else
  return _Py_IsFinalizing() != 0;
#endif
}

PyFunctionObject* FunctionOf(InterpreterFrame* frame) {
  return reinterpret_cast<PyFunctionObject*>(Peek(FunctionField(frame)));
}

bool ViewEnteringFrame(InterpreterFrame* frame, Frame& view) {
  PyCodeObject* code = CodeIn(frame);
  if (frame->owner != FRAME_OWNED_BY_THREAD || frame->frame_obj != nullptr ||
      (code->co_flags & CO_OPTIMIZED) == 0) {
    return false;
  }
  view.kind = Frame::kEntering;
  view.code = code;
  view.slots = static_cast<const void*>(frame->localsplus);
  view.closure = FunctionOf(frame)->func_closure;
  view.globals = frame->f_globals;
  view.builtins = frame->f_builtins;
  return true;
}

bool IsGeneratorFrame(InterpreterFrame* frame) { return frame->owner == FRAME_OWNED_BY_GENERATOR; }

void DiscardFrame([[maybe_unused]] PyThreadState* thread,
                  [[maybe_unused]] InterpreterFrame* frame) {
  // On 3.11 this falls to the evaluator's caller.
#if PY_VERSION_HEX >= 0x030D0000
  _PyEval_FrameClearAndPop(thread, frame);
#elif PY_VERSION_HEX >= 0x030C0000
  ReleaseVariables(frame);
  Take(frame->f_locals);
  Take(FunctionField(frame));
  Take(CodeField(frame));
  _PyStackChunk* chunk = thread->datastack_chunk;
  thread->datastack_top = reinterpret_cast<PyObject**>(frame);
  if (thread->datastack_top != chunk->data) return;
  // The frame opened this chunk, so it goes too. No frame starts at the front of the first chunk.
  _PyStackChunk* below = chunk->previous;
  thread->datastack_chunk = below;
  thread->datastack_top = below->data + below->top;
  thread->datastack_limit = reinterpret_cast<PyObject**>(below) + below->size / sizeof(PyObject*);
  PyObjectArenaAllocator arenas;
  PyObject_GetArenaAllocator(&arenas);
  arenas.free(arenas.ctx, chunk, chunk->size);
#endif
}

PyObject* FailWithRecursionError(PyThreadState* thread, InterpreterFrame* frame, int throwing) {
  const int withheld = std::max(RemainingDepth(thread), 0);
  RemainingDepth(thread) -= withheld;
  PyObject* result = _PyEval_EvalFrameDefault(thread, frame, throwing);
  RemainingDepth(thread) += withheld;
  return result;
}

bool SwapCode(PyThreadState* thread, InterpreterFrame* frame, PyCodeObject* code) {
  if (!HasRoomFor(thread, frame, code)) return false;
  Restart(thread, frame, code, ArgumentCount(code));
  return true;
}

PyObject* EvaluateInstead(PyThreadState* thread, InterpreterFrame* frame, py::object function,
                          std::span<py::object> variables, FrameEvaluator evaluate) {
  Call call{std::move(function), variables, evaluate};
  if (HasRoomFor(thread, frame, call.code())) return call.RunIn(thread, frame);
  PyObject* result = RunInNewFrame(call);
  DiscardFrame(thread, frame);
  return result;
}

CodeSlot::CodeSlot(freefunc release) : index_(PyUnstable_Eval_RequestCodeExtraIndex(release)) {
  if (index_ < 0)
    throw std::runtime_error("other tools have taken every extra slot of code objects");
}

void* CodeSlot::Get(PyCodeObject* code) const {
  void* value = nullptr;
  PyUnstable_Code_GetExtra(reinterpret_cast<PyObject*>(code), index_, &value);
  return value;
}

void CodeSlot::Set(PyCodeObject* code, void* value) const {
  if (PyUnstable_Code_SetExtra(reinterpret_cast<PyObject*>(code), index_, value) < 0) {
    throw std::bad_alloc();
  }
}

}  // namespace sotguard
