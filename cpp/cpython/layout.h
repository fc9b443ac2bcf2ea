// CPython's private structures, as far as sotguard reads them. The internal headers do not all
// compile as C++, so layout_check.c holds these copies against them.
#pragma once

#include <Python.h>
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

struct DictKeysLayout {
  Py_ssize_t refcount;
  uint8_t log2_size;
  uint8_t log2_index_bytes;
  uint8_t kind;
  uint32_t version;
  Py_ssize_t usable;
  Py_ssize_t entry_count;
};

// NOLINTNEXTLINE(performance-enum-size)
enum {
  kGeneralKeys = 0,
  kSplitKeys = 2,
  // Entries are (hash, key, value) in a general table, else (key, value).
  kGeneralEntrySize = 24,
  kUnicodeEntrySize = 16,
  kManagedDictOffset = -24,
  kCellVariable = 0x40,
  kFreeVariable = 0x80,
#if PY_VERSION_HEX >= 0x030D0000
  kValuesStart = 8,
  kValuesCapacityOffset = 0,
  kValuesSizeOffset = 1,
  kValuesValidOffset = 3,
#else
  kValuesStart = 0,
  kValuesSizeOffset = -2,
#endif
};

// OrderedDict's list is in no header at all, so only the tests vouch for it.
struct OrderedNodeLayout {
  PyObject* key;
  Py_hash_t hash;
  struct OrderedNodeLayout* next;
};

struct OrderedDictLayout {
  PyDictObject dict;
  struct OrderedNodeLayout* first;
};
