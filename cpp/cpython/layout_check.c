// Fails the build where layout.h and CPython's internal headers disagree.
#define Py_BUILD_CORE_MODULE 1
#include "cpython/layout.h"

#include <stddef.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_code.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>

#define SAME(ours, theirs) _Static_assert((ptrdiff_t)(ours) == (ptrdiff_t)(theirs), #ours)
#define SAME_KEYS_FIELD(ours, theirs) \
  SAME(offsetof(struct DictKeysLayout, ours), offsetof(PyDictKeysObject, theirs))

SAME_KEYS_FIELD(log2_size, dk_log2_size);
SAME_KEYS_FIELD(log2_index_bytes, dk_log2_index_bytes);
SAME_KEYS_FIELD(kind, dk_kind);
SAME_KEYS_FIELD(entry_count, dk_nentries);
SAME(sizeof(struct DictKeysLayout), offsetof(PyDictKeysObject, dk_indices));
SAME(kGeneralKeys, DICT_KEYS_GENERAL);
SAME(kSplitKeys, DICT_KEYS_SPLIT);
SAME(kGeneralEntrySize, sizeof(PyDictKeyEntry));
SAME(kUnicodeEntrySize, sizeof(PyDictUnicodeEntry));
SAME(kValuesStart, offsetof(PyDictValues, values));
SAME(kCellVariable, CO_FAST_CELL);
SAME(kFreeVariable, CO_FAST_FREE);
#if PY_VERSION_HEX >= 0x030D0000
SAME(kManagedDictOffset, MANAGED_DICT_OFFSET);
SAME(kValuesCapacityOffset, offsetof(PyDictValues, capacity));
SAME(kValuesSizeOffset, offsetof(PyDictValues, size));
SAME(kValuesValidOffset, offsetof(PyDictValues, valid));
#endif
