// Gets one attribute as Python does, for a caller that asks objects of one kind again and again.
#pragma once

#include "base/ref.h"
#include "replay/recorder.h"

namespace sotguard {

// It remembers a C type's getter, as those of frames have, or else where the value was stored.
// Finding either takes longer than the rest of a short lookup.
class AttributeCache {
 public:
  explicit AttributeCache(const char* name) : name_(StaticName(name)) {}

  PyObject* name() const { return name_; }
  bool KnowsGetter(PyObject* object) const { return Py_IS_TYPE(object, type_); }

  // Null, with an error set, on failure.
  [[gnu::always_inline]] py::object Get(PyObject* object) {
    if (KnowsGetter(object)) return Steal(get_(object, closure_));
    if (stored_ && stored_.Replay(object) == Trace::kHeld) {
      return Own(Cell(Replayed(value_), 0).object());
    }
    return GetAndLearn(object);
  }

 private:
  py::object GetAndLearn(PyObject* object);
  void LearnGetter(PyTypeObject* type);
  void LearnStorage(PyObject* object);

  PyTypeObject* type_ = nullptr;
  getter get_ = nullptr;
  void* closure_ = nullptr;
  TraceView stored_;
  Cell value_;
  Trace trace_;
  PointerHistory history_;
  uint32_t slow_gets_ = 0;
  PyObject* name_;
};

}  // namespace sotguard
