// Python's attribute lookup, as far as it can go without calling anything.
#pragma once

#include "base/ref.h"
#include "cpython/read.h"

namespace sotguard {

// Called once, before any read.
void InitAttributeReader();

// In both, `name` is an interned string that outlives the trace.
Read ReadAttribute(Witness witness, Cell object, PyObject* name);

// The entry in the instance's own __dict__.
Read ReadField(Witness witness, Cell object, PyObject* name);

// Gets one attribute as Python does. If a C type computes it, as those of frames do, the getter is
// remembered: such a type never changes, and finding the getter takes longer than calling it.
class AttributeGetter {
 public:
  explicit AttributeGetter(const char* name) : name_(StaticName(name)) {}

  PyObject* name() const { return name_; }
  bool Knows(PyObject* object) const { return Py_IS_TYPE(object, type_); }

  // Null, with an error set, on failure.
  py::object Get(PyObject* object) {
    return Knows(object) ? Steal(get_(object, closure_)) : GetAndLearn(object);
  }

 private:
  py::object GetAndLearn(PyObject* object);

  PyObject* name_;
  PyTypeObject* type_ = nullptr;
  getter get_ = nullptr;
  void* closure_ = nullptr;
};

// A module's variable may be the placeholder of a `lazy import`, which Python resolves on reading.
Read UnlessLazyImport(Witness witness, Read variable);
py::object ResolveLazyImport(py::object variable);

// A new reference to the instance's __dict__, whatever its class says, or to an empty dict.
PyObject* InstanceDict(PyObject* object);

}  // namespace sotguard
