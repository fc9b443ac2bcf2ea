// Takes a value apart into a Snapshot.
#include <pybind11/pybind11.h>
#include <structmember.h>

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>

#include "cpython/attributes.h"
#include "match/frameworks.h"
#include "match/numpy_dtype.h"
#include "match/parts.h"
#include "match/snapshot.h"
#include "match/tensor.h"

namespace sotguard {
namespace {

constexpr int kMaxDepth = 500;
constexpr size_t kMaxParts = 10'000'000;

bool Defines(PyTypeObject* type, const char* name) {
  return _PyType_Lookup(type, py::str(name).ptr()) != nullptr;
}

bool IsInstanceOf(py::handle value, const char* module, const char* name) {
  const py::object type = Import(module).attr(name);
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

// A mixin that only orders its instances fills the slot, yet leaves __eq__ alone.
bool ComparesByIdentity(PyTypeObject* type) {
  static PyObject* const eq = StaticName("__eq__");
  return _PyType_Lookup(type, eq) == _PyType_Lookup(&PyBaseObject_Type, eq);
}

py::tuple Names(py::handle names) {
  py::list interned;
  for (const py::handle name : names) {
    if (!PyUnicode_CheckExact(name.ptr())) throw py::type_error("a field's name is not a str");
    PyObject* owned = name.inc_ref().ptr();
    PyUnicode_InternInPlace(&owned);
    interned.append(Steal(owned));
  }
  return {interned};
}

// Classes of the standard library whose value is all in their __dict__.
bool IsMadeOfFields(py::handle value) {
  if (ComparesByIdentity(Py_TYPE(value.ptr()))) return false;
  return IsInstanceOf(value, "types", "SimpleNamespace") ||
         std::ranges::any_of(std::array{"UserList", "UserDict", "UserString", "ChainMap"},
                             [&](auto name) { return IsInstanceOf(value, "collections", name); });
}

py::list SlotNames(py::handle value) {
  py::list names;
  for (const py::handle base : py::tuple(Own(Py_TYPE(value.ptr())->tp_mro))) {
    const auto* type = reinterpret_cast<PyTypeObject*>(base.ptr());
    for (auto* member = type->tp_members; member != nullptr && member->name != nullptr; ++member) {
      // A struct sequence such as time.struct_time has fields that are not among its items.
      const bool is_field = member->type == T_OBJECT && PyTuple_Check(value.ptr());
      if (member->type == T_OBJECT_EX || is_field) names.append(member->name);
    }
  }
  return names;
}

// Its fields, and whatever else has been set on it, but not what a cached_property has stored.
py::dict DataclassAttributes(py::handle value) {
  py::dict names;
  for (const py::handle field : Import("dataclasses").attr("fields")(value)) {
    names[field.attr("name")] = true;
  }
  for (const py::handle name : SlotNames(value)) names[name] = true;
  for (const py::handle name : Names(StealOrThrow(InstanceDict(value.ptr())))) {
    PyObject* inherited = _PyType_Lookup(Py_TYPE(value.ptr()), name.ptr());
    if (inherited == nullptr || Py_TYPE(inherited)->tp_descr_get == nullptr) names[name] = true;
  }
  return names;
}

std::string Refusal(py::handle value, const std::string& reason) {
  return std::string("cannot guard a ") + Py_TYPE(value.ptr())->tp_name + " by value: " + reason +
         (IsTensor(value.ptr()) ? "; use TensorMatchGuard or IdMatchGuard"
                                : "; use IdMatchGuard, or guards on its parts");
}

// Returns why `value` cannot be compared with a copy of itself, or nothing.
std::string CopyForComparison(py::handle value, py::object& copy) {
  try {
    copy = Import("copy").attr("deepcopy")(value);
    if (copy.is(value)) return "copying it gives the same object";
    const py::object equal = StealOrThrow(PyObject_RichCompare(value.ptr(), copy.ptr(), Py_EQ));
    if (!IsBoolean(equal.ptr())) return "its == gives no boolean";
    return py::bool_(equal) ? "" : "its copy is not equal to it";
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    return "copying and comparing it raised " + std::string(py::repr(error.value()));
  }
}

// Were user code to have changed the set meanwhile, members would only be looked for in vain.
void NoteStoredHashes(Part& part, PyObject* set) {
  auto& hashes = part.by_stored_hash;
  for (const setentry& entry : TableOf(set)) {
    if (!IsMember(entry) || hashes.size() == part.children.size()) continue;
    hashes.emplace_back(entry.hash, part.children[hashes.size()]);
  }
  std::ranges::sort(hashes);
  const auto collide = [](const auto& a, const auto& b) { return a.first == b.first; };
  if (std::ranges::adjacent_find(hashes, collide) != hashes.end()) hashes.clear();
}

class Builder {
 public:
  Builder(std::vector<Part>& parts, Snapshot::Opaque opaque) : parts_(parts), opaque_(opaque) {}

  uint32_t Add(py::handle value, int depth) {
    PyObject* object = value.ptr();
    if (PyLong_CheckExact(object) || PyUnicode_CheckExact(object) || PyBytes_CheckExact(object)) {
      return Leaf(Part::kScalar, value, value);
    }
    if (object == Py_None || PyBool_Check(object)) return Leaf(Part::kIdentity, value, value);
    if (PyFloat_CheckExact(object)) return Leaf(Part::kBits, value, value);

    const auto [known, is_new] = seen_.try_emplace(object, Seen{Own(object)});
    Seen& seen = known->second;
    if (!is_new && seen.weight == 0) throw py::value_error(Refusal(value, "it contains itself"));
    if (depth + seen.height > kMaxDepth) {
      throw py::value_error(Refusal(value, "it is nested more than 500 deep"));
    }
    if (is_new) {
      const size_t before = weight_++;
      const int deepest_outside = std::exchange(deepest_, depth);
      seen.index = AddComposite(value, depth);
      seen.weight = weight_ - before;
      seen.height = deepest_ - depth;
      deepest_ = deepest_outside;
    } else {
      weight_ += seen.weight;
    }
    deepest_ = std::max(deepest_, depth + seen.height);
    CheckWeight(value, 0);
    return seen.index;
  }

 private:
  struct Seen {
    py::object keeps_address_unique;
    uint32_t index = 0;
    int height = 0;
    // How many parts a comparison visits. Zero while the value is being taken apart.
    size_t weight = 0;
  };

  void CheckWeight(py::handle value, size_t more) const {
    if (weight_ + more > kMaxParts) {
      throw py::value_error(Refusal(value, "it has more than 10,000,000 parts"));
    }
  }

  uint32_t Store(Part part) {
    parts_.push_back(std::move(part));
    return parts_.size() - 1;
  }

  static Part Describe(Part::Kind kind, py::handle value, py::handle object) {
    Part part;
    part.kind = kind;
    part.type = py::reinterpret_borrow<py::object>(py::type::handle_of(value));
    part.object = Own(object.ptr());
    return part;
  }

  uint32_t Leaf(Part::Kind kind, py::handle value, py::handle object) {
    ++weight_;
    return Store(Describe(kind, value, object));
  }

  bool IsFrozen(uint32_t index) const {
    return parts_[index].frozen || parts_[index].kind == Part::kIdentity ||
           parts_[index].kind == Part::kScalar || parts_[index].exact_type() == &PyFloat_Type;
  }

  uint32_t Container(Part::Kind kind, py::handle value, int depth, py::handle names = {}) {
    Part part = Describe(kind, value, names ? py::object(Names(names)) : py::object());
    if (PyList_CheckExact(value.ptr())) CheckWeight(value, Py_SIZE(value.ptr()));
    const py::object children = ListChildren(part, value.ptr());
    if (!children) throw py::error_already_set();
    for (const py::handle child : children) {
      const uint32_t index = Add(child, depth + 1);
      part.children.push_back(index);
      if (kind != Part::kSet) continue;
      const std::optional<uint64_t> hash = HashMember(child.ptr());
      if (!hash) throw py::error_already_set();
      parts_[index].member_hash = *hash;
    }
    if (kind == Part::kSet) {
      // A member may be compared twice, which would double the time with each level of nesting.
      const auto is_leaf = [&](uint32_t index) { return parts_[index].kind < Part::kSequence; };
      if (PyAnySet_CheckExact(value.ptr()) && std::ranges::all_of(part.children, is_leaf)) {
        NoteStoredHashes(part, value.ptr());
      }
      std::sort(part.children.begin(), part.children.end(), [&](uint32_t a, uint32_t b) {
        return parts_[a].member_hash < parts_[b].member_hash;
      });
    }
    if ((PyTuple_CheckExact(value.ptr()) || PyFrozenSet_CheckExact(value.ptr())) &&
        std::all_of(part.children.begin(), part.children.end(),
                    [&](uint32_t index) { return IsFrozen(index); })) {
      part.frozen = true;
      part.object = Own(value.ptr());
    }
    return Store(std::move(part));
  }

  uint32_t Attributes(py::handle value, int depth, std::initializer_list<const char*> names) {
    py::list list;
    for (const char* name : names) list.append(name);
    return Container(Part::kAttributes, value, depth, list);
  }

  // The parts that a built-in base class gives the value, if it has one.
  std::vector<uint32_t> AddBuiltinParts(py::handle value, int depth) {
    PyObject* object = value.ptr();
    if (IsNumPyValue(object)) {
      Part part = Describe(Part::kArray, value, {});
      part.array = MatchSameArray(value);
      return {Store(std::move(part))};
    }
    if (PyLong_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object)) {
      return {AddOpaque(value)};
    }
    if (PyList_Check(object) || PyTuple_Check(object)) {
      return {Container(Part::kSequence, value, depth)};
    }
    if (PyDict_Check(object)) {
      std::vector<uint32_t> parts{Container(Part::kDict, value, depth)};
      if (!PyDict_CheckExact(object) && IsInstanceOf(value, "collections", "defaultdict")) {
        parts.push_back(Attributes(value, depth, {"default_factory"}));
      }
      return parts;
    }
    if (PyAnySet_Check(object)) return {Container(Part::kSet, value, depth)};
    if (PyFloat_Check(object)) {
      return {Leaf(Part::kBits, value, py::float_(PyFloat_AS_DOUBLE(object)))};
    }
    if (PyComplex_Check(object)) {
      const Py_complex number = reinterpret_cast<PyComplexObject*>(object)->cval;
      return {Leaf(Part::kBits, value, StealOrThrow(PyComplex_FromCComplex(number)))};
    }
    LearnBits(Py_TYPE(object));
    if (SizeOfBits(Py_TYPE(object)) != 0) return {Leaf(Part::kBits, value, value)};
    if (PyByteArray_Check(object)) {
      const py::bytes copy(PyByteArray_AS_STRING(object), PyByteArray_GET_SIZE(object));
      return {Leaf(Part::kByteArray, value, copy)};
    }
    if (PySlice_Check(object) || PyRange_Check(object)) {
      return {Attributes(value, depth, {"start", "stop", "step"})};
    }
    if (PyCode_Check(object) || ComparesByIdentity(Py_TYPE(object))) return {};
    if (IsInstanceOf(value, "collections", "deque")) {
      return {Container(Part::kSequence, value, depth), Attributes(value, depth, {"maxlen"})};
    }
    if (IsInstanceOf(value, "array", "array")) {
      return {Container(Part::kSequence, value, depth), Attributes(value, depth, {"typecode"})};
    }
    return {};
  }

  // What an instance of a subclass holds besides.
  void AddInstanceState(py::handle value, int depth, std::vector<uint32_t>& parts) {
    const py::handle type = py::type::handle_of(value);
    if (!PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_HEAPTYPE) &&
        Py_TYPE(value.ptr())->tp_dictoffset == 0) {
      return;
    }
    // The fields of these are caches and handles, which differ between equal values.
    if (IsInstanceOf(value, "enum", "Enum") || type.is(LoadedClass("numpy", "memmap"))) return;
    if (type.is(LoadedClass("numpy.ma", "MaskedArray"))) {
      return parts.push_back(Attributes(value, depth, {"fill_value", "hardmask"}));
    }
    const py::object fields = StealOrThrow(InstanceDict(value.ptr()));
    if (Py_TYPE(value.ptr())->tp_dictoffset != 0 && !fields.is(value)) {
      parts.push_back(Container(Part::kFields, value, depth, fields));
    }
    if (const py::list slots = SlotNames(value); !slots.empty()) {
      parts.push_back(Container(Part::kAttributes, value, depth, slots));
    }
  }

  uint32_t AddComposite(py::handle value, int depth) {
    PyTypeObject* type = Py_TYPE(value.ptr());
    Part all = Describe(Part::kAll, value, {});
    all.children = AddBuiltinParts(value, depth);
    if (!all.children.empty() || IsMadeOfFields(value))
      AddInstanceState(value, depth, all.children);
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && Defines(type, "__dataclass_fields__")) {
      all.children.push_back(
          Container(Part::kAttributes, value, depth, DataclassAttributes(value)));
    }
    if (all.children.empty()) return AddOpaque(value);
    return all.children.size() == 1 ? all.children[0] : Store(std::move(all));
  }

  uint32_t AddOpaque(py::handle value) {
    if (ComparesByIdentity(Py_TYPE(value.ptr()))) return Leaf(Part::kIdentity, value, value);
    std::string reason;
    if (IsTensor(value.ptr())) {
      reason = "its == gives no boolean";
    } else if (PyObject_Hash(value.ptr()) != -1) {
      const bool can_be_renamed =
          PyArray_DescrCheck(value.ptr()) && !IsSimple(AsDescr(value.ptr()));
      return Leaf(Part::kEqual, value, can_be_renamed ? CopyDtype(value) : value);
    } else if (!ClearErrorAsMiss()) {
      throw py::error_already_set();
    } else {
      py::object copy;
      reason = CopyForComparison(value, copy);
      if (reason.empty()) return Leaf(Part::kEqualToCopy, value, copy);
    }
    if (opaque_ == Snapshot::Opaque::kRefuse) throw py::type_error(Refusal(value, reason));
    return Leaf(Part::kIdentity, value, value);
  }

  std::vector<Part>& parts_;
  Snapshot::Opaque opaque_;
  std::unordered_map<PyObject*, Seen> seen_;
  size_t weight_ = 0;
  int deepest_ = 0;
};

}  // namespace

Snapshot::Snapshot(py::handle value, Opaque opaque) {
  Builder(parts_, opaque).Add(value, 0);
  parts_.shrink_to_fit();
}

}  // namespace sotguard
