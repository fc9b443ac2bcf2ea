// Walks an expression, and reads the steps of its paths.
#include "engine/tracer.h"

#include "cpython/attributes.h"
#include "engine/evaluator.h"

namespace sotguard {

Traced::Traced(const Read& read) : cell(read.value), self(read.self) {
  if (read.kind == Read::kValue) kind = kObject;
  if (read.kind == Read::kMethod) kind = kMethod;
  if (read.kind == Read::kAbsent) kind = kAbsent;
}

Traced Tracer::Resolve(Expr& root) {
  struct Visit {
    Expr* expr;
    size_t operands_done;
  };
  std::vector<Visit> path{{&root, 0}};
  std::vector<Traced> operands;
  while (!known_.contains(&root)) {
    Expr& expr = *path.back().expr;
    size_t& done = path.back().operands_done;
    std::optional<Traced> value;
    if (done < expr.operands.size()) {
      const auto found = known_.find(expr.operands[done].get());
      if (found == known_.end()) {
        path.push_back({expr.operands[done].get(), 0});
        continue;
      }
      ++done;
      if (IsJunction(expr)) value = ShortCircuit(expr, found->second.value);
    } else {
      operands.clear();
      for (const Rc<Expr>& operand : expr.operands) operands.push_back(known_[operand.get()].value);
      const uint32_t before = recorder_.size();
      value = Step(expr, operands);
      if (value->kind == Traced::kOpaque) recorder_.Truncate(before);
    }
    if (!value) continue;
    known_[&expr].value = *value;
    path.pop_back();
  }
  return known_[&root].value;
}

// Nothing if the junction goes on to its next operand. A trace holds only where it stops alike.
std::optional<Traced> Tracer::ShortCircuit(const Expr& junction, const Traced& operand) {
  if (!operand.is_known()) return operand;
  const std::optional<bool> truth = Truth(operand);
  if (truth == (junction.kind == ExprKind::kAll)) return std::nullopt;
  return Traced::Boolean(truth);
}

void Tracer::SeedFrom(Expr& expr) {
  std::vector<Expr*> waiting{&expr};
  while (!waiting.empty()) {
    Expr* next = waiting.back();
    waiting.pop_back();
    const auto found = known_.find(next);
    if (found == known_.end() || next->kind == ExprKind::kConstant) continue;
    Known& known = found->second;
    if (std::exchange(known.seeded, true)) continue;
    if (known.value.kind == Traced::kObject) {
      seeds_.push_back({next, known.value.cell});
      continue;
    }
    for (const Rc<Expr>& operand : next->operands) waiting.push_back(operand.get());
  }
}

Traced Tracer::Step(const Expr& expr, Operands operands) {
  if (IsFrameGlobals(expr)) {
    const Cell globals = witness_.Follow(frame_, offsetof(Frame, globals));
    return globals ? Traced(Traced::kObject, globals) : Traced();
  }
  for (const Traced& operand : operands) {
    if (!operand.is_known()) return operand;
  }
  PyObject* payload = expr.payload.ptr();
  switch (expr.kind) {
    case ExprKind::kConstant:
      return {Traced::kObject, payload, true};
    case ExprKind::kAttribute:
      return Attribute(operands[0], payload);
    case ExprKind::kItem:
      if (PyObject* key = operands[1].constant_object();
          operands[0].kind != Traced::kObject || (key != nullptr && PySlice_Check(key))) {
        return Subscript(operands[0], operands[1]);
      }
      return StepFromObjects(expr, operands);
    case ExprKind::kOperator:
      return Operate(*expr.op, operands);
    case ExprKind::kCall:
      return Call(expr, operands);
    case ExprKind::kMethodCall:
      return CallMethod(operands[0], payload, operands.subspan(1));
    case ExprKind::kTuple:
      return NewSequence({true, false, {operands.begin(), operands.end()}});
    case ExprKind::kAny:
    case ExprKind::kAll:
      return Traced::Boolean(expr.kind == ExprKind::kAll);
    default:
      return StepFromObjects(expr, operands);
  }
}

Traced Tracer::StepFromObjects(const Expr& expr, Operands operands) {
  std::vector<Cell> cells;
  for (const Traced& operand : operands) {
    if (operand.kind != Traced::kObject) return {};
    cells.push_back(operand.cell);
  }
  return Traced(ReadStep(witness_, expr, frame_, cells));
}

Traced Tracer::Attribute(const Traced& owner, PyObject* name) {
  if (owner.kind == Traced::kMethod) {
    if (IsNamed(name, "__func__")) return {Traced::kObject, owner.cell};
    if (IsNamed(name, "__self__")) return {Traced::kObject, owner.self};
    if (_PyType_Lookup(&PyMethod_Type, name) != nullptr) return {};
    return Traced(ReadAttribute(witness_, owner.cell, name));
  }
  if (owner.kind == Traced::kFlags) return ArrayFlag(owner.cell, name);
  if (owner.kind == Traced::kDevice) return DeviceField(owner.cell, name);
  if (owner.kind != Traced::kObject) return {};
  if (const Traced field = DtypeField(owner.cell, name); field.is_known()) return field;
  if (const TensorMemory tensor = TensorMemory::Open(witness_, owner.cell)) {
    const Traced field = TensorField(tensor, owner.cell, name);
    if (field.kind != Traced::kOpaque) return field;
  }
  return Traced(ReadAttribute(witness_, owner.cell, name));
}

Traced Tracer::Computed(Traced::Kind kind, Computation computation, Cell first, Cell second) {
  const std::optional<Cell> result =
      computation != nullptr ? recorder_.Compute(computation, first, second) : std::nullopt;
  return result ? Traced(kind, *result) : Traced();
}

}  // namespace sotguard
