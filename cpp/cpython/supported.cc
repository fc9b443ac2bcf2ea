#include "cpython/supported.h"

namespace sotguard {

bool CheckInterpreter() {
  if (PyInterpreterState_Get() == PyInterpreterState_Main()) return true;
  PyErr_SetString(PyExc_ImportError,
                  "sotguard works only in the main interpreter, not in a subinterpreter");
  return false;
}

}  // namespace sotguard
