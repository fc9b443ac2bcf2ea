#include "engine/hook_frame.h"

#include <array>
#include <span>

namespace sotguard {

PyTypeObject* hook_frame_type = nullptr;

namespace {

// Owns every pointer of `view` but `object`. The arguments follow the struct. Like a tuple it never
// changes what it refers to, so any cycle through it can be broken elsewhere: it needs no tp_clear.
struct HookFrame {
  PyVarObject head;
  Frame view;
  PyObject* locals;

  std::span<PyObject*> arguments() {
    return {reinterpret_cast<PyObject**>(this + 1), static_cast<size_t>(head.ob_size)};
  }

  template <typename Action>
  void ForEachReference(Action&& action) {
    for (PyObject* field : {reinterpret_cast<PyObject*>(view.code), view.closure, view.globals,
                            view.builtins, locals}) {
      action(field);
    }
    for (PyObject* argument : arguments()) action(argument);
  }
};

HookFrame& Unwrap(PyObject* self) { return *reinterpret_cast<HookFrame*>(self); }

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Visitor visitor(visit, arg);
  visitor(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  Unwrap(self).ForEachReference(visitor);
  return visitor.result();
}

void Free(PyObject* self) {
  Unwrap(self).ForEachReference(Py_DecRef);
  PyObject_GC_Del(self);
  Py_DECREF(hook_frame_type);
}

void Deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  // A frame can be an argument of the next one, to any depth.
  Py_TRASHCAN_BEGIN(self, Deallocate);
  Free(self);
  Py_TRASHCAN_END;
}

// A null value unbinds the name. False with an error set.
bool Bind(PyObject* locals, PyObject* name, PyObject* value) {
  if (value != nullptr) return PyDict_SetItem(locals, name, value) == 0;
  const int present = PyDict_Contains(locals, name);
  return present == 0 || (present > 0 && PyDict_DelItem(locals, name) == 0);
}

PyObject* GetLocals(PyObject* self, void* /*unused*/) {
  HookFrame& frame = Unwrap(self);
  PyCodeObject* code = frame.view.code;
  if (frame.locals == nullptr) {
    py::object locals = Steal(PyDict_New());
    if (!locals) return nullptr;
    for (int i = 0; i < ArgumentCount(code); ++i) {
      if (!Bind(locals.ptr(), VariableName(code, i), frame.arguments()[i])) return nullptr;
    }
    // Allocating can collect garbage, and a finalizer can get here first.
    if (frame.locals == nullptr) frame.locals = locals.release().ptr();
  }
  // Cells are read on every access, as guards read them.
  for (int i = 0; i < code->co_nfreevars; ++i) {
    const py::object value = Own(PyCell_GET(PyTuple_GET_ITEM(frame.view.closure, i)));
    if (!Bind(frame.locals, VariableName(code, FirstFreeVariable(code) + i), value.ptr())) {
      return nullptr;
    }
  }
  return Py_NewRef(frame.locals);
}

template <auto kField>
PyObject* GetField(PyObject* self, void* /*unused*/) {
  return Py_NewRef(Unwrap(self).view.*kField);
}

PyObject* Repr(PyObject* self) {
  const PyCodeObject* code = Unwrap(self).view.code;
  return PyUnicode_FromFormat("<sotguard.HookFrame of %U, file %R, line %d>", code->co_qualname,
                              code->co_filename, code->co_firstlineno);
}

}  // namespace

void InitHookFrameType() {
  static auto attributes = std::to_array<PyGetSetDef>({
      {"f_code", GetField<&Frame::code>, nullptr, "The code that is about to run.", nullptr},
      {"f_locals", GetLocals, nullptr,
       "The arguments and free variables by name. Changing this dict does not change the call.",
       nullptr},
      {"f_globals", GetField<&Frame::globals>, nullptr, "The function's globals.", nullptr},
      {"f_builtins", GetField<&Frame::builtins>, nullptr, "The function's builtins.", nullptr},
      {},
  });
  auto slots = std::to_array<PyType_Slot>({
      {Py_tp_doc, const_cast<char*>("A call that is about to begin, as a frame callback sees it.")},
      {Py_tp_getset, attributes.data()},
      {Py_tp_repr, reinterpret_cast<void*>(Repr)},
      {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
      {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
      {},
  });
  PyType_Spec spec = {"sotguard.HookFrame", sizeof(HookFrame), sizeof(PyObject*),
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  hook_frame_type =
      reinterpret_cast<PyTypeObject*>(StealOrThrow(PyType_FromSpec(&spec)).release().ptr());
}

py::object MakeHookFrame(const Frame& entering) {
  const int count = ArgumentCount(entering.code);
  HookFrame* frame = PyObject_GC_NewVar(HookFrame, hook_frame_type, count);
  if (frame == nullptr) return {};
  auto* self = reinterpret_cast<PyObject*>(frame);
  frame->view = entering;
  frame->view.slots = static_cast<const void*>(frame->arguments().data());
  frame->view.object = self;
  frame->locals = nullptr;
  for (int i = 0; i < count; ++i) frame->arguments()[i] = ArgumentAt(entering, i);
  frame->ForEachReference([](PyObject* reference) { Py_XINCREF(reference); });
  PyObject_GC_Track(self);
  return Steal(self);
}

const Frame& ViewOfHookFrame(PyObject* hook_frame) { return Unwrap(hook_frame).view; }

}  // namespace sotguard
