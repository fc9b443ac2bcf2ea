// The callable behind @specialize: binds the arguments, looks them up, and calls what it finds.
#pragma once

#include "dispatch/guarded_cache.h"

namespace sotguard {

// A call's arguments, in the form of the vectorcall protocol.
struct CallArguments {
  PyObject* const* values;
  size_t count_and_flag;
  PyObject* keyword_names;

  Py_ssize_t positional() const { return PyVectorcall_NARGS(count_and_flag); }
  Py_ssize_t keywords() const { return keyword_names != nullptr ? Py_SIZE(keyword_names) : 0; }
};

class SpecializedFunction {
 public:
  SpecializedFunction(py::handle signature, Held<GuardedCache> cache, py::handle on_miss);

  // Null with an error set, or throws.
  py::object Call(const CallArguments& arguments) const;

  // The arguments by name, or None if they do not fit the signature.
  py::object Bind(const CallArguments& arguments) const;

  void Traverse(Visitor& visit) const;

 private:
  py::object Find(const CallArguments& arguments) const;
  py::object Build(const CallArguments& arguments) const;

  py::object signature_;
  Held<GuardedCache> cache_;
  py::object on_miss_;
};

}  // namespace sotguard
