// The attributes of a threading.local.
#pragma once

#include "replay/witness.h"

namespace sotguard {

// The dict that `local` keeps for this thread. Null if it has yet to make one, which may run its
// class's __init__.
Cell ReadThreadDict(Witness witness, Cell local);

}  // namespace sotguard
