#include "dispatch/hook.h"

#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/arguments.h"
#include "base/errors.h"
#include "cpython/eval_frame.h"
#include "dispatch/hook_binding.h"
#include "dispatch/hook_stack.h"
#include "engine/hook_frame.h"

namespace sotguard {
namespace {

constexpr int kGeneratorFlags = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR;

// One thread's callback. A capsule in the thread state's dict owns it, so it goes when the thread
// ends, when the interpreter does, and in a child process that the thread is not part of.
struct Registration {
  py::object callback;
  NativeCallback* native;
};

struct ThreadHook {
  const Registration* registration = nullptr;
  // A native thread can have one thread state after another.
  uint64_t thread_state_id = 0;
  // Inside the callback, or inside a frame for which it disabled the hook.
  bool hidden = false;
  bool saw_frame = false;
  StackReserve stack;
};

constinit thread_local ThreadHook this_thread;

size_t registrations = 0;
// What the hook displaced, or null if it has since been put back.
FrameEvaluator previous = nullptr;

PyTypeObject* custom_code_type = nullptr;
// The __doc__ of the function of a generator whose calls stay hidden when it resumes.
PyObject* hidden_generator_mark = nullptr;

class HideCalls {
 public:
  HideCalls(ThreadHook& hook, bool hide)
      : hook_(hook), was_hidden_(std::exchange(hook.hidden, hook.hidden || hide)) {}
  HideCalls(const HideCalls&) = delete;
  HideCalls& operator=(const HideCalls&) = delete;
  ~HideCalls() { hook_.hidden = was_hidden_; }

 private:
  ThreadHook& hook_;
  bool was_hidden_;
};

PyObject* Hook(PyThreadState* thread, InterpreterFrame* frame, int throwing);

// Sharing the interpreter's one evaluator with other tools.

void Install() {
  previous = InstalledEvaluator();
  InstallEvaluator(Hook);
}

// Under another tool's evaluator the hook has to stay, and leaves when that tool restores it.
void UninstallIfOnTop() {
  if (InstalledEvaluator() != Hook) return;
  InstallEvaluator(previous != nullptr ? previous : DefaultEvaluator());
  previous = nullptr;
}

// An evaluator installed over the hook may pass frames on to it (torch's) or not (Paddle's).
bool FramesReachHook() {
  if (InstalledEvaluator() == Hook) return true;
  if (previous == nullptr || InstalledEvaluator() == DefaultEvaluator()) return false;
  static PyObject* const probe =
      StealOrThrow(Py_CompileString("None", "<sotguard>", Py_eval_input)).release().ptr();
  const HideCalls hide(this_thread, true);
  const py::dict globals;
  this_thread.saw_frame = false;
  StealOrThrow(PyEval_EvalCode(probe, globals.ptr(), globals.ptr()));
  return this_thread.saw_frame;
}

FrameEvaluator NextEvaluator() {
  if (previous == nullptr) return DefaultEvaluator();
  // If it has installed itself again, over the hook, each would call the other for ever.
  if (previous != DefaultEvaluator() && previous == InstalledEvaluator()) {
    previous = DefaultEvaluator();
  }
  return previous;
}

// Running a call.

// What the callback wants done with a call.
struct Decision {
  // Null for the frame's own.
  py::object code;
  bool hide = false;
  // Set, with `variables`, where the frame's own function and arguments will not do for `code`.
  py::object function;
  std::vector<py::object> variables;
};

py::object FieldOfAnswer(PyObject* answer, PyObject* name) {
  PyObject* field = PyObject_GetAttr(answer, name);
  if (field == nullptr && PyErr_ExceptionMatches(PyExc_AttributeError)) {
    PyErr_Format(PyExc_TypeError,
                 "the frame callback must return a CustomCode or None, but this %s has no %R",
                 Py_TYPE(answer)->tp_name, name);
  }
  return StealOrThrow(field);
}

void ReadAnswer(PyObject* answer, Decision& decision) {
  if (answer == Py_None) return;
  py::object hide;
  if (Py_IS_TYPE(answer, custom_code_type) && PyTuple_GET_SIZE(answer) == 2) {
    decision.code = Own(PyTuple_GET_ITEM(answer, 0));
    hide = Own(PyTuple_GET_ITEM(answer, 1));
  } else {
    static PyObject* const code_name = StaticName("code");
    static PyObject* const hide_name = StaticName("disable_eval_frame");
    decision.code = FieldOfAnswer(answer, code_name);
    hide = FieldOfAnswer(answer, hide_name);
  }
  if (hide.ptr() != Py_False) {
    const int truth = PyObject_IsTrue(hide.ptr());
    if (truth < 0) throw py::error_already_set();
    decision.hide = truth != 0;
  }
  if (decision.code.is_none()) {
    decision.code = py::object();
  } else if (!PyCode_Check(decision.code.ptr())) {
    RejectType("CustomCode.code", "a code object or None", decision.code);
  }
}

// A function like `original` but for its code and closure.
py::object MakeFunction(PyFunctionObject* original, PyObject* code, py::object closure) {
  py::object made = StealOrThrow(PyFunction_New(code, original->func_globals));
  auto* function = reinterpret_cast<PyFunctionObject*>(made.ptr());
  function->func_closure = closure.release().ptr();
  // globals()["__builtins__"] may have been rebound since the original was defined.
  Py_SETREF(function->func_builtins, Py_NewRef(original->func_builtins));
  Py_SETREF(function->func_name, Py_NewRef(original->func_name));
  Py_SETREF(function->func_qualname, Py_NewRef(original->func_qualname));
  return made;
}

// Either puts the decision's code into the frame, or makes the function that will run instead.
void Prepare(PyThreadState* thread, InterpreterFrame* frame, const Frame& entering,
             Decision& decision) {
  auto* code = decision.code ? reinterpret_cast<PyCodeObject*>(decision.code.ptr()) : entering.code;
  auto* code_object = reinterpret_cast<PyObject*>(code);
  PyFunctionObject* original = FunctionOf(frame);
  // The interpreter sizes a generator by its function's code, which the callback may even have
  // reassigned.
  const bool needs_function = (code->co_flags & kGeneratorFlags) != 0 &&
                              (decision.hide || code_object != original->func_code);
  if (code == entering.code && !needs_function) return;

  const auto& kept = Binding::Between(entering.code, code);
  if (kept->layouts_agree() && !needs_function && SwapCode(thread, frame, code)) return;
  const std::shared_ptr<const Binding> binding = kept;  // NOLINT: allocating can run finalizers.
  decision.variables = binding->Variables(entering, code);
  decision.function = MakeFunction(original, code_object, binding->Closure(entering));
  if (decision.hide) {
    Py_XSETREF(reinterpret_cast<PyFunctionObject*>(decision.function.ptr())->func_doc,
               Py_NewRef(hidden_generator_mark));
  }
}

// False with an error set.
bool Decide(ThreadHook& hook, PyThreadState* thread, InterpreterFrame* frame, const Frame& entering,
            Decision& decision) {
  const HideCalls hide(hook, true);
  // A copy, as the callback may remove itself.
  const Registration registration = *hook.registration;
  py::object hook_frame;
  return WithErrorsAs(false, [&] {
    py::object answer;
    if (registration.native != nullptr) {
      answer = registration.native->Dispatch(entering);
    } else {
      hook_frame = MakeHookFrame(entering);
      if (!hook_frame) return false;
      answer = Steal(PyObject_CallOneArg(registration.callback.ptr(), hook_frame.ptr()));
    }
    if (!answer) return false;
    ReadAnswer(answer.ptr(), decision);
    Prepare(thread, frame, entering, decision);
    decision.code = py::object();
    return true;
  });
}

PyObject* Evaluate(ThreadHook& hook, PyThreadState* thread, InterpreterFrame* frame, int throwing) {
  Frame entering;
  if (throwing != 0 || !ViewEnteringFrame(frame, entering)) {
    const HideCalls hide(
        hook, IsGeneratorFrame(frame) && FunctionOf(frame)->func_doc == hidden_generator_mark);
    return NextEvaluator()(thread, frame, throwing);
  }
  Decision decision;
  if (!Decide(hook, thread, frame, entering, decision)) {
    DiscardFrame(thread, frame);
    return nullptr;
  }
  const HideCalls hide(hook, decision.hide);
  if (!decision.function) return NextEvaluator()(thread, frame, 0);
  return EvaluateInstead(thread, frame, std::move(decision.function), decision.variables,
                         NextEvaluator());
}

PyObject* Hook(PyThreadState* thread, InterpreterFrame* frame, int throwing) {
  ThreadHook& hook = this_thread;
  hook.saw_frame = true;
  if (hook.stack.Reached()) return FailWithRecursionError(thread, frame, throwing);
  if (hook.registration == nullptr || hook.hidden || hook.thread_state_id != thread->id ||
      IsFinalizing()) {
    const FrameEvaluator next = NextEvaluator();
    if (registrations == 0) UninstallIfOnTop();
    return next(thread, frame, throwing);
  }
  PyObject* result = Evaluate(hook, thread, frame, throwing);
  // Paddle ends by installing the default evaluator, whichever one it found.
  if (registrations != 0 && InstalledEvaluator() == DefaultEvaluator()) Install();
  return result;
}

// Registering callbacks.

const Registration* RegistrationIn(PyObject* capsule) {
  return static_cast<const Registration*>(PyCapsule_GetPointer(capsule, nullptr));
}

// May run on any thread, but on another only if the registration's own will run no more Python.
void Unregister(PyObject* capsule) {
  const std::unique_ptr<const Registration> registration(RegistrationIn(capsule));
  if (this_thread.registration == registration.get()) this_thread.registration = nullptr;
  if (--registrations == 0) UninstallIfOnTop();
}

void Register(PyObject* thread_dict, PyObject* key, py::object callback, NativeCallback* native) {
  auto owned = std::make_unique<Registration>(Registration{std::move(callback), native});
  const py::object capsule = StealOrThrow(PyCapsule_New(owned.get(), nullptr, Unregister));
  const Registration* registration = owned.release();
  ++registrations;
  if (!FramesReachHook()) Install();
  if (PyDict_SetItem(thread_dict, key, capsule.ptr()) < 0) throw py::error_already_set();
  this_thread.registration = registration;
  this_thread.thread_state_id = PyThreadState_Get()->id;
}

void InitOnFirstUse() {
  if (custom_code_type != nullptr) return;
  hidden_generator_mark = StaticName("Runs with sotguard's frame hook disabled.");
  const py::object module = StealOrThrow(PyImport_ImportModule("sotguard._hook"));
  custom_code_type =
      reinterpret_cast<PyTypeObject*>(py::object(module.attr("CustomCode")).release().ptr());
}

}  // namespace

py::object SetEvalFrame(py::object callback, NativeCallback* native) {
  if (!callback.is_none() && PyCallable_Check(callback.ptr()) == 0) {
    RejectType("callback", "callable or None", callback);
  }
  InitOnFirstUse();
  static PyObject* const key = StaticName("sotguard.frame_callback");
  PyObject* thread_dict = PyThreadState_GetDict();
  if (thread_dict == nullptr) throw std::bad_alloc();

  PyObject* capsule = PyDict_GetItem(thread_dict, key);
  py::object replaced = capsule != nullptr ? RegistrationIn(capsule)->callback : py::none();
  if (!callback.is_none()) {
    Register(thread_dict, key, std::move(callback), native);
  } else if (capsule != nullptr && PyDict_DelItem(thread_dict, key) < 0) {
    throw py::error_already_set();
  }
  return replaced;
}

}  // namespace sotguard
