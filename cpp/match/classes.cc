#include "match/classes.h"

#include <algorithm>
#include <array>

#include "base/arguments.h"
#include "cpython/attributes.h"
#include "cpython/dicts.h"
#include "cpython/types.h"
#include "match/object_predicate.h"

namespace sotguard {
namespace {

class ExactType final : public ObjectPredicate {
 public:
  using ObjectPredicate::ObjectPredicate;

  Verdict Prove(Witness witness, Cell value) const override {
    return HitIf(Cell(witness.ExpectType(value)).object() == object_.ptr());
  }
  std::optional<SwitchKey> Key() const override { return SwitchKey{{Family::kType}, Hash()}; }
  std::optional<uint64_t> HashValue(PyObject* value) const override {
    return Mix(0, Py_TYPE(value));
  }
};

// The classes in nested tuples and unions, in the order that isinstance tries them.
py::tuple FlattenClassInfo(py::handle class_info) {
  if (PyType_CheckExact(class_info.ptr())) return py::make_tuple(class_info);
  const py::object union_type = Import("types").attr("UnionType");
  const py::object probe = py::handle(Cell(&PyBaseObject_Type).object())();
  py::list classes;
  std::vector<py::object> waiting{Own(class_info.ptr())};
  for (size_t visited = 0; !waiting.empty(); CheckItemCount("isinstance_obj", ++visited)) {
    py::object next = std::move(waiting.back());
    waiting.pop_back();
    if (py::type::handle_of(next).is(union_type)) next = next.attr("__args__");
    if (PyTuple_Check(next.ptr())) {
      for (Py_ssize_t i = Py_SIZE(next.ptr()); i-- > 0;) {
        waiting.push_back(Own(PyTuple_GET_ITEM(next.ptr(), i)));
      }
      continue;
    }
    if (PyObject_IsInstance(probe.ptr(), next.ptr()) < 0) {
      const bool unusable = PyErr_ExceptionMatches(PyExc_TypeError) != 0;
      if (!ClearErrorAsMiss()) throw py::error_already_set();
      if (unusable) RejectType("isinstance_obj", "something that isinstance accepts", next);
    }
    classes.append(next);
  }
  return {classes};
}

class Instance final : public ObjectPredicate {
 public:
  explicit Instance(py::handle class_info)
      : ObjectPredicate(class_info), classes_(FlattenClassInfo(class_info)) {}

  Verdict Prove(Witness witness, Cell value) const override {
    for (const py::handle candidate : classes_) {
      const Verdict verdict = ProveInstance(witness, value, candidate.ptr());
      if (verdict != Verdict::kMiss) return verdict;
    }
    return Verdict::kMiss;
  }
  int Ask(PyObject* value) const override { return PyObject_IsInstance(value, classes_.ptr()); }

  uint64_t Hash() const override {
    uint64_t hash = 0;
    for (const py::handle candidate : classes_) hash = Mix(hash, candidate.ptr());
    return hash;
  }
  bool Equals(const Predicate& other) const override {
    const py::tuple& theirs = static_cast<const Instance&>(other).classes_;
    return std::equal(classes_.begin(), classes_.end(), theirs.begin(), theirs.end(),
                      [](py::handle a, py::handle b) { return a.is(b); });
  }
  void Traverse(Visitor& visit) const override {
    visit(object_);
    visit(classes_);
  }

 private:
  py::tuple classes_;
};

// Python adds these to a class the first time that it is copied, pickled or inspected.
bool IsLazyCache(PyObject* name) {
  static const std::array names{StaticName("__slotnames__"), StaticName("__annotations__"),
                                StaticName("__annotations_cache__"),
                                StaticName("__annotate_func__")};
  return std::find(names.begin(), names.end(), name) != names.end();
}

class UnchangedClass final : public ObjectPredicate {
 public:
  explicit UnchangedClass(py::handle type) : ObjectPredicate(type) {
    mro_ = Own(Cell(type.ptr()).as<PyTypeObject>()->tp_mro);
    Walk(Witness(), [&](Cell entry) {
      entries_.push_back(Own(entry.object()));
      return true;
    });
  }

  Verdict Prove(Witness witness, Cell value) const override {
    if (witness.Pin(value).object() != object_.ptr()) return Verdict::kMiss;
    if (witness.Expect(object_.ptr(), offsetof(PyTypeObject, tp_mro)).object() != mro_.ptr()) {
      return Verdict::kMiss;
    }
    auto next = entries_.begin();
    const bool same = Walk(witness, [&](Cell entry) {
      if (next == entries_.end()) return false;
      return (next++)->ptr() == witness.Pin(entry).object();
    });
    return HitIf(same && next == entries_.end());
  }

  bool Equals(const Predicate& other) const override {
    const auto& that = static_cast<const UnchangedClass&>(other);
    return mro_.is(that.mro_) &&
           std::equal(entries_.begin(), entries_.end(), that.entries_.begin(), that.entries_.end(),
                      [](py::handle a, py::handle b) { return a.is(b); });
  }
  uint64_t Hash() const override {
    uint64_t hash = 0;
    for (const py::object& entry : entries_) hash = Mix(hash, entry.ptr());
    return hash;
  }
  void Traverse(Visitor& visit) const override {
    visit(object_);
    visit(mro_);
    for (const py::object& entry : entries_) visit(entry);
  }

  py::list Namespaces() const {
    py::list namespaces;
    py::dict attributes;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (PyType_Check(entry->ptr())) {
        attributes = py::dict();
        namespaces.append(py::make_tuple(*entry, attributes));
      } else if (const py::object& name = *entry; std::next(entry) != entries_.end()) {
        attributes[name] = *++entry;
      }
    }
    return namespaces;
  }

 private:
  // Gives each mutable class, then its names and values by turns, until `accept` says no.
  template <typename Accept>
  bool Walk(Witness witness, Accept accept) const {
    for (Py_ssize_t i = 0; i < Py_SIZE(mro_.ptr()); ++i) {
      auto* base = Cell(PyTuple_GET_ITEM(mro_.ptr(), i)).as<PyTypeObject>();
      if (PyType_HasFeature(base, Py_TPFLAGS_IMMUTABLETYPE)) continue;
      if (!accept(Cell(base))) return false;
      const Table table = Table::OfDict(witness, ClassDict(base));
      ItemCursor cursor(table);
      for (Py_ssize_t left = table.ExpectSize(); left > 0; --left) {
        const Cell name = witness.Pin(cursor.NextKey());
        if (!IsLazyCache(name.object()) && !(accept(name) && accept(cursor.Value()))) return false;
      }
    }
    return true;
  }

  py::object mro_;
  std::vector<py::object> entries_;
};

}  // namespace

Verdict ProveInstance(Witness witness, Cell value, PyObject* candidate) {
  static PyObject* const instancecheck = StaticName("__instancecheck__");
  static PyObject* const class_name = StaticName("__class__");
  PyTypeObject* type = witness.ExpectType(value);
  auto* wanted = Cell(candidate).as<PyTypeObject>();
  if (wanted == type) return Verdict::kHit;
  if (!PyType_Check(candidate) || !ExpectUnchanged(witness, type)) return Verdict::kAskNow;
  if (!PyType_CheckExact(candidate) &&
      !ProveInherits(witness, witness.ExpectType(wanted), &PyType_Type, instancecheck)) {
    return Verdict::kAskNow;
  }
  if (PyType_IsSubtype(type, wanted)) return Verdict::kHit;
  // A proxy may claim another class.
  const Read claimed = ReadAttribute(witness, value, class_name);
  const bool is_honest =
      claimed.kind == Read::kValue && witness.Pin(claimed.value).as<PyTypeObject>() == type;
  return is_honest ? Verdict::kMiss : Verdict::kAskNow;
}

std::unique_ptr<Predicate> MatchType(py::handle type) {
  if (!PyType_Check(type.ptr())) RejectType("py_type", "a type", type);
  return std::make_unique<ExactType>(type);
}

std::unique_ptr<Predicate> MatchInstance(py::handle class_info) {
  return std::make_unique<Instance>(class_info);
}

std::unique_ptr<Predicate> MatchClass(py::handle type) {
  if (!PyType_Check(type.ptr()) || Cell(type.ptr()).as<PyTypeObject>()->tp_mro == nullptr) {
    RejectType("cls", "a finished class", type);
  }
  return std::make_unique<UnchangedClass>(type);
}

py::list NamespacesOf(const Predicate& class_predicate) {
  return dynamic_cast<const UnchangedClass&>(class_predicate).Namespaces();
}

}  // namespace sotguard
