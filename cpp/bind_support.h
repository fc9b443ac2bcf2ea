// What the bindings need beyond pybind11: collector support, and methods without its dispatcher.
#pragma once

#include <pybind11/pybind11.h>

#include "base/arguments.h"
#include "base/errors.h"
#include "guards.h"

namespace sotguard {

// The C++ object in an instance of a bound class, or null before __init__ has made it. pybind11's
// own cast costs more than most checks, and would hand out uninitialised memory.
template <typename T>
T* ObjectIn(PyObject* self) {
  auto* instance = reinterpret_cast<py::detail::instance*>(self);
  const bool ready = instance->simple_layout && instance->simple_holder_constructed;
  return ready ? static_cast<T*>(instance->simple_value_holder[0]) : nullptr;
}

[[noreturn]] inline void RejectUninitialised(PyObject* self) {
  throw py::type_error(std::string("this ") + Py_TYPE(self)->tp_name +
                       " was not initialised by its __init__");
}

// For a `self` whose type CPython has checked.
template <typename T>
T& Self(PyObject* self) {
  T* object = ObjectIn<T>(self);
  if (object == nullptr) RejectUninitialised(self);
  return *object;
}

template <typename T>
bool IsBound(py::handle given) {
  static PyObject* const type = py::type::of<T>().ptr();
  return PyObject_TypeCheck(given.ptr(), reinterpret_cast<PyTypeObject*>(type));
}

template <typename T>
Held<T> HeldArgument(const char* argument, py::handle given) {
  if (!IsBound<T>(given)) {
    const std::string name = py::str(py::type::of<T>().attr("__name__"));
    RejectType(argument, ("a " + name).c_str(), given);
  }
  if (ObjectIn<T>(given.ptr()) == nullptr) RejectType(argument, "initialised", given);
  return {Own(given.ptr()), ObjectIn<T>(given.ptr())};
}

template <typename T>
std::vector<Held<T>> HeldArguments(const char* argument, py::handle given) {
  const py::tuple items = TupleArgument(argument, given);
  std::vector<Held<T>> held;
  held.reserve(items.size());
  for (const py::handle item : items) held.push_back(HeldArgument<T>(argument, item));
  return held;
}

template <typename T>
Held<T> Wrap(std::unique_ptr<T> object) {
  T* pointer = object.get();
  return {py::cast(std::move(object)), pointer};
}

// Makes a method of `function`, which takes a T& and `Arguments`, with `self` checked.
template <typename T, typename... Arguments, typename Function>
auto Checked(Function function) {
  return [function](py::handle self, Arguments... arguments) {
    return std::invoke(function, *HeldArgument<T>("self", self).pointer, arguments...);
  };
}

// Lets the collector see T's references. Only a mutable T needs a Clear to break cycles.
template <typename T>
void Collectable(PyHeapTypeObject* heap_type) {
  PyTypeObject& type = heap_type->ht_type;
  // Set if the class has a __dict__. They also visit the type.
  static const traverseproc traverse_dict = type.tp_traverse;
  static const inquiry clear_dict = type.tp_clear;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Visitor visitor(visit, arg);
    if (const T* object = ObjectIn<T>(self)) object->Traverse(visitor);
    if (traverse_dict == nullptr) visitor(reinterpret_cast<PyObject*>(Py_TYPE(self)));
    if (visitor.result() != 0 || traverse_dict == nullptr) return visitor.result();
    return traverse_dict(self, visit, arg);
  };
  type.tp_clear = [](PyObject* self) {
    if constexpr (requires(T& object) { object.Clear(); }) {
      if (T* object = ObjectIn<T>(self)) object->Clear();
    }
    return clear_dict != nullptr ? clear_dict(self) : 0;
  };
}

// Makes instances of a final class callable through the vectorcall protocol.
template <typename T, vectorcallfunc kCall>
void Vectorcallable(PyHeapTypeObject* heap_type) {
  Collectable<T>(heap_type);
  PyTypeObject& type = heap_type->ht_type;
  type.tp_vectorcall_offset = type.tp_basicsize;
  type.tp_basicsize += sizeof(vectorcallfunc);
  type.tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  type.tp_call = PyVectorcall_Call;
  type.tp_alloc = [](PyTypeObject* cls, Py_ssize_t items) {
    PyObject* self = PyType_GenericAlloc(cls, items);
    if (self != nullptr) {
      *Cell(Cell(self).word + cls->tp_vectorcall_offset, 0).as<vectorcallfunc>() = kCall;
    }
    return self;
  };
}

// CPython calls a method descriptor fastest on an instance of exactly its class, so each concrete
// class gets its own.
inline void AddDirectMethod(py::handle cls, PyMethodDef& method) {
  auto* type = reinterpret_cast<PyTypeObject*>(cls.ptr());
  cls.attr(method.ml_name) = StealOrThrow(PyDescr_NewMethod(type, &method));
}

template <typename Function>
PyCFunction AsMethod(Function* function) noexcept {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// A method that is written in Python, as `function` in sotguard._describe.
inline auto Described(const char* function) {
  return [function](py::handle self) { return Import("sotguard._describe").attr(function)(self); };
}

inline py::object Explain(const py::list& entries, py::handle frame) {
  return Import("sotguard._explain").attr("explain")(entries, frame);
}

void BindDispatch(py::module_& module);

}  // namespace sotguard
