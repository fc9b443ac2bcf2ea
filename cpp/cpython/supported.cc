#include "cpython/supported.h"

#include "base/ref.h"

namespace sotguard {

void RequireSupportedInterpreter() {
  if (PyInterpreterState_Get() == PyInterpreterState_Main()) return;
  PyErr_SetString(PyExc_ImportError,
                  "sotguard works only in the main interpreter, not in a subinterpreter");
  throw py::error_already_set();
}

}  // namespace sotguard
