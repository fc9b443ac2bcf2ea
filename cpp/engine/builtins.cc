#include "engine/builtins.h"

#include <string_view>

#include "engine/frames.h"

namespace sotguard {
namespace {

// Empty unless it is one of the interpreter's own.
std::string_view BuiltinName(PyObject* function) {
  for (const PyTypeObject* type : {&PyType_Type, &PyUnicode_Type, &PyList_Type, &PyTuple_Type}) {
    if (function == Cell(type).object()) return type->tp_name;
  }
  if (!PyCFunction_CheckExact(function)) return {};
  const auto* builtin = reinterpret_cast<PyCFunctionObject*>(function);
  const bool is_own = builtin->m_self != nullptr && PyModule_CheckExact(builtin->m_self) &&
                      PyModule_GetDict(builtin->m_self) == default_builtins;
  return is_own ? builtin->m_ml->ml_name : std::string_view();
}

struct Signature {
  std::string_view name;
  size_t argument_count;
  Builtin builtin;
};

constexpr Signature kSignatures[] = {
    {"type", 1, Builtin::kType},
    {"len", 1, Builtin::kLen},
    {"id", 1, Builtin::kId},
    {"callable", 1, Builtin::kCallable},
    {"str", 1, Builtin::kStr},
    {"list", 1, Builtin::kList},
    {"tuple", 1, Builtin::kTuple},
    {"hasattr", 2, Builtin::kHasAttribute},
    {"getattr", 3, Builtin::kAttributeOrDefault},
    {"isinstance", 2, Builtin::kIsInstance},
};

}  // namespace

Builtin ClassifyCall(PyObject* function, size_t argument_count) {
  const std::string_view name = BuiltinName(function);
  for (const Signature& known : kSignatures) {
    if (known.name == name && known.argument_count == argument_count) return known.builtin;
  }
  return Builtin::kOther;
}

}  // namespace sotguard
