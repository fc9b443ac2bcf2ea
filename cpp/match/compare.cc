#include "match/compare.h"

#include <algorithm>

#include "base/hash.h"
#include "cpython/attributes.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "cpython/types.h"
#include "match/numpy_dtype.h"
#include "match/parts.h"

namespace sotguard {
namespace {

// Only the whole comparison can be put off, not one part of it.
Verdict Nested(Verdict verdict) {
  return verdict == Verdict::kAskLater ? Verdict::kAskNow : verdict;
}

Verdict ProveChild(Witness witness, const Snapshot& snapshot, const Part& part, size_t position,
                   Cell value) {
  return Nested(ProveSame(witness, snapshot, snapshot.child(part, position), value));
}

// Pairs each member with an unused child of the same hash. `same` answers as Ask does.
class SetMatcher {
 public:
  SetMatcher(const Snapshot& snapshot, const Part& part)
      : snapshot_(snapshot), part_(part), used_(part.children.size()) {}

  template <typename Same>
  int Take(uint64_t hash, Same same) {
    size_t low = 0;
    for (size_t high = used_.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      snapshot_.child(part_, middle).member_hash < hash ? low = middle + 1 : high = middle;
    }
    for (; low < used_.size() && snapshot_.child(part_, low).member_hash == hash; ++low) {
      const int answer = used_[low] ? 0 : same(snapshot_.child(part_, low));
      if (answer == 0) continue;
      used_[low] = true;
      return answer;
    }
    return 0;
  }

 private:
  const Snapshot& snapshot_;
  const Part& part_;
  std::vector<bool> used_;
};

Verdict CompareSet(const Snapshot& snapshot, const Part& part, PyObject* value) {
  if (size_t(PySet_GET_SIZE(value)) != part.children.size()) return Verdict::kMiss;
  SetMatcher matcher(snapshot, part);
  for (const setentry& entry : TableOf(value)) {
    if (!IsMember(entry)) continue;
    const ShallowHash hash = HashShallowly(entry.key);
    if (!hash.complete) return Verdict::kAskNow;
    const int answer = matcher.Take(hash.hash, [&](const Part& member) {
      const Verdict verdict = ProveSame(Witness(), snapshot, member, entry.key);
      return verdict <= Verdict::kHit ? int(verdict) : -1;
    });
    if (answer != 1) return answer == 0 ? Verdict::kMiss : Verdict::kAskNow;
  }
  return Verdict::kHit;
}

// The first slot with this hash on CPython's own probe sequence, or -1.
ptrdiff_t FindSlot(std::span<const setentry> table, Py_hash_t hash) {
  constexpr size_t kNeighbours = 9;
  const size_t mask = table.size() - 1;
  size_t perturbation = hash;
  for (size_t start = hash & mask;; start = (start * 5 + 1 + (perturbation >>= 5)) & mask) {
    const size_t last = start + kNeighbours <= mask ? start + kNeighbours : start;
    for (size_t slot = start; slot <= last; ++slot) {
      if (table[slot].key == nullptr) return -1;
      if (table[slot].hash == hash) return ptrdiff_t(slot);
    }
  }
}

// Finds each expected member in a slot of its own, and by the size there are no others. False
// proves nothing.
[[gnu::always_inline]] inline bool ProveByStoredHashes(Witness witness, const Snapshot& snapshot,
                                                       const Part& part, Cell set) {
  const size_t size = witness.Expect(set, offsetof(PySetObject, used)).word;
  if (size != part.children.size() || size != part.by_stored_hash.size()) return false;
  witness.Expect(set, offsetof(PySetObject, mask));
  const Cell table = witness.Follow(set, offsetof(PySetObject, table));
  const std::span<const setentry> entries = TableOf(set.object());
  for (const auto& [hash, index] : part.by_stored_hash) {
    const ptrdiff_t slot = FindSlot(entries, hash);
    if (slot < 0) return false;
    const Cell member = witness.Follow(table, slot * ptrdiff_t{sizeof(setentry)});
    const Part& expected = snapshot.at(index);
    if (expected.kind == Part::kScalar
            ? !ProveSameScalar(witness, member, expected.object.ptr())
            : ProveSame(witness, snapshot, expected, member) != Verdict::kHit) {
      return false;
    }
  }
  return true;
}

uint64_t HashOfSlots(PyObject* set) {
  uint64_t hash = 0;
  for (const setentry& entry : TableOf(set)) hash = Mix(hash, uint64_t(entry.hash));
  return hash;
}

Verdict CheckSet(const Snapshot& snapshot, const Part& part, PyObject* set) {
  return ProveByStoredHashes(Witness(), snapshot, part, set) ? Verdict::kHit
                                                             : CompareSet(snapshot, part, set);
}

Verdict ProveSet(Witness witness, const Snapshot& snapshot, const Part& part, Cell value) {
  using Context = std::pair<const Snapshot*, const Part*>;
  if (!PyAnySet_CheckExact(value.object())) return Verdict::kAskNow;
  if (witness.recording()) {
    // Equal sets mostly keep their members in the same slots, but need not.
    if (witness.SeemsSteady(HashOfSlots(value.object())) &&
        ProveByStoredHashes(Witness(), snapshot, part, value)) {
      return HitIf(ProveByStoredHashes(witness, snapshot, part, value));
    }
    const auto context = std::make_shared<Context>(&snapshot, &part);
    witness.Keep(context);
    witness.ExpectCall(
        [](const void* pointer, PyObject* set) {
          const auto [whole, expected] = *static_cast<const Context*>(pointer);
          return CheckSet(*whole, *expected, set) == Verdict::kHit;
        },
        context.get(), value);
  }
  return CheckSet(snapshot, part, value.object());
}

// `value` has the type of `expected`, which defines ==.
Verdict ProveEqual(Witness witness, Cell value, PyObject* expected) {
  if (value.pinned() && value.object() == expected) return Verdict::kHit;
  if (PyArray_DescrCheck(expected)) {
    witness.ExpectCall(IsEqualDtype, expected, value);
    return CompareDtypes(AsDescr(expected), AsDescr(value.object()));
  }
  return witness.Pin(value).object() == expected ? Verdict::kHit : Verdict::kAskNow;
}

bool IsSameByteArray(const void* expected, PyObject* value) {
  PyObject* bytes = Cell(expected).object();
  return Py_SIZE(value) == Py_SIZE(bytes) &&
         std::memcmp(PyByteArray_AS_STRING(value), PyBytes_AS_STRING(bytes), Py_SIZE(bytes)) == 0;
}

Verdict ProveSequence(Witness witness, const Snapshot& snapshot, const Part& part, Cell value) {
  if (!IteratesItsStorage(value.object()) || !ExpectUnchanged(witness, part.exact_type())) {
    return Verdict::kAskNow;
  }
  const size_t size = witness.Expect(value, offsetof(PyVarObject, ob_size)).word;
  if (size != part.children.size()) return Verdict::kMiss;
  if (size == 0) return Verdict::kHit;
  const bool is_tuple = PyTuple_Check(value.object());
  const Cell items = is_tuple ? value : witness.Follow(value, offsetof(PyListObject, ob_item));
  const size_t start = is_tuple ? offsetof(PyTupleObject, ob_item) : 0;
  for (size_t i = 0; i < size; ++i) {
    const Cell item = witness.Follow(items, ptrdiff_t(start + i * sizeof(PyObject*)));
    const Verdict verdict = ProveChild(witness, snapshot, part, i, item);
    if (verdict != Verdict::kHit) return verdict;
  }
  return Verdict::kHit;
}

Verdict ProveNamed(Witness witness, const Snapshot& snapshot, const Part& part, Cell value) {
  const bool fields = part.kind == Part::kFields;
  if (fields) {
    if (!ExpectUnchanged(witness, part.exact_type())) return Verdict::kAskNow;
    const size_t size = Table::OfInstance(witness, value, part.exact_type()).ExpectSize();
    if (size != part.children.size()) return Verdict::kMiss;
  }
  for (size_t i = 0; i < part.children.size(); ++i) {
    PyObject* name = PyTuple_GET_ITEM(part.object.ptr(), i);
    const Read read = (fields ? ReadField : ReadAttribute)(witness, value, name);
    if (read.kind > Read::kAbsent) return Verdict::kAskNow;
    const Verdict verdict =
        ProveChild(witness, snapshot, part, i, read.value ? read.value : AbsentMarker());
    if (verdict != Verdict::kHit) return verdict;
  }
  return Verdict::kHit;
}

int AskEqual(PyObject* value, PyObject* expected) {
  const py::object equal = Steal(PyObject_RichCompare(value, expected, Py_EQ));
  if (!equal) return -1;
  return IsBoolean(equal.ptr()) ? PyObject_IsTrue(equal.ptr()) : 0;
}

int AskChildren(const Snapshot& snapshot, const Part& part, PyObject* value) {
  const py::object children = ListChildren(part, value);
  if (!children) return -1;
  if (size_t(Py_SIZE(children.ptr())) != part.children.size()) return 0;
  std::optional<SetMatcher> matcher;
  if (part.kind == Part::kSet) matcher.emplace(snapshot, part);
  int answer = 1;
  for (size_t i = 0; answer == 1 && i < part.children.size(); ++i) {
    const py::object child = Steal(PySequence_GetItem(children.ptr(), Py_ssize_t(i)));
    if (!child) return -1;
    const auto same = [&](const Part& expected) {
      return AskSame(snapshot, expected, child.ptr());
    };
    if (!matcher) {
      answer = same(snapshot.child(part, i));
    } else {
      const std::optional<uint64_t> hash = HashMember(child.ptr());
      answer = hash ? matcher->Take(*hash, same) : -1;
    }
  }
  return answer;
}

}  // namespace

Verdict ProveSameItems(Witness witness, const Snapshot& snapshot, const Part& part,
                       const Table& table, size_t stride) {
  if (table.ExpectSize() * stride != part.children.size()) return Verdict::kMiss;
  if (part.children.empty()) return Verdict::kHit;
  ItemCursor cursor(table);
  for (size_t i = 0; i < part.children.size(); ++i) {
    const Cell child = i % stride == 0 ? cursor.NextKey() : cursor.Value();
    const Verdict verdict = ProveChild(witness, snapshot, part, i, child);
    if (verdict != Verdict::kHit) return verdict;
  }
  return Verdict::kHit;
}

Verdict ProveSameMapping(Witness witness, const Snapshot& snapshot, const Part& part, Cell mapping,
                         size_t stride) {
  static PyObject* const getitem = StaticName("__getitem__");
  mapping = BehindProxy(witness, mapping);
  PyTypeObject* type = witness.ExpectType(mapping);
  if (!PyDict_Check(mapping.object()) || !ExpectUnchanged(witness, type) ||
      (stride == 2 && !ProveInherits(witness, type, &PyDict_Type, getitem))) {
    return Verdict::kAskNow;
  }
  const Table table = Table::OfDict(witness, mapping);
  if (type->tp_iter == PyDict_Type.tp_iter) {
    return ProveSameItems(witness, snapshot, part, table, stride);
  }
  if (type->tp_iter != PyODict_Type.tp_iter || !PyODict_Check(mapping.object())) {
    return Verdict::kAskNow;
  }
  if (table.ExpectSize() * stride != part.children.size()) return Verdict::kMiss;
  OrderedKeyCursor cursor(witness, mapping);
  for (size_t i = 0; i < part.children.size(); i += stride) {
    const Cell key = cursor.NextKey();
    if (!key) return Verdict::kAskNow;
    Verdict verdict = ProveChild(witness, snapshot, part, i, key);
    if (verdict == Verdict::kHit && stride == 2) {
      const Part& expected = snapshot.child(part, i);
      const bool whole = expected.kind <= Part::kScalar || expected.frozen;
      const Read read = whole ? table.Find(expected.object.ptr()) : Read::kUserCode;
      if (read.kind != Read::kValue) return Verdict::kAskNow;
      verdict = ProveChild(witness, snapshot, part, i + 1, read.value);
    }
    if (verdict != Verdict::kHit) return verdict;
  }
  return Verdict::kHit;
}

Verdict ProveSame(Witness witness, const Snapshot& snapshot, const Part& part, Cell value) {
  PyObject* expected = part.object.ptr();
  if (part.kind == Part::kScalar) return HitIf(ProveSameScalar(witness, value, expected));
  if (part.kind == Part::kIdentity) return HitIf(witness.Pin(value).object() == expected);
  if (part.kind == Part::kArray) return part.array->Prove(witness, value);
  if (value.pinned() && value.object() == expected &&
      (part.frozen || part.exact_type() == &PyFloat_Type)) {
    return Verdict::kHit;
  }
  if (witness.ExpectType(value) != part.exact_type()) return Verdict::kMiss;
  switch (part.kind) {
    case Part::kBits: {
      const size_t size = SizeOfBits(Py_TYPE(expected));
      witness.ExpectBytes(value, sizeof(PyObject), size);
      return HitIf(std::memcmp(value.object() + 1, expected + 1, size) == 0);
    }
    case Part::kByteArray:
      witness.ExpectCall(IsSameByteArray, expected, value);
      return HitIf(IsSameByteArray(expected, value.object()));
    case Part::kEqual:
      return ProveEqual(witness, value, expected);
    case Part::kSequence:
      return ProveSequence(witness, snapshot, part, value);
    case Part::kDict:
      return ProveSameMapping(witness, snapshot, part, value, 2);
    case Part::kSet:
      return ProveSet(witness, snapshot, part, value);
    case Part::kAttributes:
    case Part::kFields:
      return ProveNamed(witness, snapshot, part, value);
    case Part::kAll:
      for (size_t i = 0; i < part.children.size(); ++i) {
        const Verdict verdict = ProveChild(witness, snapshot, part, i, value);
        if (verdict != Verdict::kHit) return verdict;
      }
      return Verdict::kHit;
    default:
      return Verdict::kAskNow;
  }
}

int AskSame(const Snapshot& snapshot, const Part& part, PyObject* value) {
  // A container is not proved again, or each level would repeat the work of those below it.
  if (part.kind < Part::kSequence) {
    if (part.kind == Part::kArray) return part.array->Test(value);
    const Verdict verdict = ProveSame(Witness(), snapshot, part, value);
    return verdict <= Verdict::kHit ? int(verdict) : AskEqual(value, part.object.ptr());
  }
  if (Py_TYPE(value) != part.exact_type()) return 0;
  if (part.kind != Part::kAll) return AskChildren(snapshot, part, value);
  int answer = 1;
  for (size_t i = 0; answer == 1 && i < part.children.size(); ++i) {
    answer = AskSame(snapshot, snapshot.child(part, i), value);
  }
  return answer;
}

}  // namespace sotguard
