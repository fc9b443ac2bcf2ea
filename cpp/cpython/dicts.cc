#include "cpython/dicts.h"

#include <cstdlib>

#include "cpython/layout.h"
#include "cpython/scalars.h"
#include "cpython/types.h"

namespace sotguard {
namespace {

constexpr Py_ssize_t kNotFound = -1;
constexpr Py_ssize_t kNeedsUserCode = -2;

ptrdiff_t KeyOffset(const DictKeysLayout* keys, Py_ssize_t index) {
  const ptrdiff_t entries = ptrdiff_t{sizeof *keys} + (ptrdiff_t{1} << keys->log2_index_bytes);
  return keys->kind == kGeneralKeys ? entries + index * kGeneralEntrySize + kWord
                                    : entries + index * kUnicodeEntrySize;
}

// Bytes that lie within one aligned word of a block that is made of such words.
void ExpectWithinWord(Witness witness, Cell block, ptrdiff_t offset, int size) {
  const auto within_word = static_cast<int>((block.word + offset) % kWord);
  witness.ExpectHeader(block, offset - within_word, size, within_word);
}

uint8_t ExpectByte(Witness witness, Cell values, ptrdiff_t offset) {
  ExpectWithinWord(witness, values, offset, 1);
  return values.as<uint8_t>()[offset];
}

Py_ssize_t ExpectIndex(Witness witness, Cell table, size_t slot) {
  const auto* keys = table.as<DictKeysLayout>();
  const int size = 1 << (keys->log2_index_bytes - keys->log2_size);
  ExpectWithinWord(witness, table, ptrdiff_t(sizeof *keys + slot * size), size);
  const void* indices = keys + 1;
  if (size == 1) return static_cast<const int8_t*>(indices)[slot];
  if (size == 2) return static_cast<const int16_t*>(indices)[slot];
  if (size == 4) return static_cast<const int32_t*>(indices)[slot];
  return static_cast<const int64_t*>(indices)[slot];
}

// A string has its hash cached from the moment that it is a key.
Py_hash_t ExpectStoredHash(Witness witness, Cell table, ptrdiff_t key_offset) {
  const bool in_table = table.as<DictKeysLayout>()->kind == kGeneralKeys;
  return Py_hash_t(
      in_table
          ? witness.Expect(table, key_offset - kWord).word
          : witness.Expect(witness.Follow(table, key_offset), offsetof(PyASCIIObject, hash)).word);
}

// Follows the table's own probe sequence, but stops where CPython would call an unknown __eq__.
// Given the table's header, what it notes proves kNotFound.
Py_ssize_t Probe(Witness witness, Cell table, PyObject* key) {
  const auto* keys = table.as<DictKeysLayout>();
  const Py_hash_t hash = PyUnicode_CheckExact(key) ? HashOfString(key) : Py_TYPE(key)->tp_hash(key);
  const size_t mask = (size_t{1} << keys->log2_size) - 1;
  size_t perturbation = hash;
  for (size_t slot = hash & mask;; slot = (slot * 5 + (perturbation >>= 5) + 1) & mask) {
    const Py_ssize_t index = ExpectIndex(witness, table, slot);
    if (index == kNotFound) return kNotFound;
    if (index < 0) continue;  // Deleted.
    const ptrdiff_t offset = KeyOffset(keys, index);
    PyObject* stored = Cell(WordAt(table.word + offset), 0).object();
    if (stored == key) return index;
    if (ExpectStoredHash(witness, table, offset) != hash) continue;
    if (witness.recording() || !IsPlainKey(stored)) return kNeedsUserCode;
    if (ProveEqualKey(Witness(), stored, key)) return index;
    if (PyTuple_CheckExact(key)) return kNeedsUserCode;  // The comparison may have given up.
  }
}

bool LacksKey(const void* key, PyObject* dict) {
  return Table::OfDict(Witness(), dict).Find(Cell(key).object()).kind == Read::kAbsent;
}

// Whether the key is hashed and compared by address, as most instances and classes are.
bool ProveKeyIsAddress(Witness witness, PyObject* key) {
  PyTypeObject* type = witness.ExpectType(key);
  return type->tp_hash == PyBaseObject_Type.tp_hash &&
         type->tp_richcompare == PyBaseObject_Type.tp_richcompare && ExpectUnchanged(witness, type);
}

}  // namespace

Table Table::OfDict(Witness witness, Cell dict) {
  Table table(witness);
  table.dict_ = dict;
  return table;
}

Table Table::OfInstance(Witness witness, Cell object, PyTypeObject* type) {
  Table table(witness);
  if (!PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT)) {
    ptrdiff_t offset = type->tp_dictoffset;
    if (offset < 0) {  // Counted from the end of a tuple, int or bytes.
      const auto items = Py_ssize_t(witness.Expect(object, offsetof(PyVarObject, ob_size)).word);
      offset += (type->tp_basicsize + std::abs(items) * type->tp_itemsize + kWord - 1) & -kWord;
    }
    if (offset != 0) table.dict_ = witness.Follow(object, offset);
    return table;
  }
#if PY_VERSION_HEX >= 0x030D0000
  if (PyType_HasFeature(type, Py_TPFLAGS_INLINE_VALUES)) {
    const ptrdiff_t start = PY_VERSION_HEX >= 0x030E0000 ? type->tp_basicsize : sizeof(PyObject);
    if (ExpectByte(witness, object, start + kValuesValidOffset) != 0) {
      table.values_ = object;
      table.values_offset_ = start;
    }
  }
#elif PY_VERSION_HEX >= 0x030C0000
  // One word holds either the dict or, one byte short, the values.
  const Cell either = witness.Follow(object, kManagedDictOffset);
  if (!either.pinned()) witness.ExpectBits(object, kManagedDictOffset, 0, 1);
  if ((either.word & 1) == 0) return OfDict(witness, either);
  table.values_ = either;
  table.values_offset_ = 1;
#else
  // An instance that has a dict has no values of its own.
  if (WordAt(object.word + kManagedDictOffset) == 0) {
    table.values_ = witness.Follow(object, kManagedDictOffset - kWord);
  }
#endif
  if (table.values_) {
    table.shared_keys_ = reinterpret_cast<PyHeapTypeObject*>(type)->ht_cached_keys;
  } else {
    table.dict_ = witness.Follow(object, kManagedDictOffset);
  }
  return table;
}

// The header fixes where the entries are and how many fit. Unused entries are zero.
Cell Table::Keys() const {
  if (!dict_) return shared_keys_;
  const Cell keys = witness_.Follow(dict_, offsetof(PyDictObject, ma_keys));
  witness_.ExpectHeader(keys, offsetof(DictKeysLayout, log2_size), 3);
  return keys;
}

Cell Table::KeyAt(Cell keys, Py_ssize_t index) const {
  // A class's shared keys only ever grow.
  return (dict_ ? witness_ : Witness()).Follow(keys, KeyOffset(keys.as<DictKeysLayout>(), index));
}

Table Table::WithValues() const {
  Table table = *this;
  if (!values_) table.values_ = witness_.Follow(dict_, offsetof(PyDictObject, ma_values));
  return table;
}

Cell Table::ValueAt(Cell keys, Py_ssize_t index) const {
  const auto* layout = keys.as<DictKeysLayout>();
  if (layout->kind != kSplitKeys) return witness_.Follow(keys, KeyOffset(layout, index) + kWord);
  return witness_.Follow(WithValues().values_, values_offset_ + kValuesStart + index * kWord);
}

void Table::NoteAbsence(PyObject* key) const {
  if (!dict_) {
    witness_.Expect(shared_keys_, offsetof(DictKeysLayout, entry_count));
    return;
  }
  // A dict that is new on each call need not be laid out alike, so it is probed anew.
  if (!dict_.pinned() || Probe(witness_, Keys(), key) != kNotFound) {
    witness_.ExpectCall(LacksKey, key, dict_);
  }
}

Read Table::Find(PyObject* key) const {
  if (!dict_ && !shared_keys_) return Read::kAbsent;
  const bool plain = PyUnicode_CheckExact(key) || IsPlainKey(key);
  if (!plain && !ProveKeyIsAddress(witness_, key)) return Read::kUserCode;
  const Cell unnoted_keys = dict_ ? Cell(dict_.as<PyDictObject>()->ma_keys) : shared_keys_;
  const Py_ssize_t index = Probe(Witness(), unnoted_keys, key);
  if (index == kNeedsUserCode) return Read::kUserCode;
  if (index == kNotFound) {
    if (witness_.recording()) NoteAbsence(key);
    return Read::kAbsent;
  }
  const Cell keys = Keys();
  if (witness_.recording()) {
    const Cell stored = KeyAt(keys, index);
    if (!plain) {
      witness_.Pin(stored);
    } else if (!ProveEqualKey(witness_, stored, key)) {
      return Read::kUserCode;
    }
  }
  return ValueAt(keys, index);
}

Py_ssize_t Table::ExpectSize() const {
  if (dict_) return Py_ssize_t(witness_.Expect(dict_, offsetof(PyDictObject, ma_used)).word);
  if (!values_) return 0;
  return ExpectByte(witness_, values_, values_offset_ + kValuesSizeOffset);
}

ItemCursor::ItemCursor(const Table& table) : table_(table), keys_(table.Keys()) {
  if (keys_.as<DictKeysLayout>()->kind == kSplitKeys) table_ = table.WithValues();
}

Cell ItemCursor::NextKey() {
  const auto* keys = keys_.as<DictKeysLayout>();
  if (keys->kind != kSplitKeys) {
    // Gaps need no note: as many keys as the size says are found in order, so there are no others.
    do {
      ++index_;
    } while (WordAt(keys_.word + KeyOffset(keys, index_)) == 0);
    return table_.KeyAt(keys_, index_);
  }
  const Witness witness = table_.witness_;
  const Cell values = table_.values_;
  const ptrdiff_t start = table_.values_offset_;
#if PY_VERSION_HEX >= 0x030D0000
  const ptrdiff_t capacity = ExpectByte(witness, values, start + kValuesCapacityOffset);
  const ptrdiff_t order = start + kValuesStart + capacity * kWord + position_++;
#else
  const ptrdiff_t order = start + kValuesSizeOffset - ++position_;
#endif
  index_ = ExpectByte(witness, values, order);
  return table_.KeyAt(keys_, index_);
}

OrderedKeyCursor::OrderedKeyCursor(Witness witness, Cell ordered_dict)
    : witness_(witness), node_(ordered_dict), next_offset_(offsetof(OrderedDictLayout, first)) {}

Cell OrderedKeyCursor::NextKey() {
  node_ = witness_.Follow(node_, next_offset_);
  next_offset_ = offsetof(OrderedNodeLayout, next);
  return node_ ? witness_.Follow(node_, offsetof(OrderedNodeLayout, key)) : Cell();
}

}  // namespace sotguard
