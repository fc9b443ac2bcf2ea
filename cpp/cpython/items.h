// Subscripts, lengths and membership of the built-in containers, where they are not overridden.
#pragma once

#include <optional>

#include "cpython/read.h"

namespace sotguard {

// The plain dict that a mappingproxy shows, or else `container` itself.
Cell BehindProxy(Witness witness, Cell container);

// `container[key]`. `key` outlives the trace.
Read ReadItem(Witness witness, Cell container, PyObject* key);

// `container[key]` as Python does it, except that a defaultdict raises KeyError rather than
// inserting the key. A new reference, or null with an error set.
PyObject* GetItemWithoutInserting(PyObject* container, PyObject* key);

// `key in container`: kValue or kAbsent if that is decided.
Read ReadMembership(Witness witness, Cell container, PyObject* key);

// An item of what is known to be a list or a tuple. Null if the index is out of range.
Cell ReadSequenceItem(Witness witness, Cell sequence, Py_ssize_t index);

// Where the container keeps the number that `len` gives.
std::optional<ptrdiff_t> FindLengthOffset(Witness witness, Cell container);

}  // namespace sotguard
