#include "engine/frames.h"

#include <array>

#include "base/arguments.h"
#include "base/errors.h"
#include "cpython/attribute_cache.h"
#include "cpython/attributes.h"
#include "cpython/items.h"
#include "engine/hook_frame.h"

namespace sotguard {
namespace {

PyObject* namespace_type = nullptr;

struct ProxyAttributes {
  AttributeCache locals{"f_locals"};
  AttributeCache globals{"f_globals"};
  AttributeCache builtins{"f_builtins"};
};
// Never freed, as it holds references.
ProxyAttributes* proxy_attributes = nullptr;

// For when getting an attribute has failed.
void ClearAttributeError() {
  if (!PyErr_ExceptionMatches(PyExc_AttributeError)) throw py::error_already_set();
  PyErr_Clear();
}

[[noreturn]] void RejectFrame(PyObject* frame) {
  ClearAttributeError();
  RejectType("frame", "a dict, a frame or an object with f_locals and f_globals", frame);
}

py::object BuiltinsOf(PyObject* frame, PyObject* globals) {
  static PyObject* const dunder = StaticName("__builtins__");
  AttributeCache& attribute = proxy_attributes->builtins;
  // Raising an AttributeError would cost more than the whole lookup.
  if (attribute.KnowsGetter(frame) || _PyType_Lookup(Py_TYPE(frame), attribute.name()) != nullptr ||
      ReadAttribute(Witness(), frame, attribute.name()).kind != Read::kAbsent) {
    if (py::object own = attribute.Get(frame)) return own;
    ClearAttributeError();
  }
  const Read read = ReadItem(Witness(), globals, dunder);
  if (read.kind != Read::kValue) return Own(default_builtins);
  PyObject* builtins = read.value.object();
  return Own(PyModule_Check(builtins) ? PyModule_GetDict(builtins) : builtins);
}

Read ReadFrom(Witness witness, Cell frame, ptrdiff_t mapping_offset, PyObject* name) {
  const Cell mapping = witness.Follow(frame, mapping_offset);
  return mapping ? ReadItem(witness, mapping, name) : Read::kAbsent;
}

// The value from the first mapping that has it.
py::object GetVariable(std::initializer_list<PyObject*> mappings, PyObject* name) {
  for (PyObject* mapping : mappings) {
    if (mapping == nullptr) continue;
    py::object value = Steal(GetItemWithoutInserting(mapping, name));
    if (value || !PyErr_ExceptionMatches(PyExc_KeyError)) return value;
    PyErr_Clear();
  }
  return Steal(PyErr_Format(PyExc_NameError, "name %R is not defined", name));
}

}  // namespace

void InitFrames() {
  default_builtins = py::object(Import("builtins").attr("__dict__")).release().ptr();
  namespace_type = py::object(Import("types").attr("SimpleNamespace")).release().ptr();
  proxy_attributes = new ProxyAttributes();
}

void FrameView::OpenGlobals() {
  PyObject* object = frame_.object;
  if (frame_.kind == Frame::kRunning) {
    globals_ = Steal(PyFrame_GetGlobals(reinterpret_cast<PyFrameObject*>(object)));
    builtins_ = Steal(PyFrame_GetBuiltins(reinterpret_cast<PyFrameObject*>(object)));
  } else {
    globals_ = proxy_attributes->globals.Get(object);
    if (!globals_) RejectFrame(object);
    builtins_ = BuiltinsOf(object, globals_.ptr());
  }
  frame_.globals = globals_.ptr();
  frame_.builtins = builtins_.ptr();
}

void FrameView::Inspect(PyObject* object, const bool& wants_globals) {
  if (Py_IS_TYPE(object, hook_frame_type)) {
    frame_ = ViewOfHookFrame(object);
    return;
  }
  if (PyDict_Check(object)) {
    frame_.locals = object;
    frame_.builtins = default_builtins;
    return;
  }
  frame_.object = object;
  if (PyFrame_Check(object) && KeepsLocalsInSlots(reinterpret_cast<PyFrameObject*>(object))) {
    frame_.kind = Frame::kRunning;
  } else {
    locals_ = proxy_attributes->locals.Get(object);
    if (!locals_) RejectFrame(object);
    frame_.locals = locals_.ptr();
  }
  if (wants_globals) OpenGlobals();
}

Read ReadLocal(Witness witness, Cell frame, PyObject* name) {
  // Only a kMapping frame has `locals`, so following it proves the kind.
  if (frame.as<Frame>()->kind == Frame::kMapping) {
    return ReadFrom(witness, frame, offsetof(Frame, locals), name);
  }
  const Cell value = ReadSlot(witness, frame, name);
  return value ? Read(value) : Read(Read::kQuiet);
}

Read ReadGlobal(Witness witness, Cell frame, PyObject* name) {
  Read read = ReadFrom(witness, frame, offsetof(Frame, globals), name);
  if (read.kind == Read::kAbsent) read = ReadFrom(witness, frame, offsetof(Frame, builtins), name);
  return UnlessLazyImport(witness, read);
}

py::object GetLocal(const Frame& frame, PyObject* name) {
  return GetVariable({frame.locals}, name);
}

py::object GetGlobal(const Frame& frame, PyObject* name) {
  return ResolveLazyImport(GetVariable({frame.globals, frame.builtins}, name));
}

py::object GetFrameObject(const Frame& frame) {
  if (frame.object != nullptr) return Own(frame.object);
  if (frame.kind == Frame::kEntering) return MakeHookFrame(frame);
  return Steal(ReturnToPython([&] {
    static const std::array names{StaticName("f_locals"), StaticName("f_globals"),
                                  StaticName("f_builtins")};
    py::object proxy = StealOrThrow(PyObject_CallNoArgs(namespace_type));
    py::setattr(proxy, names[0], frame.locals);
    py::setattr(proxy, names[1], py::dict());
    py::setattr(proxy, names[2], frame.builtins);
    return proxy;
  }));
}

}  // namespace sotguard
