#include "cpython/thread_locals.h"

#include "cpython/dicts.h"

namespace sotguard {
namespace {

// These structures are in no header, so only the tests vouch for them.
PyObject* Field(PyObject* object, int position) {
  return object != nullptr ? reinterpret_cast<PyObject**>(object + 1)[position] : nullptr;
}

PyObject* ItemOrNull(PyObject* dict, PyObject* key) {
  if (dict == nullptr || key == nullptr || !PyDict_CheckExact(dict)) return nullptr;
  return Table::OfDict(Witness(), dict).Find(key).value.object();
}

bool FindThreadDict(uintptr_t address, uintptr_t /*unused*/, uintptr_t* result) {
  PyObject* local = Cell(address, 0).object();
#if PY_VERSION_HEX >= 0x030D0000
  // The local has a dict of dicts, and the thread has the key.
  PyObject* dict = ItemOrNull(Field(local, 3), PyThreadState_Get()->threading_local_key);
#else
  // The thread has a dict of holders, and the local has the key.
  PyObject* dict = Field(ItemOrNull(PyThreadState_Get()->dict, Field(local, 0)), 0);
#endif
  *result = Cell(dict).word;
  return dict != nullptr && PyDict_CheckExact(dict);
}

}  // namespace

Cell ReadThreadDict(Witness witness, Cell local) { return witness.FollowBy(FindThreadDict, local); }

}  // namespace sotguard
