#include "cpython/attribute_cache.h"

#include "cpython/attributes.h"

namespace sotguard {
namespace {

// Objects of several kinds may take turns, and a recording costs as much as dozens of slow gets.
constexpr uint32_t kSlowGetsPerRecording = 256;

}  // namespace

py::object AttributeCache::GetAndLearn(PyObject* object) {
  LearnGetter(Py_TYPE(object));
  if (++slow_gets_ % kSlowGetsPerRecording == 0) LearnStorage(object);
  return Steal(PyObject_GetAttr(object, name_));
}

void AttributeCache::LearnGetter(PyTypeObject* type) {
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) || type->tp_dictoffset != 0 ||
      type->tp_getattro != PyObject_GenericGetAttr) {
    return;
  }
  PyObject* descriptor = _PyType_Lookup(type, name_);
  if (descriptor == nullptr || !Py_IS_TYPE(descriptor, &PyGetSetDescr_Type)) return;
  const PyGetSetDef& definition = *Cell(descriptor).as<PyGetSetDescrObject>()->d_getset;
  if (definition.get == nullptr) return;
  type_ = type;
  get_ = definition.get;
  closure_ = definition.closure;
}

void AttributeCache::LearnStorage(PyObject* object) {
  history_.StartRecording(false);
  Recorder recorder(history_);
  const Read read = ReadAttribute(Witness(&recorder), Recorder::Root(object), name_);
  if (read.kind != Read::kValue) return;
  trace_ = recorder.Finish();
  stored_ = trace_.view();
  value_ = read.value;
}

}  // namespace sotguard
