// Reading classes without running their code.
#pragma once

#include "cpython/read.h"

namespace sotguard {

// Notes that `type`, which is pinned, is still this class with these bases, slots and attribute
// names. False if CPython has no version tag left for it: the answer then cannot be replayed.
bool ExpectUnchanged(Witness witness, PyTypeObject* type);

// The attribute that `type` or a base defines, pinned, or null. `name` is an interned string that
// outlives the trace. Call ExpectUnchanged first.
PyObject* FindClassAttribute(Witness witness, PyTypeObject* type, PyObject* name);

// Whether `type`, a subclass of the built-in `base`, has not overridden this method.
bool ProveInherits(Witness witness, PyTypeObject* type, PyTypeObject* base, PyObject* method);

// The class's own namespace, borrowed.
PyObject* ClassDict(PyTypeObject* type);

// Borrowed, or null if it has died.
PyObject* Referent(PyObject* weak_ref);

// What calling a weak reference gives. kUserCode for any other `callable`. It outlives the trace.
Read ReadReferent(Witness witness, PyObject* callable);

}  // namespace sotguard
