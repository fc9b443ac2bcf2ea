#include "dispatch/hook_binding.h"

#include <unordered_map>

#include "cpython/eval_frame.h"
#include "engine/hook_frame.h"

namespace sotguard {
namespace {

[[noreturn]] void Refuse(const char* format, PyCodeObject* source, PyCodeObject* target,
                         PyObject* name) {
  const py::object reason = StealOrThrow(PyUnicode_FromFormat(format, name));
  PyErr_Format(PyExc_TypeError, "cannot run %U in place of %U: %U", target->co_qualname,
               source->co_qualname, reason.ptr());
  throw py::error_already_set();
}

bool CountsUpFrom(const std::vector<int>& origins, int first) {
  for (const int origin : origins) {
    if (origin != first++) return false;
  }
  return true;
}

}  // namespace

const std::shared_ptr<const Binding>& Binding::Between(PyCodeObject* source, PyCodeObject* target) {
  using Kept = std::shared_ptr<const Binding>;
  static const CodeSlot slot([](void* kept) { delete static_cast<Kept*>(kept); });

  const auto* kept = static_cast<const Kept*>(slot.Get(target));
  if (kept != nullptr && (*kept)->IsFor(source)) return *kept;
  auto fresh = std::make_unique<Kept>(std::make_shared<const Binding>(source, target));
  slot.Set(target, fresh.get());
  return *fresh.release();
}

Binding::Binding(PyCodeObject* source, PyCodeObject* target)
    : source_names_(Own(VariableNames(source))),
      source_arguments_(ArgumentCount(source)),
      source_free_variables_(source->co_nfreevars) {
  if ((target->co_flags & CO_OPTIMIZED) == 0) {
    Refuse("%R is a module or class body, not a function", source, target, target->co_name);
  }
  std::unordered_map<PyObject*, int> origins;
  for (int i = 0; i < source_arguments_; ++i) origins.emplace(VariableName(source, i), i);
  for (int i = 0; i < source_free_variables_; ++i) {
    origins.emplace(VariableName(source, FirstFreeVariable(source) + i), source_arguments_ + i);
  }

  for (int i = 0; i < target->co_nlocalsplus; ++i) {
    const bool is_free = i >= FirstFreeVariable(target);
    const auto found = origins.find(VariableName(target, i));
    if (found == origins.end() && (is_free || i < ArgumentCount(target))) {
      Refuse("the frame has no variable %R", source, target, VariableName(target, i));
    }
    (is_free ? closure_origins_ : variable_origins_)
        .push_back(found == origins.end() ? kUnbound : found->second);
  }
  while (!variable_origins_.empty() && variable_origins_.back() == kUnbound) {
    variable_origins_.pop_back();
  }

  layouts_agree_ = ArgumentCount(target) == source_arguments_ &&
                   std::ssize(variable_origins_) == source_arguments_ &&
                   std::ssize(closure_origins_) == source_free_variables_ &&
                   CountsUpFrom(variable_origins_, 0) &&
                   CountsUpFrom(closure_origins_, source_arguments_);
}

bool Binding::IsFor(PyCodeObject* source) const {
  return VariableNames(source) == source_names_.ptr() &&
         ArgumentCount(source) == source_arguments_ &&
         source->co_nfreevars == source_free_variables_;
}

std::vector<py::object> Binding::Variables(const Frame& entering, PyCodeObject* target) const {
  std::vector<py::object> values(variable_origins_.size());
  for (int i = 0; i < std::ssize(values); ++i) {
    const int origin = variable_origins_[i];
    if (origin == kUnbound) continue;
    values[i] =
        Own(origin < source_arguments_
                ? ArgumentAt(entering, origin)
                : PyCell_GET(PyTuple_GET_ITEM(entering.closure, origin - source_arguments_)));
    // Bytecode reads its arguments unchecked.
    if (!values[i] && i < ArgumentCount(target)) {
      Refuse("the free variable %R has no value", entering.code, target, VariableName(target, i));
    }
  }
  return values;
}

py::object Binding::Closure(const Frame& entering) const {
  if (closure_origins_.empty()) return {};
  if (layouts_agree_) return Own(entering.closure);
  py::object closure = StealOrThrow(PyTuple_New(std::ssize(closure_origins_)));
  for (int i = 0; i < std::ssize(closure_origins_); ++i) {
    const int origin = closure_origins_[i];
    py::object cell = origin < source_arguments_
                          ? StealOrThrow(PyCell_New(ArgumentAt(entering, origin)))
                          : Own(PyTuple_GET_ITEM(entering.closure, origin - source_arguments_));
    PyTuple_SET_ITEM(closure.ptr(), i, cell.release().ptr());
  }
  return closure;
}

}  // namespace sotguard
