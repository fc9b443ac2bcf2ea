// Owned references to Python objects, and the collector's view of them.
#pragma once

#include <pybind11/pytypes.h>

#include <utility>
#include <vector>

namespace sotguard {

namespace py = pybind11;

inline py::object Own(PyObject* borrowed) { return py::reinterpret_borrow<py::object>(borrowed); }

// Null stays null, with the Python error still set.
inline py::object Steal(PyObject* owned) { return py::reinterpret_steal<py::object>(owned); }

inline py::object StealOrThrow(PyObject* owned) {
  if (owned == nullptr) throw py::error_already_set();
  return Steal(owned);
}

// An interned string that is never freed, for a function-local static.
inline PyObject* StaticName(const char* text) {
  return StealOrThrow(PyUnicode_InternFromString(text)).release().ptr();
}

// Unlike py::module_::import, it asks nothing of the calling frame's globals.
inline py::object Import(const char* name) {
  const py::tuple innermost = StealOrThrow(Py_BuildValue("(s)", "__name__"));
  return StealOrThrow(PyImport_ImportModuleLevel(name, nullptr, nullptr, innermost.ptr(), 0));
}

// Reports references to the cycle collector and remembers its first request to stop.
class Visitor {
 public:
  Visitor(visitproc visit, void* arg) : visit_(visit), arg_(arg) {}

  void operator()(py::handle object) {
    if (result_ == 0 && object) result_ = visit_(object.ptr(), arg_);
  }
  int result() const { return result_; }

 private:
  visitproc visit_;
  void* arg_;
  int result_ = 0;
};

// Releases `child` without recursing, so that a destructor can free a chain of any depth.
template <typename Owner>
void DropFlat(Owner child) {
  static thread_local std::vector<Owner>* waiting = nullptr;
  if (waiting != nullptr) {
    waiting->push_back(std::move(child));
    return;
  }
  std::vector<Owner> queue;
  waiting = &queue;
  child = Owner();
  while (!queue.empty()) {
    const Owner next = std::move(queue.back());
    queue.pop_back();
  }
  waiting = nullptr;
}

}  // namespace sotguard
