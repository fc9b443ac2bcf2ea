#include "match/tensor_memory.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <vector>

#include "base/user_code.h"
#include "cpython/types.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

PyObject* dlpack_name = nullptr;

PyObject* ClassAttribute(PyTypeObject* type, PyObject* name) {
  return FindClassAttribute(Witness(), type, name);
}

// A framework's tensor class, and what a subclass must leave alone for the memory to be the truth.
// Its references are never released.
class BaseClass {
 public:
  bool known() const { return type_ != nullptr; }

  void Remember(py::handle type, std::initializer_list<const char*> getters) {
    for (const char* name : getters) getters_.push_back(StaticName(name));
    type_ = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  }

  // Getters go through the class attribute `name`, and these values of it change nothing.
  void AllowHooks(const char* name, std::initializer_list<py::handle> hooks) {
    hook_name_ = StaticName(name);
    for (const py::handle hook : hooks) harmless_hooks_.push_back(hook.inc_ref().ptr());
  }

  bool SpeaksFor(PyTypeObject* type) const {
    if (!known() || !PyType_IsSubtype(type, type_)) return false;
    if (type->tp_getattro != PyObject_GenericGetAttr) return false;
    if (hook_name_ != nullptr &&
        std::ranges::count(harmless_hooks_, ClassAttribute(type, hook_name_)) == 0) {
      return false;
    }
    return std::ranges::all_of(getters_, [&](PyObject* name) { return IsNative(type, name); });
  }

  Evidence evidence = Evidence::kNone;

 private:
  bool IsNative(PyTypeObject* type, PyObject* name) const {
    PyObject* found = ClassAttribute(type, name);
    return found != nullptr &&
           (Py_IS_TYPE(found, &PyGetSetDescr_Type) || Py_IS_TYPE(found, &PyMethodDescr_Type)) &&
           PyDescr_NAME(found) == name && PyType_IsSubtype(type_, PyDescr_TYPE(found));
  }

  PyTypeObject* type_ = nullptr;
  std::vector<PyObject*> getters_;
  PyObject* hook_name_ = nullptr;
  std::vector<PyObject*> harmless_hooks_;
};

BaseClass numpy_class;
BaseClass torch_class;
BaseClass paddle_class;

// By their codes. Torch has one object for each, and these references are never released.
std::array<PyObject*, 256> torch_dtypes{};

Framework ReadableFramework(PyTypeObject* type) {
  const auto reads = [&](const BaseClass& base) {
    return base.evidence == Evidence::kConfirmed && base.SpeaksFor(type);
  };
  if (reads(torch_class)) return Framework::kTorch;
  if (reads(paddle_class)) return Framework::kPaddle;
  return reads(numpy_class) ? Framework::kNumPy : Framework::kOther;
}

struct ClassifiedType {
  const PyTypeObject* type = nullptr;
  unsigned int version = 0;
  bool is_tensor = false;
  // Whose memory layout tells the truth about its instances.
  Framework framework = Framework::kOther;
};

std::array<ClassifiedType, 64> classified_types;

ClassifiedType& SlotOf(const PyTypeObject* type) {
  return classified_types[type->tp_version_tag % classified_types.size()];
}

ClassifiedType Classify(PyTypeObject* type) {
  const ClassifiedType& cached = SlotOf(type);
  if (cached.type == type && cached.version == type->tp_version_tag) [[likely]] {
    return cached;
  }
  const bool is_tensor = ClassAttribute(type, dlpack_name) != nullptr;
  const Framework framework = is_tensor ? ReadableFramework(type) : Framework::kOther;
  const bool has_version = ExpectUnchanged(Witness(), type) && type->tp_version_tag != 0;
  const ClassifiedType classified{type, type->tp_version_tag, is_tensor, framework};
  if (has_version) SlotOf(type) = classified;
  return classified;
}

void RememberTorch() {
  const py::object torch = LoadedModule("torch");
  const py::object type = torch.attr("Tensor");
  const py::object own_hook = type.attr("__dict__")["__torch_function__"];
  const py::object no_hook = torch.attr("_C").attr("_disabled_torch_function_impl");
  const py::object dtype_class = py::type::of(torch.attr("float32"));
  for (const py::handle value : py::list(torch.attr("__dict__").attr("values")())) {
    if (HasClass(value, dtype_class)) torch_dtypes[TorchDtypeCode(value)] = value.inc_ref().ptr();
  }
  torch_class.AllowHooks("__torch_function__", {own_hook, no_hook});
  torch_class.Remember(type, {"shape", "ndim", "dtype", "stride", "device", "requires_grad",
                              "layout", "is_cuda", "is_conj", "is_neg", "is_nested", "sparse_dim"});
}

void RememberPaddle() {
  paddle_class.Remember(LoadedClass("paddle", "Tensor"),
                        {"shape", "dtype", "strides", "place", "stop_gradient", "layout", "is_dist",
                         "is_dense", "_is_dense_tensor_hold_allocation"});
}

template <typename Layout>
void LearnFrom(py::handle tensor, BaseClass& base, void (*remember)(), Layout& layout) {
  if (base.evidence != Evidence::kNone) return;
  try {
    if (!base.known()) remember();
    if (!base.SpeaksFor(Py_TYPE(tensor.ptr()))) return;
    // Another thread may finish first, and must not then see a half-filled layout.
    Layout found;
    const Evidence evidence = Examine(tensor, found);
    if (base.evidence != Evidence::kNone) return;
    layout = found;
    base.evidence = evidence;
    if (evidence == Evidence::kConfirmed) classified_types = {};
  } catch (py::error_already_set& error) {
    // A tensor whose getters raise is no evidence.
    error.restore();
    if (!ClearErrorAsMiss()) throw py::error_already_set();
  } catch (const py::cast_error&) {  // NOLINT(bugprone-empty-catch): nor is a symbolic one.
  }
}

uint64_t ExpectLowBits(Witness witness, Cell base, ptrdiff_t offset, int count) {
  witness.ExpectBits(base, offset, 0, count);
  return WordAt(base.word + offset) % (uint64_t{1} << count);
}

}  // namespace

bool IsTensor(PyObject* value) { return Classify(Py_TYPE(value)).is_tensor; }

void TensorMemory::LearnNumPy() {
  dlpack_name = StaticName("__dlpack__");
  numpy_class.Remember(reinterpret_cast<PyObject*>(&PyArray_Type),
                       {"shape", "dtype", "strides", "flags"});
  numpy_class.evidence = Evidence::kConfirmed;
}

void TensorMemory::Learn(py::handle tensor) {
  // Other tensors come this way on every check. Lacking these attributes spares them a look in
  // sys.modules.
  static PyObject* const torch_mark = StaticName("_cdata");
  static PyObject* const paddle_mark = StaticName("stop_gradient");
  const auto may_teach = [&](const BaseClass& base, PyObject* mark, Framework framework) {
    return base.evidence == Evidence::kNone &&
           ClassAttribute(Py_TYPE(tensor.ptr()), mark) != nullptr &&
           FrameworkOf(tensor) == framework;
  };
  if (may_teach(torch_class, torch_mark, Framework::kTorch)) {
    LearnFrom(tensor, torch_class, RememberTorch, torch_);
  } else if (may_teach(paddle_class, paddle_mark, Framework::kPaddle)) {
    LearnFrom(tensor, paddle_class, RememberPaddle, paddle_);
  }
}

TensorMemory TensorMemory::OpenOther(Witness witness, Cell value, PyTypeObject* type) {
  if (witness.recording() && !ExpectUnchanged(witness, type)) return {};
  const Framework framework = Classify(type).framework;
  if (framework == Framework::kNumPy) return OfArray(value);
  if (framework == Framework::kTorch) {
    const Cell impl = witness.Follow(value, torch_.handle);
    if (!impl || TorchLayout::IsComputed(WordAt(impl.word + torch_.format()))) return {};
    witness.ExpectBits(impl, torch_.format(), TorchLayout::kFirstPolicyBit,
                       TorchLayout::kPolicyBits);
    return {framework, impl};
  }
  if (framework == Framework::kPaddle) {
    const Cell impl = witness.Follow(value, kPayloadOffset);
    if (!impl || witness.Expect(impl, 0).word != paddle_.dense_vtable) return {};
    const TensorMemory memory(framework, impl);
    if (paddle_.may_reorder_axes && memory.ExpectRank(witness) == 4) return {};
    return memory;
  }
  return {};
}

bool TensorMemory::TorchRequiresGrad(PyObject* tensor) {
  return torch_.requires_grad(
      FieldAt<const void*>(reinterpret_cast<uintptr_t>(tensor), torch_.handle));
}

bool TensorMemory::ProveGettersAgree(Witness witness) const {
  if (framework_ != Framework::kTorch) return true;
  const ReplayedCall has_no_mode = [](const void*, PyObject*) {
    return !torch_.has_function_mode();
  };
  if (!has_no_mode(nullptr, nullptr)) return false;
  witness.ExpectCall(has_no_mode, nullptr, Cell());
  return true;
}

bool TensorMemory::MayInterceptGetters(PyObject* value) {
  static PyObject* const hook = StaticName("__torch_function__");
  if (!IsTensor(value) || _PyType_Lookup(Py_TYPE(value), hook) == nullptr) return false;
  const TensorMemory memory = Open(Witness(), value);
  return !memory || !memory.ProveGettersAgree(Witness());
}

PyObject* TensorMemory::ExpectTorchDtype(Witness witness) const {
  const uint64_t code = ExpectDtypeCode(witness);
  return code < torch_dtypes.size() ? torch_dtypes[code] : nullptr;
}

uint16_t TensorMemory::ExpectTorchDevice(Witness witness) const {
  witness.ExpectBits(body_, torch_.format(), 16, 16);
  return FieldAt<uint16_t>(body_.word, torch_.format() + 2);
}

bool TensorMemory::ExpectTorchContiguous(Witness witness) const {
  witness.ExpectBits(body_, torch_.format(), TorchLayout::kContiguousBit, 1);
  return TorchLayout::IsContiguous(WordAt(body_.word + torch_.format()));
}

bool TensorMemory::ExpectRequiresGrad(Witness witness, Cell value) const {
  if (framework_ == Framework::kPaddle) {
    const Cell record = witness.Follow(value, PaddleLayout::kAutograd);
    if (!record) return false;
    witness.ExpectBits(record, PaddleLayout::kStopGradient, 0, 1);
    return FieldAt<int32_t>(record.word, PaddleLayout::kStopGradient) % 2 == 0;
  }
  const bool flag = TorchRequiresGrad(value.object());
  const ReplayedCall is_set = [](const void*, PyObject* t) { return TorchRequiresGrad(t); };
  const ReplayedCall is_clear = [](const void*, PyObject* t) { return !TorchRequiresGrad(t); };
  witness.ExpectCall(flag ? is_set : is_clear, nullptr, value);
  return flag;
}

std::optional<TensorTraits> TensorMemory::ExpectTraits(Witness witness, Cell value) const {
  if (framework_ == Framework::kNumPy) {
    constexpr ptrdiff_t kFlags = offsetof(PyArrayObject_fields, flags);
    constexpr uint64_t kGuarded = NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE;
    static_assert((kGuarded & 0xFF00) == kGuarded);
    witness.ExpectHeader(body_, kFlags, 1, 1);
    return TensorTraits{{FieldAt<uint32_t>(body_.word, kFlags) & kGuarded}};
  }
  if (framework_ == Framework::kTorch) {
    return TensorTraits{
        {ExpectLowBits(witness, body_, torch_.format(), TorchLayout::kDtypeAndDeviceBits),
         witness.Expect(body_, torch_.keys).word},
        ExpectRequiresGrad(witness, value)};
  }
  if (ExpectLowBits(witness, body_, PaddleLayout::kStridesRank, 32) !=
      FieldAt<uint32_t>(body_.word, PaddleLayout::kRank)) {
    return std::nullopt;
  }
  const Cell allocation = FollowAllocation(witness);
  if (!allocation) return std::nullopt;
  return TensorTraits{{witness.Expect(body_, PaddleLayout::kFormat).word,
                       ExpectLowBits(witness, allocation, PaddleLayout::kPlace, 16),
                       witness.Expect(allocation, PaddleLayout::kPlacePlugin).word},
                      ExpectRequiresGrad(witness, value)};
}

}  // namespace sotguard
