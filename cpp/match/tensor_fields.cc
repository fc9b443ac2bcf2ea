#include "match/tensor_fields.h"

#include <pybind11/pybind11.h>

#include <algorithm>

#include "base/user_code.h"
#include "match/numpy_api.h"

namespace sotguard {
namespace {

using Getter = py::object (*)(py::handle);

// A string literal as a template argument, so that each getter interns its name once.
template <size_t kSize>
struct Literal {
  constexpr Literal(const char (&literal)[kSize]) {  // NOLINT(google-explicit-constructor)
    std::copy_n(literal, kSize, text);
  }
  char text[kSize]{};
};

template <Literal kName>
py::object Attribute(py::handle tensor) {
  static PyObject* const name = StaticName(kName.text);
  return py::getattr(tensor, name);
}

template <Literal kName>
py::object Method(py::handle tensor) {
  return Attribute<kName>(tensor)();
}

// By number, since reading `flags.writeable` of a broadcast array can warn.
template <int kFlag>
py::object Flag(py::handle array) {
  return py::bool_((py::cast<int64_t>(Attribute<"num">(Attribute<"flags">(array))) & kFlag) != 0);
}

template <Getter kGet>
py::object AsTuple(py::handle tensor) {
  return py::tuple(kGet(tensor));
}

// For objects that are mutable or have no `==`.
template <Getter kGet>
py::object AsText(py::handle tensor) {
  const py::object value = kGet(tensor);
  return value.is_none() ? value : py::str(value);
}

constexpr TensorField kDtype{"dtype", Attribute<"dtype">};
constexpr TensorField kShape{"shape", AsTuple<Attribute<"shape">>};
constexpr TensorField kStrides{"strides", AsTuple<Attribute<"strides">>};

py::object Nothing(py::handle /*tensor*/) { return py::none(); }
py::object Never(py::handle /*tensor*/) { return py::bool_(false); }
py::object Cpu(py::handle /*tensor*/) { return StealOrThrow(PyUnicode_InternFromString("cpu")); }

py::object PaddleRequiresGrad(py::handle tensor) {
  return py::bool_(!py::bool_(Attribute<"stop_gradient">(tensor)));
}

// This kind of nested tensor has no shape, but one for each of its parts.
bool HasPartShapes(py::handle tensor) {
  return py::bool_(Attribute<"is_nested">(tensor)) &&
         Attribute<"layout">(tensor).is(LoadedModule("torch").attr("strided"));
}

py::object TorchShape(py::handle tensor) {
  if (HasPartShapes(tensor)) return py::make_tuple(py::none()) * Method<"dim">(tensor);
  // An uninitialised parameter refuses to give its shape, but gives its size.
  const py::object shape = kShape.Read(tensor);
  return shape.is_none() ? AsTuple<Method<"size">>(tensor) : shape;
}

py::object TorchPartShapes(py::handle tensor) {
  if (!HasPartShapes(tensor)) return py::none();
  return py::str(Method<"tolist">(Method<"_nested_tensor_size">(tensor)));
}

// They also tell apart inference, batched, functional and zero tensors.
py::object TorchDispatchKeys(py::handle tensor) {
  return LoadedModule("torch._C").attr("_dispatch_keys")(tensor);
}

constexpr TensorField kNumPyFields[] = {
    {"device", Cpu, true},
    {"requires_grad", Never, true},
    {"writeable", Flag<NPY_ARRAY_WRITEABLE>},
    {"aligned", Flag<NPY_ARRAY_ALIGNED>},
};

constexpr TensorField kTorchFields[] = {
    {"device", Attribute<"device">},  {"requires_grad", Attribute<"requires_grad">},
    {"layout", Attribute<"layout">},  {"is_conj", Method<"is_conj">},
    {"is_neg", Method<"is_neg">},     {"sparse_dim", Method<"sparse_dim">},
    {"part_shapes", TorchPartShapes}, {"dispatch_keys", AsText<TorchDispatchKeys>},
};

constexpr TensorField kPaddleFields[] = {
    {"device", Attribute<"place">},
    {"requires_grad", PaddleRequiresGrad},
    {"layout", Attribute<"layout">},
    {"is_dense", Method<"is_dense">},
    {"is_sparse_coo", Method<"is_sparse_coo">},
    {"is_sparse_csr", Method<"is_sparse_csr">},
    {"is_dist", Method<"is_dist">},
    {"process_mesh", AsText<Attribute<"process_mesh">>},
    {"placements", AsText<Attribute<"placements">>},
};

constexpr TensorField kJaxFields[] = {
    {"device", Attribute<"device">, true},
    {"requires_grad", Never, true},
    {"weak_type", Attribute<"weak_type">},
    {"sharding", Attribute<"sharding">},
};

constexpr TensorField kOtherFields[] = {
    {"device", Attribute<"device">},
    {"requires_grad", Attribute<"requires_grad">},
    {"weak_type", Attribute<"weak_type">},
};

constexpr TensorFields kNumPy{kDtype, kShape, kStrides, kNumPyFields};
constexpr TensorFields kTorch{
    kDtype, {"shape", TorchShape}, {"strides", AsTuple<Method<"stride">>}, kTorchFields};
constexpr TensorFields kPaddle{kDtype, kShape, kStrides, kPaddleFields};
constexpr TensorFields kJax{kDtype, kShape, {"strides", Nothing}, kJaxFields};
constexpr TensorFields kOther{kDtype, kShape, kStrides, kOtherFields};

}  // namespace

py::object TensorField::Read(py::handle tensor) const {
  try {
    return get(tensor);
  } catch (py::error_already_set& error) {
    error.restore();
    if (!ClearErrorAsMiss()) throw py::error_already_set();
    return py::none();
  }
}

const TensorFields& FieldsOf(Framework framework) {
  switch (framework) {
    case Framework::kNumPy:
      return kNumPy;
    case Framework::kTorch:
      return kTorch;
    case Framework::kPaddle:
      return kPaddle;
    case Framework::kJax:
      return kJax;
    default:
      return kOther;
  }
}

}  // namespace sotguard
