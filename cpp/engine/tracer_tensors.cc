// The fields of tensors that a trace reads in place.
#include <array>
#include <bit>

#include "cpython/scalars.h"
#include "engine/tracer.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

template <bool kElements, bool kBytes>
bool CountInArray(uintptr_t object, uintptr_t /*unused*/, uintptr_t* result) {
  auto* array = Cell(object, 0).as<PyArrayObject>();
  *result = (kElements ? PyArray_SIZE(array) : 1) * (kBytes ? PyArray_ITEMSIZE(array) : 1);
  return true;
}

constexpr std::array<std::pair<const char*, Computation>, 3> kArrayCounts{{
    {"size", CountInArray<true, false>},
    {"itemsize", CountInArray<false, true>},
    {"nbytes", CountInArray<true, true>},
}};

// Not `writeable`, whose getter may warn.
constexpr std::array<std::pair<const char*, unsigned>, 3> kArrayFlags{{
    {"c_contiguous", NPY_ARRAY_C_CONTIGUOUS},
    {"f_contiguous", NPY_ARRAY_F_CONTIGUOUS},
    {"aligned", NPY_ARRAY_ALIGNED},
}};

}  // namespace

Traced Tracer::TensorField(const Expr& expr, const TensorMemory& tensor, Cell object) {
  if (IsNamed(expr, "shape")) return {Traced::kShape, object, {}};
  if (Py_IS_TYPE(object.object(), NdarrayType())) {
    if (IsNamed(expr, "strides")) return {Traced::kStrides, object, {}};
    if (IsNamed(expr, "flags")) return {Traced::kFlags, object, {}};
    if (IsNamed(expr, "dtype")) return {Traced::kObject, ReadDtype(witness_, object), {}};
    for (const auto& [name, count] : kArrayCounts) {
      if (IsNamed(expr, name)) return Computed(Traced::kInteger, count, object);
    }
  }
  const bool is_torch = tensor.framework() == Framework::kTorch;
  if ((is_torch || Py_IS_TYPE(object.object(), NdarrayType())) && IsNamed(expr, "ndim")) {
    return Constant(Traced::kInteger, tensor.ExpectRank(witness_));
  }
  if (tensor.framework() != Framework::kNumPy &&
      IsNamed(expr, is_torch ? "requires_grad" : "stop_gradient")) {
    return Constant(Traced::kBoolean, tensor.ExpectRequiresGrad(witness_, object) == is_torch);
  }
  return {};
}

Traced Tracer::ArrayFlag(const Expr& expr, Cell array) {
  for (const auto& [name, flag] : kArrayFlags) {
    if (!IsNamed(expr, name)) continue;
    witness_.ExpectBits(array, offsetof(PyArrayObject_fields, flags), std::countr_zero(flag), 1);
    return Constant(Traced::kBoolean, PyArray_CHKFLAGS(array.as<PyArrayObject>(), int(flag)));
  }
  return {};
}

Traced Tracer::AlongAxis(const Expr& expr, const Traced& axes) {
  const Expr& key = *expr.operands[1];
  const std::optional<int64_t> axis =
      key.kind == ExprKind::kConstant ? SmallInteger(key.payload.ptr()) : std::nullopt;
  if (!axis) return {};
  const TensorMemory tensor = TensorMemory::Open(witness_, axes.cell);
  const int64_t rank = tensor.ExpectRank(witness_);
  if (*axis < -rank || *axis >= rank) return {Traced::kAbsent, {}, {}};
  const Axes all = axes.kind == Traced::kShape ? tensor.Sizes(witness_) : tensor.Strides(witness_);
  return {Traced::kInteger, all.ExpectAtLeast(witness_, (*axis + rank) % rank, INT64_MIN), {}};
}

py::object Tracer::PinShape(const Traced& shape) {
  const TensorMemory tensor = TensorMemory::Open(witness_, shape.cell);
  // The others' shapes are of classes of their own.
  if (tensor.framework() != Framework::kNumPy) return {};
  py::tuple dimensions(tensor.ExpectRank(witness_));
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const Axes sizes = tensor.Sizes(witness_);
    sizes.Expect(witness_, axis);
    PyTuple_SET_ITEM(dimensions.ptr(), axis, py::int_(sizes[axis]).release().ptr());
  }
  return dimensions;
}

}  // namespace sotguard
