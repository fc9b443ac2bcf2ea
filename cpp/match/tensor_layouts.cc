#include "match/tensor_layouts.h"

#include <dlfcn.h>
#include <pybind11/pybind11.h>

#include <string>

#include "match/frameworks.h"

namespace sotguard {
namespace {

// Torch asserts that a TensorImpl is no larger.
constexpr ptrdiff_t kLargestTorchImpl = 208;

uintptr_t AddressOf(py::handle object) { return reinterpret_cast<uintptr_t>(object.ptr()); }

// Where `word` first occurs among the words from `first` up to `end`, or 0.
ptrdiff_t FindWord(uintptr_t object, ptrdiff_t first, ptrdiff_t end, uintptr_t word) {
  for (ptrdiff_t offset = first; offset < end; offset += 8) {
    if (FieldAt<uintptr_t>(object, offset) == word) return offset;
  }
  return 0;
}

bool HoldsIntegers(uintptr_t object, ptrdiff_t offset, py::handle integers) {
  for (const py::handle integer : integers) {
    if (FieldAt<int64_t>(object, offset) != integer.cast<int64_t>()) return false;
    offset += 8;
  }
  return true;
}

template <typename Function>
bool FindLoadedFunction(const char* library, const char* symbol, Function*& function) {
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  function = reinterpret_cast<Function*>(loaded == nullptr ? nullptr : dlsym(loaded, symbol));
  return function != nullptr;
}

Evidence ConfirmedIf(bool agrees) { return agrees ? Evidence::kConfirmed : Evidence::kRefuted; }

}  // namespace

uint64_t TorchDtypeCode(py::handle dtype) {
  return FieldAt<uint8_t>(AddressOf(dtype), kPayloadOffset);
}

Evidence Examine(py::handle tensor, TorchLayout& layout) {
  const py::object torch = LoadedModule("torch");
  const auto rank = tensor.attr("ndim").cast<int64_t>();
  if (!tensor.attr("layout").is(torch.attr("strided")) || tensor.attr("is_nested").cast<bool>() ||
      rank > TorchLayout::kInlineRank) {
    return Evidence::kNone;
  }
  const auto impl = tensor.attr("_cdata").cast<uintptr_t>();
  const py::object keys = torch.attr("_C").attr("_dispatch_keys")(tensor);
  layout.handle = FindWord(AddressOf(tensor), kPayloadOffset, kPayloadOffset + 16, impl);
  layout.keys = FindWord(impl, 128, kLargestTorchImpl, keys.attr("raw_repr")().cast<uintptr_t>());
  if (layout.handle == 0 || layout.keys == 0 ||
      !FindLoadedFunction("libc10.so", "_ZNK3c1010TensorImpl13requires_gradEv",
                          layout.requires_grad) ||
      !FindLoadedFunction("libtorch_cpu.so", "_ZN2at4impl27torch_function_mode_enabledEv",
                          layout.has_function_mode)) {
    return Evidence::kRefuted;
  }
  if (TorchLayout::IsComputed(FieldAt<uint64_t>(impl, layout.format()))) return Evidence::kNone;
  const py::object device = tensor.attr("device");
  return ConfirmedIf(
      FieldAt<int64_t>(impl, layout.rank()) == rank &&
      HoldsIntegers(impl, layout.sizes(), tensor.attr("shape")) &&
      HoldsIntegers(impl, layout.strides(), tensor.attr("stride")()) &&
      FieldAt<int64_t>(impl, layout.storage_offset()) ==
          tensor.attr("storage_offset")().cast<int64_t>() &&
      FieldAt<int64_t>(impl, layout.element_count()) == tensor.attr("numel")().cast<int64_t>() &&
      TorchLayout::IsContiguous(FieldAt<uint64_t>(impl, layout.format())) ==
          tensor.attr("is_contiguous")().cast<bool>() &&
      FieldAt<uint16_t>(impl, layout.format()) == TorchDtypeCode(tensor.attr("dtype")) &&
      FieldAt<uint16_t>(impl, layout.format() + 2) ==
          FieldAt<uint16_t>(AddressOf(device), kPayloadOffset));
}

Evidence Examine(py::handle tensor, PaddleLayout& layout) {
  const py::object paddle = LoadedModule("paddle");
  // This layout has no landmark to search for, and a wrong one would follow a stray pointer.
  if (!paddle.attr("__version__").cast<std::string>().starts_with("3.3.")) {
    return Evidence::kRefuted;
  }
  if (!tensor.attr("is_dense")().cast<bool>() ||
      !tensor.attr("_is_dense_tensor_hold_allocation")().cast<bool>()) {
    return Evidence::kNone;
  }
  const auto impl = FieldAt<uintptr_t>(AddressOf(tensor), kPayloadOffset);
  const py::object shape = tensor.attr("shape");
  const py::object strides = tensor.attr("strides");
  const py::object scratch = tensor.attr("detach")();
  for (const bool flag : {false, true}) {
    scratch.attr("stop_gradient") = flag;
    const auto record = FieldAt<uintptr_t>(AddressOf(scratch), PaddleLayout::kAutograd);
    if (record == 0 || FieldAt<int32_t>(record, PaddleLayout::kStopGradient) != int32_t{flag}) {
      return Evidence::kRefuted;
    }
  }
  layout.dense_vtable = FieldAt<uintptr_t>(impl, 0);
  layout.may_reorder_axes = paddle.attr("is_compiled_with_cuda")().cast<bool>();
  return ConfirmedIf(FieldAt<uint32_t>(impl, PaddleLayout::kRank) == py::len(shape) &&
                     FieldAt<uint32_t>(impl, PaddleLayout::kStridesRank) == py::len(strides) &&
                     HoldsIntegers(impl, PaddleLayout::kSizes, shape) &&
                     HoldsIntegers(impl, PaddleLayout::kStrides, strides) &&
                     FieldAt<int32_t>(impl, PaddleLayout::kFormat) ==
                         PaddleDtypeCode(tensor.attr("dtype")) &&
                     FieldAt<int8_t>(FieldAt<uintptr_t>(impl, PaddleLayout::kAllocation),
                                     PaddleLayout::kPlace + 1) ==
                         tensor.attr("place").attr("_type")().cast<int>());
}

int64_t PaddleDtypeCode(py::handle dtype) {
  const py::object data_type = LoadedClass("paddle.base.libpaddle", "DataType");
  if (!data_type) return -1;
  py::object found = Own(dtype.ptr());
  if (!HasClass(dtype, data_type)) {
    const py::object var_desc = LoadedClass("paddle.base.libpaddle", "VarDesc");
    if (!var_desc || !HasClass(dtype, py::object(var_desc.attr("VarType")))) return -1;
    found = LoadedModule("paddle.pir.core").attr("vartype_to_datatype").attr("get")(dtype);
  }
  return found.is_none() ? -1 : py::int_(found).cast<int64_t>();
}

}  // namespace sotguard
