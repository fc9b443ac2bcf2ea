// Reading dicts, and the attributes that an instance keeps without one.
#pragma once

#include "cpython/read.h"

namespace sotguard {

// The storage of a dict or of an instance's attributes. It is good until user code runs.
class Table {
 public:
  // `dict` is known to be a dict or an instance of a subclass.
  static Table OfDict(Witness witness, Cell dict);
  // `type` is the object's, noted as unchanged. No __dict__ is made.
  static Table OfInstance(Witness witness, Cell object, PyTypeObject* type);

  // The dict itself. Null for an instance that has none, or has not needed one yet.
  Cell dict() const { return dict_; }

  // kValue, kAbsent or kUserCode. `key` outlives the trace.
  Read Find(PyObject* key) const;

  // Notes the size, which an ItemCursor relies on.
  Py_ssize_t ExpectSize() const;

 private:
  friend class ItemCursor;
  explicit Table(Witness witness) : witness_(witness) {}

  void NoteAbsence(PyObject* key) const;
  Cell Keys() const;
  Cell KeyAt(Cell keys, Py_ssize_t index) const;
  Cell ValueAt(Cell keys, Py_ssize_t index) const;
  Table WithValues() const;

  Witness witness_;
  Cell dict_;
  // Set if there is no dict: the keys that the class shares among its instances.
  Cell shared_keys_;
  // Where a split table's values are.
  Cell values_;
  ptrdiff_t values_offset_ = 0;
};

// Walks a table's items in insertion order. Call Next at most ExpectSize() times.
class ItemCursor {
 public:
  explicit ItemCursor(const Table& table);

  Cell NextKey();
  Cell Value() const { return table_.ValueAt(keys_, index_); }

 private:
  Table table_;
  Cell keys_;
  Py_ssize_t position_ = 0;
  Py_ssize_t index_ = -1;
};

// Walks an OrderedDict's keys in its own order, which move_to_end sets apart from the table's.
class OrderedKeyCursor {
 public:
  OrderedKeyCursor(Witness witness, Cell ordered_dict);

  // Null at the end.
  Cell NextKey();

 private:
  Witness witness_;
  Cell node_;
  ptrdiff_t next_offset_;
};

}  // namespace sotguard
