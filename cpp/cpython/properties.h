// Properties whose getter only reads attributes, as `return self._rows` does.
#pragma once

#include "cpython/read.h"

namespace sotguard {

// What the exact `property`, which is pinned, gives for `object`. kUserCode for any other getter.
Read ReadProperty(Witness witness, PyObject* property, Cell object);

}  // namespace sotguard
