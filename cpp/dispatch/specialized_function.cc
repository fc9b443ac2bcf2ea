#include "dispatch/specialized_function.h"

#include <array>

#include "base/arguments.h"
#include "cpython/dicts.h"
#include "cpython/scalars.h"
#include "engine/hook_frame.h"

namespace sotguard {
namespace {

// One owned value for each parameter, laid out as a frame's slots are.
class BoundArguments {
 public:
  BoundArguments(PyFunctionObject* function, PyCodeObject* code)
      : function_(function), code_(code), count_(ArgumentCount(code)) {
    if (size_t(count_) > few_.size()) many_.resize(count_);
    slots_ = many_.empty() ? few_.data() : many_.data();
  }

  // False where Python would raise TypeError.
  bool Bind(const CallArguments& arguments) {
    return BindPositional(arguments) && BindKeywords(arguments) && FillDefaults();
  }

  std::span<const py::object> slots() const { return {slots_, size_t(count_)}; }

 private:
  int named() const { return code_->co_argcount + code_->co_kwonlyargcount; }

  bool BindPositional(const CallArguments& arguments) {
    const Py_ssize_t direct = std::min<Py_ssize_t>(arguments.positional(), code_->co_argcount);
    for (Py_ssize_t i = 0; i < direct; ++i) slots_[i] = Own(arguments.values[i]);
    const Py_ssize_t extra = arguments.positional() - direct;
    if ((code_->co_flags & CO_VARARGS) == 0) return extra == 0;
    py::tuple rest(extra);
    for (Py_ssize_t i = 0; i < extra; ++i) {
      PyTuple_SET_ITEM(rest.ptr(), i, Py_NewRef(arguments.values[direct + i]));
    }
    slots_[named()] = std::move(rest);
    return true;
  }

  int FindParameter(PyObject* name) const {
    for (int i = code_->co_posonlyargcount; i < named(); ++i) {
      if (VariableName(code_, i) == name) return i;
    }
    for (int i = code_->co_posonlyargcount; i < named(); ++i) {
      if (PyUnicode_Check(name) && PyUnicode_Compare(VariableName(code_, i), name) == 0) return i;
    }
    return -1;
  }

  bool BindKeywords(const CallArguments& arguments) {
    const bool takes_any = (code_->co_flags & CO_VARKEYWORDS) != 0;
    if (takes_any) slots_[count_ - 1] = py::dict();
    for (Py_ssize_t i = 0; i < arguments.keywords(); ++i) {
      PyObject* name = PyTuple_GET_ITEM(arguments.keyword_names, i);
      PyObject* value = arguments.values[arguments.positional() + i];
      const int index = FindParameter(name);
      if (index >= 0 ? bool(slots_[index]) : !takes_any) return false;
      if (index >= 0) {
        slots_[index] = Own(value);
      } else if (PyDict_SetItem(slots_[count_ - 1].ptr(), name, value) < 0) {
        throw py::error_already_set();
      }
    }
    return true;
  }

  PyObject* DefaultOf(int index) const {
    if (index >= code_->co_argcount) {
      if (function_->func_kwdefaults == nullptr) return nullptr;
      const Table defaults = Table::OfDict(Witness(), function_->func_kwdefaults);
      return defaults.Find(VariableName(code_, index)).value.object();
    }
    PyObject* defaults = function_->func_defaults;
    const Py_ssize_t position = (defaults ? Py_SIZE(defaults) : 0) - (code_->co_argcount - index);
    return position >= 0 ? PyTuple_GET_ITEM(defaults, position) : nullptr;
  }

  bool FillDefaults() {
    for (int i = 0; i < named(); ++i) {
      if (!slots_[i]) slots_[i] = Own(DefaultOf(i));
      if (!slots_[i]) return false;
    }
    return true;
  }

  PyFunctionObject* function_;
  PyCodeObject* code_;
  int count_;
  py::object* slots_;
  std::array<py::object, 8> few_;
  std::vector<py::object> many_;
};

static_assert(sizeof(py::object) == sizeof(PyObject*));

}  // namespace

SpecializedFunction::SpecializedFunction(py::handle signature, Held<GuardedCache> cache,
                                         py::handle on_miss)
    : signature_(Own(signature.ptr())),
      cache_(std::move(cache)),
      on_miss_(CallableArgument("on_miss", on_miss)) {
  if (!PyFunction_Check(signature.ptr())) RejectType("signature", "a Python function", signature);
}

py::object SpecializedFunction::Find(const CallArguments& arguments) const {
  auto* function = reinterpret_cast<PyFunctionObject*>(signature_.ptr());
  const py::object code = Own(function->func_code);
  Frame frame{.kind = Frame::kEntering,
              .code = reinterpret_cast<PyCodeObject*>(code.ptr()),
              .slots = arguments.values,
              .closure = function->func_closure,
              .globals = function->func_globals,
              .builtins = function->func_builtins};
  if (arguments.keywords() == 0 && arguments.positional() == frame.code->co_argcount &&
      arguments.positional() == ArgumentCount(frame.code)) {
    return cache_->Get(frame);
  }
  BoundArguments bound(function, frame.code);
  if (!bound.Bind(arguments)) return {};
  frame.slots = bound.slots().data();
  return cache_->Get(frame);
}

py::object SpecializedFunction::Bind(const CallArguments& arguments) const {
  auto* function = reinterpret_cast<PyFunctionObject*>(signature_.ptr());
  const py::object code = Own(function->func_code);
  auto* layout = reinterpret_cast<PyCodeObject*>(code.ptr());
  BoundArguments bound(function, layout);
  if (!bound.Bind(arguments)) return py::none();
  py::dict by_name;
  int index = 0;
  for (const py::object& value : bound.slots()) by_name[VariableName(layout, index++)] = value;
  return by_name;
}

py::object SpecializedFunction::Build(const CallArguments& arguments) const {
  py::tuple positional(arguments.positional());
  for (Py_ssize_t i = 0; i < arguments.positional(); ++i) {
    PyTuple_SET_ITEM(positional.ptr(), i, Py_NewRef(arguments.values[i]));
  }
  py::dict keywords;
  for (Py_ssize_t i = 0; i < arguments.keywords(); ++i) {
    keywords[PyTuple_GET_ITEM(arguments.keyword_names, i)] =
        py::handle(arguments.values[arguments.positional() + i]);
  }
  const py::tuple all = py::make_tuple(Bind(arguments), positional, keywords);
  return StealOrThrow(CallOut([&] { return PyObject_CallObject(on_miss_.ptr(), all.ptr()); }));
}

py::object SpecializedFunction::Call(const CallArguments& arguments) const {
  py::object target = Find(arguments);
  if (!target) target = Build(arguments);
  const auto call = [&](vectorcallfunc through) {
    return Steal(CallOut([&] {
      return through(target.ptr(), arguments.values, arguments.count_and_flag,
                     arguments.keyword_names);
    }));
  };
  if (PyFunction_Check(target.ptr())) {
    return call(reinterpret_cast<PyFunctionObject*>(target.ptr())->vectorcall);
  }
  // A builder can return this very object, and then no Python frame counts the depth.
  if (Py_EnterRecursiveCall(" in a specialized function") != 0) return {};
  py::object result = call(PyObject_Vectorcall);
  Py_LeaveRecursiveCall();
  return result;
}

void SpecializedFunction::Traverse(Visitor& visit) const {
  visit(signature_);
  visit(cache_.owner);
  visit(on_miss_);
}

}  // namespace sotguard
