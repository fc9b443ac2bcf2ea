// Short tuples and lists in a trace, which knows them item by item and never makes them.
#include <algorithm>

#include "cpython/dicts.h"
#include "cpython/items.h"
#include "cpython/scalars.h"
#include "engine/tracer.h"

namespace sotguard {
namespace {

// Longer ones are left to the evaluator, so that a trace stays in proportion to its guards.
constexpr Py_ssize_t kMostItems = 64;

// Whether reading its bounds runs no user code, and cannot fail.
bool IsPlainSlice(PyObject* key) {
  if (!PySlice_Check(key)) return false;
  const auto& slice = *reinterpret_cast<PySliceObject*>(key);
  const auto is_plain = [](PyObject* bound) { return bound == Py_None || SmallInteger(bound); };
  return is_plain(slice.start) && is_plain(slice.stop) && is_plain(slice.step) &&
         SmallInteger(slice.step) != 0;
}

}  // namespace

Traced Tracer::NewSequence(TracedSequence sequence) {
  return {Traced::kSequence, &sequences_.emplace_back(std::move(sequence))};
}

const TracedSequence* Tracer::AsSequence(const Traced& value) {
  if (value.kind == Traced::kSequence) return value.cell.as<TracedSequence>();
  if (value.kind == Traced::kShape || value.kind == Traced::kStrides) {
    return &sequences_.emplace_back(AllAxes(value));
  }
  if (value.kind != Traced::kObject) return nullptr;
  PyObject* object = value.cell.object();
  const bool is_tuple = PyTuple_CheckExact(object);
  if ((!is_tuple && !PyList_CheckExact(object)) || Py_SIZE(object) > kMostItems) return nullptr;
  const bool constant = is_tuple && value.constant;
  const Witness witness = constant ? Witness() : witness_;
  witness.ExpectType(value.cell);
  witness.Expect(value.cell, offsetof(PyVarObject, ob_size));
  TracedSequence& sequence = sequences_.emplace_back(TracedSequence{is_tuple, !is_tuple, {}});
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    sequence.items.emplace_back(Traced::kObject, ReadSequenceItem(witness, value.cell, i),
                                constant);
  }
  return &sequence;
}

Traced Tracer::Collect(const Traced& iterable, bool into_list) {
  TracedSequence collected{!into_list, into_list, {}};
  if (const TracedSequence* sequence = AsSequence(iterable)) {
    collected.items = sequence->items;
    return NewSequence(std::move(collected));
  }
  if ((iterable.kind != Traced::kObject && iterable.kind != Traced::kKeys) ||
      witness_.ExpectType(iterable.cell) != &PyDict_Type) {
    return {};
  }
  const Table table = Table::OfDict(witness_, iterable.cell);
  const Py_ssize_t size = table.ExpectSize();
  if (size > kMostItems) return {};
  for (ItemCursor cursor(table); std::ssize(collected.items) < size;) {
    collected.items.emplace_back(Traced::kObject, cursor.NextKey());
  }
  return NewSequence(std::move(collected));
}

Traced Tracer::Subscript(const Traced& sequence, const Traced& key) {
  PyObject* constant_key = key.constant_object();
  if (constant_key == nullptr && key.kind != Traced::kInteger) return {};
  const std::optional<int64_t> index =
      constant_key != nullptr ? SmallInteger(constant_key) : int64_t(witness_.Pin(key.cell).word);
  if (index && (sequence.kind == Traced::kShape || sequence.kind == Traced::kStrides)) {
    return AlongAxis(sequence, *index);
  }
  const TracedSequence* whole =
      index || IsPlainSlice(constant_key) ? AsSequence(sequence) : nullptr;
  if (whole == nullptr) return {};
  const Py_ssize_t size = std::ssize(whole->items);
  if (index) {
    if (*index < -size || *index >= size) return Traced::kAbsent;
    return whole->items[(*index + size) % size];
  }
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  PySlice_Unpack(constant_key, &start, &stop, &step);
  const Py_ssize_t count = PySlice_AdjustIndices(size, &start, &stop, step);
  TracedSequence part{whole->like_tuple, whole->like_list, {}};
  for (Py_ssize_t i = 0; i < count; ++i) part.items.push_back(whole->items[start + i * step]);
  return NewSequence(std::move(part));
}

std::optional<bool> Tracer::AreEqualSequences(const Traced& left, const Traced& right) {
  const TracedSequence* first = AsSequence(left);
  const TracedSequence* second = first != nullptr ? AsSequence(right) : nullptr;
  if (second == nullptr) return std::nullopt;
  if (!(first->like_tuple && second->like_tuple) && !(first->like_list && second->like_list)) {
    return false;
  }
  // Tuples compare their items before their sizes, and an item's == may raise.
  for (size_t i = 0; i < std::min(first->items.size(), second->items.size()); ++i) {
    const std::optional<bool> alike = AreAlike(first->items[i], second->items[i]);
    if (alike != true) return alike;
  }
  return first->items.size() == second->items.size();
}

std::optional<bool> Tracer::SequenceHas(const Traced& sequence, const Traced& item) {
  const TracedSequence* members = AsSequence(sequence);
  if (members == nullptr) return std::nullopt;
  for (const Traced& member : members->items) {
    const std::optional<bool> alike = AreAlike(member, item);
    if (alike != false) return alike;
  }
  return false;
}

}  // namespace sotguard
