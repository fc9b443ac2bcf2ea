#include "engine/evaluator.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "cpython/attributes.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "cpython/types.h"
#include "engine/frames.h"
#include "match/protocols.h"
#include "match/tensor.h"
#include "match/tensor_memory.h"

namespace sotguard {
namespace {

// An evaluator is reused, so it lets go of the room that one huge lookup needed.
constexpr size_t kMostRoomKept = 1 << 16;

// So that a trace can read the tensor's metadata in place. False, with an error set, on failure.
bool LearnIfTensor(PyObject* object) {
  return !IsTensor(object) || WithErrorsAs(false, [&] {
    TensorMemory::Learn(object);
    return true;
  });
}

py::object GetAttribute(PyObject* object, PyObject* name) {
  return LearnIfTensor(object) ? Steal(PyObject_GetAttr(object, name)) : py::object();
}

py::object GetField(PyObject* object, PyObject* name) {
  const py::object fields = Steal(InstanceDict(object));
  py::object value = fields ? Own(PyDict_GetItemWithError(fields.ptr(), name)) : py::object();
  if (!value && PyErr_Occurred() == nullptr) {
    PyErr_Format(PyExc_AttributeError, "'%s' object has no field %R", Py_TYPE(object)->tp_name,
                 name);
  }
  return value;
}

py::object Call(const Expr& call, std::span<const Cell> operands) {
  std::array<PyObject*, 4> few{};
  std::vector<PyObject*> many(operands.size() > few.size() ? operands.size() : 0);
  PyObject** arguments = many.empty() ? few.data() : many.data();
  std::ranges::transform(operands, arguments, [](Cell operand) { return operand.object(); });
  const bool is_method = call.kind == ExprKind::kMethodCall;
  const bool reads_attribute = is_method || call.builtin == Builtin::kHasAttribute ||
                               call.builtin == Builtin::kAttributeOrDefault;
  if (reads_attribute && !LearnIfTensor(arguments[0])) {
    return {};
  }
  if (Py_EnterRecursiveCall(" in a CallExprNode") != 0) return {};
  const auto invoke = is_method ? PyObject_VectorcallMethod : PyObject_Vectorcall;
  py::object result = Steal(invoke(call.payload.ptr(), arguments, operands.size(), nullptr));
  Py_LeaveRecursiveCall();
  return result;
}

py::object MakeTuple(std::span<const Cell> items) {
  py::object tuple = Steal(PyTuple_New(std::ssize(items)));
  for (size_t i = 0; tuple && i < items.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(items[i].object()));
  }
  return tuple;
}

py::object StepThroughPython(const Expr& expr, const Frame& frame, std::span<const Cell> operands) {
  PyObject* payload = expr.payload.ptr();
  switch (expr.kind) {
    case ExprKind::kLocal:
      return GetLocal(frame, payload);
    case ExprKind::kGlobal:
      return GetGlobal(frame, payload);
    case ExprKind::kFrame:
      return GetFrameObject(frame);
    case ExprKind::kAttribute:
      return GetAttribute(operands[0].object(), payload);
    case ExprKind::kField:
      return GetField(operands[0].object(), payload);
    case ExprKind::kItem:
      return Steal(GetItemWithoutInserting(operands[0].object(), operands[1].object()));
    case ExprKind::kOperator:
      return Steal(expr.op->on_objects(operands[0].object(), operands.back().object()));
    case ExprKind::kTuple:
      return MakeTuple(operands);
    default:
      return Call(expr, operands);
  }
}

Read::Kind QuietIf(bool quiet) { return quiet ? Read::kQuiet : Read::kUserCode; }

Read ReadCall(Witness witness, const Expr& call, std::span<const Cell> operands) {
  if (operands.empty()) return ReadReferent(witness, call.payload.ptr());
  if (call.builtin == Builtin::kType) return Cell(witness.ExpectType(operands[0]));
  if (call.builtin == Builtin::kLen) {
    return QuietIf(FindLengthOffset(Witness(), operands[0]).has_value());
  }
  return QuietIf(call.builtin == Builtin::kId || call.builtin == Builtin::kCallable);
}

Read ReadAttributeNow(const Expr& expr, PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  // Finding out that a property must be called takes about as long as calling it.
  if (type->tp_version_tag == expr.called_property_in && expr.called_property_in != 0) {
    return Read::kUserCode;
  }
  const Read read = ReadAttribute(Witness(), object, expr.payload.ptr());
  if (read.kind == Read::kQuiet) return QuietIf(!TensorMemory::MayInterceptGetters(object));
  if (read.kind == Read::kUserCode) {
    const PyObject* attribute = _PyType_Lookup(type, expr.payload.ptr());
    if (attribute != nullptr && attribute->ob_type == &PyProperty_Type) {
      expr.called_property_in = type->tp_version_tag;
    }
  }
  return read;
}

}  // namespace

Read ReadStep(Witness witness, const Expr& expr, Cell frame, std::span<const Cell> operands) {
  PyObject* payload = expr.payload.ptr();
  switch (expr.kind) {
    case ExprKind::kConstant:
      return Cell(payload);
    case ExprKind::kLocal:
      return ReadLocal(witness, frame, payload);
    case ExprKind::kGlobal:
      return ReadGlobal(witness, frame, payload);
    case ExprKind::kFrame:
      return Read::kQuiet;
    case ExprKind::kAttribute:
      return witness.recording() ? ReadAttribute(witness, operands[0], payload)
                                 : ReadAttributeNow(expr, operands[0].object());
    case ExprKind::kField:
      return ReadField(witness, operands[0], payload);
    case ExprKind::kItem:
      // A trace can only keep a key that the program itself keeps alive.
      if (witness.recording() && expr.operands[1]->kind != ExprKind::kConstant) return Read::kQuiet;
      return ReadItem(witness, operands[0], operands[1].object());
    case ExprKind::kOperator:
      return QuietIf(expr.op->result == Operator::kIdentity ||
                     std::ranges::all_of(operands, IsPlainKey, &Cell::object));
    case ExprKind::kCall:
      return ReadCall(witness, expr, operands);
    case ExprKind::kMethodCall:
      return Read::kUserCode;
    case ExprKind::kTuple:
      return Read::kQuiet;
    default:  // A junction that no operand has cut short.
      return Cell(expr.kind == ExprKind::kAll ? Py_True : Py_False);
  }
}

void Evaluator::Start(const Frame& frame) {
  static uint64_t started = 0;
  frame_ = &frame;
  id_ = ++started;
}

void Evaluator::Finish() {
  held_.clear();
  if (held_.capacity() > kMostRoomKept) *this = Evaluator();
}

py::object Evaluator::Step(const Expr& expr, std::span<const Cell> operands, bool raises) const {
  const Read read = ReadStep(Witness(), expr, frame_, operands);
  if (read.kind == Read::kValue) return Own(read.value.object());
  if (read.kind == Read::kAbsent && !raises) return {};
  if (read.kind == Read::kMethod) {
    // Allocating can start a collection, whose finalizers could free the function.
    const py::object function = Own(read.value.object());
    const py::object self = Own(read.self.object());
    return Steal(PyMethod_New(function.ptr(), self.ptr()));
  }
  py::object value = CallOut([&] { return StepThroughPython(expr, *frame_, operands); });
  if (read.kind == Read::kUserCode) NoteUserCode();
  return value;
}

std::optional<py::object> Evaluator::ShortCircuit(const Expr& junction, bool is_last) {
  const int truth = TestTruth(values_.back().object());
  if (truth == int{junction.kind == ExprKind::kAll}) return std::nullopt;
  skipped_operand_ |= !is_last;
  return truth < 0 ? py::object() : Own(truth != 0 ? Py_True : Py_False);
}

PyObject* Evaluator::Evaluate(Expr& root, bool raises) {
  if (Knows(root)) return root.value;
  path_.assign(1, {&root, 0, user_code_epoch});
  values_.clear();
  while (!path_.empty()) {
    Expr& expr = *path_.back().expr;
    const size_t done = path_.back().operands_done++;
    std::optional<py::object> settled;
    if (done > 0 && IsJunction(expr)) settled = ShortCircuit(expr, done == expr.operands.size());
    if (!settled && done < expr.operands.size()) {
      Expr& operand = *expr.operands[done];
      if (operand.kind == ExprKind::kConstant) {
        values_.emplace_back(operand.payload.ptr());
      } else if (!Knows(operand)) {
        path_.push_back({&operand, 0, user_code_epoch});
      } else if (operand.value != nullptr) {
        values_.emplace_back(operand.value);
      } else {
        return nullptr;
      }
      continue;
    }
    py::object value =
        settled ? std::move(*settled) : Step(expr, std::span(values_).last(done), raises);
    Remember(expr, value.ptr(), path_.back().first_epoch != user_code_epoch);
    if (!value) return nullptr;
    values_.resize(values_.size() - done);
    values_.emplace_back(value.ptr());
    held_.push_back(std::move(value));
    path_.pop_back();
  }
  return values_[0].object();
}

int Evaluator::Run(Test& test) {
  test_epoch_ = user_code_epoch;
  skipped_operand_ = false;
  int answer = 1;
  operands_.clear();
  for (const Rc<Expr>& operand : test.operands) {
    last_operand_ = Evaluate(*operand, false);
    if (last_operand_ == nullptr) {
      answer = PyErr_Occurred() != nullptr ? -1 : 0;
      break;
    }
    operands_.push_back(last_operand_);
  }
  if (answer == 1 && test.predicate != nullptr) answer = test.predicate->TestAll(operands_);
  if (test_epoch_ != user_code_epoch || skipped_operand_) test.may_run_user_code = true;
  return ErrorAsMiss(answer);
}

}  // namespace sotguard
