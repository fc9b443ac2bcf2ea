// Comparing a value with a snapshot: "the same value".
#pragma once

#include "cpython/dicts.h"
#include "match/snapshot.h"

namespace sotguard {

// These two are Predicate::Prove and Predicate::Ask for one part of a snapshot.
Verdict ProveSame(Witness witness, const Snapshot& snapshot, const Part& part, Cell value);
int AskSame(const Snapshot& snapshot, const Part& part, PyObject* value);

// Whether the table's keys, in order, are the children of `part`. With `stride` 2, every other
// child is the value that goes with the key before it.
Verdict ProveSameItems(Witness witness, const Snapshot& snapshot, const Part& part,
                       const Table& table, size_t stride);

// The same for an object that may be a dict, an OrderedDict or a subclass of either.
Verdict ProveSameMapping(Witness witness, const Snapshot& snapshot, const Part& part, Cell mapping,
                         size_t stride);

}  // namespace sotguard
