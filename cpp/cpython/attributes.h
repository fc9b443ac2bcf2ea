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

// A module's variable may be the placeholder of a `lazy import`, which Python resolves on reading.
Read UnlessLazyImport(Witness witness, Read variable);
py::object ResolveLazyImport(py::object variable);

// A new reference to the instance's __dict__, whatever its class says, or to an empty dict.
PyObject* InstanceDict(PyObject* object);

}  // namespace sotguard
