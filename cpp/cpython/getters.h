// Python functions that only read attributes of their one argument, as `return self._rows` does.
#pragma once

#include "cpython/read.h"

namespace sotguard {

// What `getter(object)` gives. kUserCode for any other callable, and where a read would raise.
Read ReadThroughGetter(Witness witness, Cell getter, Cell object);

}  // namespace sotguard
