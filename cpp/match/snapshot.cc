#include "match/snapshot.h"

#include <pybind11/pybind11.h>

#include <algorithm>

#include "base/hash.h"
#include "cpython/scalars.h"
#include "match/parts.h"

namespace sotguard {
namespace {

bool ComparesByAddress(const Part& part) {
  return part.kind == Part::kIdentity || part.kind == Part::kEqual ||
         part.kind == Part::kEqualToCopy;
}

bool SameContents(const Part& a, const Part& b) {
  if (a.kind != b.kind || !a.type.is(b.type) || a.children != b.children) return false;
  if (ComparesByAddress(a)) return a.object.is(b.object);
  switch (a.kind) {
    case Part::kScalar:
    case Part::kByteArray:
      return ProveSameScalar(Witness(), a.object.ptr(), b.object.ptr());
    case Part::kBits:
      return std::memcmp(a.object.ptr() + 1, b.object.ptr() + 1,
                         SizeOfBits(Py_TYPE(a.object.ptr()))) == 0;
    case Part::kArray:
      return SamePredicate(*a.array, *b.array);
    case Part::kAttributes:
    case Part::kFields: {
      PyObject** names = PySequence_Fast_ITEMS(a.object.ptr());
      return std::equal(names, names + a.children.size(), PySequence_Fast_ITEMS(b.object.ptr()));
    }
    default:
      return true;
  }
}

py::object RebuildPart(const Part& part, const py::list& children) {
  PyTypeObject* type = part.exact_type();
  const auto call = [](PyTypeObject* builtin, auto&&... args) {
    return py::handle(reinterpret_cast<PyObject*>(builtin))(std::forward<decltype(args)>(args)...);
  };
  py::dict items;
  switch (part.kind) {
    case Part::kByteArray:
      return call(&PyByteArray_Type, part.object);
    case Part::kEqualToCopy:
      return Import("copy").attr("deepcopy")(part.object);
    case Part::kArray:
      return part.array->Expected();
    case Part::kSequence:
      if (std::string_view(type->tp_name) == "collections.deque") return call(type, children);
      return call(PyType_IsSubtype(type, &PyTuple_Type) ? &PyTuple_Type : &PyList_Type, children);
    case Part::kAll:
      return children[0];
    case Part::kAttributes:
    case Part::kFields:
      if (type == &PySlice_Type || type == &PyRange_Type) return call(type, *children);
      for (size_t i = 0; i < children.size(); ++i) {
        if (children[i].ptr() != AbsentMarker()) items[py::tuple(part.object)[i]] = children[i];
      }
      return Import("types").attr("SimpleNamespace")(**items);
    case Part::kSet:
    case Part::kDict:
      try {
        if (part.kind == Part::kSet) {
          return call(type == &PyFrozenSet_Type ? type : &PySet_Type, children);
        }
        for (size_t i = 0; i < children.size(); i += 2) items[children[i]] = children[i + 1];
        return PyType_IsSubtype(type, &PyODict_Type) ? call(&PyODict_Type, items) : items;
      } catch (py::error_already_set& error) {
        // A frozen dataclass comes back as a namespace, which cannot be a key.
        if (!error.matches(PyExc_TypeError)) throw;
        return children;
      }
    default:
      return part.object;
  }
}

}  // namespace

uint64_t Snapshot::Hash() const {
  uint64_t hash = 0;
  for (const Part& part : parts_) {
    hash = Mix(Mix(hash, part.type.ptr()), uint64_t{part.children.size()});
    if (ComparesByAddress(part)) {
      hash = Mix(hash, part.object.ptr());
    } else if (part.array) {
      hash = Mix(hash, part.array->Hash());
    } else if (part.kind < Part::kSequence) {
      hash = Mix(hash, HashShallowly(part.object.ptr()).hash);
    }
  }
  return hash;
}

bool Snapshot::operator==(const Snapshot& other) const {
  return std::equal(parts_.begin(), parts_.end(), other.parts_.begin(), other.parts_.end(),
                    SameContents);
}

void Snapshot::Traverse(Visitor& visit) const {
  for (const Part& part : parts_) {
    visit(part.type);
    visit(part.object);
    if (part.array) part.array->Traverse(visit);
  }
}

py::object Snapshot::Rebuild() const {
  std::vector<py::object> rebuilt;
  for (const Part& part : parts_) {
    py::list children;
    for (const uint32_t index : part.children) children.append(rebuilt[index]);
    rebuilt.push_back(RebuildPart(part, children));
  }
  return rebuilt.back();
}

}  // namespace sotguard
