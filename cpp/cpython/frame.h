// The variables of one call, wherever they are kept.
#pragma once

#include "replay/witness.h"

namespace sotguard {

// Every pointer is borrowed, and whoever fills it in keeps them alive during the lookup.
struct Frame {
  enum Kind : uintptr_t {
    // `locals` is a mapping.
    kMapping,
    // A call that has not begun. `slots` holds the arguments in the order of `code`'s variables,
    // none of them in a cell yet, and `closure` holds the free variables.
    kEntering,
    // `object` is a function's real frame. User code can move its variables, so they are looked
    // for anew on each read.
    kRunning,
  };

  Kind kind = kMapping;
  PyObject* locals = nullptr;
  PyCodeObject* code = nullptr;
  // Words that point to objects. The low bit is ignored, so an interpreter frame's array will do.
  const void* slots = nullptr;
  PyObject* closure = nullptr;
  PyObject* globals = nullptr;
  PyObject* builtins = nullptr;
  // What the caller passed as the frame, if it is a Python object.
  PyObject* object = nullptr;
};

// How many of the code's variables are arguments, *args and **kwargs included.
inline int ArgumentCount(const PyCodeObject* code) {
  return code->co_argcount + code->co_kwonlyargcount + ((code->co_flags & CO_VARARGS) != 0) +
         ((code->co_flags & CO_VARKEYWORDS) != 0);
}

// False for module and class bodies, whose variables are in a mapping.
bool KeepsLocalsInSlots(PyFrameObject* real);

// Borrowed.
PyCodeObject* CodeOf(PyFrameObject* real);

// The names of the code's variables, arguments first. A borrowed tuple of interned strings.
inline PyObject* VariableNames(PyCodeObject* code) { return code->co_localsplusnames; }

// A local of a kEntering or kRunning frame, or null if it is unbound. `name` is interned.
Cell ReadSlot(Witness witness, Cell frame, PyObject* name);

}  // namespace sotguard
