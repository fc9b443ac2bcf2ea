#include "cpython/attributes.h"

#include <pybind11/pybind11.h>
#include <structmember.h>

#include "base/ref.h"
#include "cpython/dicts.h"
#include "cpython/getters.h"
#include "cpython/items.h"
#include "cpython/thread_locals.h"
#include "cpython/types.h"

namespace sotguard {
namespace {

// Getters that CPython does not export, found through their descriptors.
struct KnownGetters {
  getter instance_dict, object_class, class_bases, code, defaults, keyword_defaults, cell_contents;
  descrgetfunc named_tuple_field;
  getattrofunc thread_local_lookup;
  // Null before 3.15.
  PyTypeObject* lazy_import;
} known;

struct NamedTupleFieldLayout {
  PyObject head;
  Py_ssize_t index;
};

getter GetterOf(const void* type, const char* name) {
  const py::object descriptor = py::handle(Cell(type).object()).attr("__dict__")[name];
  return reinterpret_cast<PyGetSetDescrObject*>(descriptor.ptr())->d_getset->get;
}

Cell FollowOrNone(Witness witness, Cell object, ptrdiff_t offset) {
  const Cell value = witness.Follow(object, offset);
  return value ? value : Cell(Py_None);
}

Read ReadMember(Witness witness, Cell object, const PyMemberDef& member) {
  if (member.type == T_OBJECT) return FollowOrNone(witness, object, member.offset);
  if (member.type == T_OBJECT_EX) return witness.Follow(object, member.offset);
  return Read::kQuiet;
}

Read ReadGetter(Witness witness, Cell object, PyTypeObject* type, getter get) {
  if (get == known.code) return witness.Follow(object, offsetof(PyFunctionObject, func_code));
  if (get == known.cell_contents) return witness.Follow(object, offsetof(PyCellObject, ob_ref));
  if (get == known.object_class) return Cell(type);
  if (get == known.class_bases) return witness.Follow(object, offsetof(PyTypeObject, tp_bases));
  if (get == known.defaults) {
    return FollowOrNone(witness, object, offsetof(PyFunctionObject, func_defaults));
  }
  if (get == known.keyword_defaults) {
    return FollowOrNone(witness, object, offsetof(PyFunctionObject, func_kwdefaults));
  }
  if ((get == known.instance_dict || get == PyObject_GenericGetDict) &&
      !PyType_Check(object.object())) {
    const Cell dict = Table::OfInstance(witness, object, type).dict();
    return dict ? Read(dict) : Read(Read::kQuiet);
  }
  static PyObject* const dlpack = StaticName("__dlpack__");
  const bool describes_itself = type == &PyFunction_Type || type == &PyCode_Type ||
                                FindClassAttribute(witness, type, dlpack) != nullptr;
  return describes_itself ? Read::kQuiet : Read::kUserCode;
}

// What `descriptor.__get__(object, owner)` gives. `object` is null for access through the class.
Read ReadDescriptor(Witness witness, PyObject* descriptor, Cell object, PyTypeObject* owner) {
  static PyObject* const func = StaticName("__func__");
  PyTypeObject* kind = Py_TYPE(descriptor);
  if (kind->tp_descr_get == nullptr) return Cell(descriptor);
  if (kind == &PyFunction_Type) return object ? Read(descriptor, object) : Read(Cell(descriptor));
  if (kind == &PyStaticMethod_Type) return ReadAttribute(witness, descriptor, func);
  if (kind == &PyClassMethod_Type) {
    const Read wrapped = ReadAttribute(witness, descriptor, func);
    if (wrapped.kind != Read::kValue || witness.ExpectType(wrapped.value) != &PyFunction_Type) {
      return Read::kUserCode;
    }
    return {wrapped.value, owner};
  }
  const bool is_method = kind == &PyMethodDescr_Type || kind == &PyWrapperDescr_Type;
  const bool is_field = kind == &PyMemberDescr_Type || kind == &PyGetSetDescr_Type;
  if (!object) {
    const bool gives_itself = is_method || is_field || kind == &PyProperty_Type;
    return gives_itself ? Read(Cell(descriptor)) : Read(Read::kUserCode);
  }
  if (is_method) return Read::kQuiet;
  if (kind == &PyProperty_Type) {
    return ReadThroughGetter(witness, witness.Expect(descriptor, sizeof(PyObject)), object);
  }
  if (is_field) {
    // A descriptor can be copied into a class whose instances it does not fit.
    if (!PyType_IsSubtype(owner, PyDescr_TYPE(descriptor))) return Read::kUserCode;
    const Cell cell = descriptor;
    return kind == &PyMemberDescr_Type
               ? ReadMember(witness, object, *cell.as<PyMemberDescrObject>()->d_member)
               : ReadGetter(witness, object, owner, cell.as<PyGetSetDescrObject>()->d_getset->get);
  }
  if (kind->tp_descr_get == known.named_tuple_field && PyTuple_Check(object.object())) {
    const Cell item =
        ReadSequenceItem(witness, object, Cell(descriptor).as<NamedTupleFieldLayout>()->index);
    if (item) return item;
  }
  return Read::kUserCode;
}

// A class attribute's own class decides whether it is a descriptor, and can change too.
bool ExpectSameBehaviour(Witness witness, PyObject* attribute) {
  if (attribute == nullptr) return true;
  if (!PyType_HasFeature(Py_TYPE(attribute), Py_TPFLAGS_HEAPTYPE) && !PyModule_Check(attribute)) {
    return true;
  }
  return ExpectUnchanged(witness, witness.ExpectType(attribute));
}

Read ReadOwnClassAttribute(Witness witness, Cell object, PyObject* name) {
  auto* type = witness.Pin(object).as<PyTypeObject>();
  if (!ExpectUnchanged(witness, type)) return Read::kUserCode;
  PyObject* attribute = FindClassAttribute(witness, type, name);
  if (attribute == nullptr) return Read::kAbsent;
  if (!ExpectSameBehaviour(witness, attribute)) return Read::kUserCode;
  return ReadDescriptor(witness, attribute, Cell(), type);
}

// The C function behind the class's __getattribute__, which a __getattr__ hides from the slot.
getattrofunc FindLookupFunction(Witness witness, PyTypeObject* type) {
  if (type->tp_getattro == PyObject_GenericGetAttr) return type->tp_getattro;
  if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return type->tp_getattro;
  static PyObject* const getattribute = StaticName("__getattribute__");
  PyObject* method = FindClassAttribute(witness, type, getattribute);
  if (method == nullptr || !Py_IS_TYPE(method, &PyWrapperDescr_Type) ||
      !PyType_IsSubtype(type, PyDescr_TYPE(method))) {
    return nullptr;
  }
  return reinterpret_cast<getattrofunc>(Cell(method).as<PyWrapperDescrObject>()->d_wrapped);
}

// Leaves descriptors to Python.
Read ReadThreadLocal(Witness witness, Cell object, PyTypeObject* type, PyObject* name) {
  static PyObject* const dict_name = StaticName("__dict__");
  PyObject* inherited = FindClassAttribute(witness, type, name);
  if (name == dict_name || !ExpectSameBehaviour(witness, inherited) ||
      (inherited != nullptr && Py_TYPE(inherited)->tp_descr_get != nullptr)) {
    return Read::kUserCode;
  }
  const Cell dict = ReadThreadDict(witness, object);
  const Read own = dict ? Table::OfDict(witness, dict).Find(name) : Read::kUserCode;
  return own.kind == Read::kAbsent ? Read(Cell(inherited)) : own;
}

Read ReadWithoutFallback(Witness witness, Cell object, PyTypeObject* type, PyObject* name) {
  const getattrofunc lookup = FindLookupFunction(witness, type);
  if (lookup == known.thread_local_lookup) return ReadThreadLocal(witness, object, type, name);
  const bool is_class = lookup == PyType_Type.tp_getattro;
  const bool is_method = type == &PyMethod_Type;
  if (lookup != PyObject_GenericGetAttr && lookup != PyModule_Type.tp_getattro && !is_class &&
      !is_method) {
    return Read::kUserCode;
  }
  PyObject* inherited = FindClassAttribute(witness, type, name);
  if (!ExpectSameBehaviour(witness, inherited)) return Read::kUserCode;
  if (inherited == nullptr && is_method) {
    const Cell function = witness.Follow(object, offsetof(PyMethodObject, im_func));
    if (witness.ExpectType(function) != &PyFunction_Type) return Read::kUserCode;
    return ReadAttribute(witness, function, name);
  }
  const bool takes_priority = inherited != nullptr && Py_TYPE(inherited)->tp_descr_get != nullptr &&
                              Py_TYPE(inherited)->tp_descr_set != nullptr;
  if (!takes_priority) {
    const Read own = is_class ? ReadOwnClassAttribute(witness, object, name)
                              : Table::OfInstance(witness, object, type).Find(name);
    if (own.kind != Read::kAbsent || inherited == nullptr) {
      return lookup == PyModule_Type.tp_getattro ? UnlessLazyImport(witness, own) : own;
    }
  }
  return ReadDescriptor(witness, inherited, object, type);
}

}  // namespace

void InitAttributeReader() {
  const py::object plain_class =
      py::handle(Cell(&PyType_Type).object())("C", py::tuple(), py::dict());
  const py::object named_tuple = Import("collections").attr("namedtuple")("T", "field");
  known = {
      GetterOf(plain_class.ptr(), "__dict__"),
      GetterOf(&PyBaseObject_Type, "__class__"),
      GetterOf(&PyType_Type, "__bases__"),
      GetterOf(&PyFunction_Type, "__code__"),
      GetterOf(&PyFunction_Type, "__defaults__"),
      GetterOf(&PyFunction_Type, "__kwdefaults__"),
      GetterOf(&PyCell_Type, "cell_contents"),
      Py_TYPE(named_tuple.attr("field").ptr())->tp_descr_get,
      Py_TYPE(Import("_thread").attr("_local")().ptr())->tp_getattro,
      Cell(py::getattr(Import("types"), "LazyImportType", py::handle()).ptr()).as<PyTypeObject>()};
}

Read UnlessLazyImport(Witness witness, Read variable) {
  if (known.lazy_import == nullptr || variable.kind != Read::kValue) return variable;
  return witness.ExpectType(variable.value) == known.lazy_import ? Read::kUserCode : variable;
}

py::object ResolveLazyImport(py::object variable) {
  if (!variable || !Py_IS_TYPE(variable.ptr(), known.lazy_import)) return variable;
  return Steal(PyObject_CallMethod(variable.ptr(), "resolve", nullptr));
}

Read ReadAttribute(Witness witness, Cell object, PyObject* name) {
  PyTypeObject* type = witness.ExpectType(object);
  if (!ExpectUnchanged(witness, type)) return Read::kUserCode;
  const Read read = ReadWithoutFallback(witness, object, type, name);
  if (read.kind != Read::kAbsent && read.kind != Read::kQuiet) return read;
  if (type == &PyCell_Type && read.kind == Read::kAbsent) return Read::kQuiet;  // A ValueError.
  // Anything but the generic lookup may go on to a __getattr__.
  return type->tp_getattro == PyObject_GenericGetAttr ? read.kind : Read::kUserCode;
}

Read ReadField(Witness witness, Cell object, PyObject* name) {
  PyTypeObject* type = witness.ExpectType(object);
  if (!ExpectUnchanged(witness, type) || PyType_Check(object.object())) return Read::kUserCode;
  return Table::OfInstance(witness, object, type).Find(name);
}

PyObject* InstanceDict(PyObject* object) {
  if (PyType_Check(object)) return Py_NewRef(ClassDict(Cell(object).as<PyTypeObject>()));
  if (Py_TYPE(object)->tp_dictoffset == 0) return PyDict_New();
  return PyObject_GenericGetDict(object, nullptr);
}

}  // namespace sotguard
