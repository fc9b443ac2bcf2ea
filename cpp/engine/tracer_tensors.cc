// The fields of tensors that a trace reads in place.
#include <array>
#include <bit>

#include "cpython/scalars.h"
#include "engine/tracer.h"
#include "match/numpy_dtype.h"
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

// Torch's number for that kind of device. The CPU's is 0.
constexpr uint8_t kCuda = 1;

// Not `writeable`, whose getter may warn.
constexpr std::array<std::pair<const char*, unsigned>, 3> kArrayFlags{{
    {"c_contiguous", NPY_ARRAY_C_CONTIGUOUS},
    {"f_contiguous", NPY_ARRAY_F_CONTIGUOUS},
    {"aligned", NPY_ARRAY_ALIGNED},
}};

}  // namespace

Traced Tracer::TensorField(const TensorMemory& tensor, Cell object, PyObject* name) {
  if (!tensor.ProveGettersAgree(witness_)) return {};
  if (IsNamed(name, "shape")) return {Traced::kShape, object};
  const bool is_ndarray = Py_IS_TYPE(object.object(), NdarrayType());
  if (is_ndarray) {
    if (IsNamed(name, "strides")) return {Traced::kStrides, object};
    if (IsNamed(name, "flags")) return {Traced::kFlags, object};
    if (IsNamed(name, "dtype")) return {Traced::kObject, ReadDtype(witness_, object)};
    for (const auto& [text, count] : kArrayCounts) {
      if (IsNamed(name, text)) return Computed(Traced::kInteger, count, object);
    }
  }
  const bool is_torch = tensor.framework() == Framework::kTorch;
  if ((is_torch || is_ndarray) && IsNamed(name, "ndim")) {
    return Traced::Integer(tensor.ExpectRank(witness_));
  }
  if (tensor.framework() != Framework::kNumPy &&
      IsNamed(name, is_torch ? "requires_grad" : "stop_gradient")) {
    return Traced::Boolean(tensor.ExpectRequiresGrad(witness_, object) == is_torch);
  }
  if (is_torch && IsNamed(name, "device")) return {Traced::kDevice, object};
  if (is_torch && IsNamed(name, "is_cuda")) {
    return Traced::Boolean((tensor.ExpectTorchDevice(witness_) & 0xFF) == kCuda);
  }
  if (is_torch && IsNamed(name, "dtype")) {
    if (PyObject* dtype = tensor.ExpectTorchDtype(witness_)) return {Traced::kObject, dtype, true};
  }
  return {};
}

Traced Tracer::ArrayFlag(Cell array, PyObject* name) {
  for (const auto& [text, flag] : kArrayFlags) {
    if (!IsNamed(name, text)) continue;
    witness_.ExpectBits(array, offsetof(PyArrayObject_fields, flags), std::countr_zero(flag), 1);
    return Traced::Boolean(PyArray_CHKFLAGS(array.as<PyArrayObject>(), int(flag)));
  }
  return {};
}

Traced Tracer::DtypeField(Cell dtype, PyObject* name) {
  PyTypeObject* type = Py_TYPE(dtype.object());
  if (!PyArray_DescrCheck(dtype.object()) || !IsNumber(dtype.as<PyArray_Descr>()) ||
      PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) {
    return {};
  }
  // Each of NumPy's numbers has a class of dtypes to itself, which settles both.
  witness_.ExpectType(dtype);
  const auto* number = dtype.as<PyArray_Descr>();
  if (IsNamed(name, "itemsize")) return Traced::Integer(PyDataType_ELSIZE(number));
  if (!IsNamed(name, "kind")) return {};
  // CPython keeps each such string for good.
  return {Traced::kText, Steal(PyUnicode_FromOrdinal(number->kind)).ptr()};
}

Traced Tracer::DeviceField(Cell tensor, PyObject* name) {
  static const std::array kinds{StaticName("cpu"), StaticName("cuda")};
  if (!IsNamed(name, "type")) return {};
  const uint8_t kind = TensorMemory::Open(witness_, tensor).ExpectTorchDevice(witness_) & 0xFF;
  return kind <= kCuda ? Traced(Traced::kText, kinds[kind]) : Traced();
}

Traced Tracer::TorchMethod(Cell tensor, PyObject* name, Operands arguments) {
  const TensorMemory memory = TensorMemory::Open(witness_, tensor);
  if (memory.framework() != Framework::kTorch || !memory.ProveGettersAgree(witness_) ||
      arguments.size() > 1)
    return {};
  const bool is_size = IsNamed(name, "size");
  if (is_size || IsNamed(name, "stride")) {
    const Traced axes(is_size ? Traced::kShape : Traced::kStrides, tensor);
    if (arguments.empty()) return axes;
    const std::optional<int64_t> axis = SmallInteger(arguments[0].cell.object());
    return axis ? AlongAxis(axes, *axis) : Traced();
  }
  if (!arguments.empty()) return {};
  if (IsNamed(name, "dim")) return Traced::Integer(memory.ExpectRank(witness_));
  if (IsNamed(name, "numel")) return {Traced::kInteger, memory.FollowTorchElementCount(witness_)};
  if (IsNamed(name, "storage_offset"))
    return {Traced::kInteger, memory.FollowTorchStorageOffset(witness_)};
  if (IsNamed(name, "is_contiguous"))
    return Traced::Boolean(memory.ExpectTorchContiguous(witness_));
  return {};
}

Traced Tracer::AlongAxis(const Traced& axes, int64_t axis) {
  const TensorMemory tensor = TensorMemory::Open(witness_, axes.cell);
  const int64_t rank = tensor.ExpectRank(witness_);
  if (axis < -rank || axis >= rank) return Traced::kAbsent;
  const Axes all = axes.kind == Traced::kShape ? tensor.Sizes(witness_) : tensor.Strides(witness_);
  return {Traced::kInteger, all.ExpectAtLeast(witness_, (axis + rank) % rank, INT64_MIN)};
}

TracedSequence Tracer::AllAxes(const Traced& axes) {
  const TensorMemory tensor = TensorMemory::Open(witness_, axes.cell);
  TracedSequence all{true, tensor.framework() == Framework::kPaddle, {}};
  for (int64_t axis = 0; axis < tensor.ExpectRank(witness_); ++axis) {
    all.items.push_back(AlongAxis(axes, axis));
  }
  return all;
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
