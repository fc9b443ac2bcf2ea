// A bounded map from guard chains to payloads.
#pragma once

#include <list>
#include <memory>

#include "guards.h"

namespace sotguard {

class GuardedCache {
 public:
  struct Counts {
    size_t hits = 0;
    size_t misses = 0;
    size_t evictions = 0;
  };

  explicit GuardedCache(size_t max_entries) : max_entries_(max_entries) {}
  GuardedCache(const GuardedCache&) = delete;
  GuardedCache& operator=(const GuardedCache&) = delete;
  ~GuardedCache();

  // Returns the entry's index.
  size_t Add(const Chain& chain, py::handle payload);

  // The payload, or null on a miss. Both throw the errors that must propagate.
  py::object Get(const Frame& frame);
  py::object Peek(const Frame& frame);

  // (index, chain, payload) for each entry, oldest first.
  py::list Entries() const;

  size_t size() const { return by_use_.size(); }
  size_t max_entries() const { return max_entries_; }
  const Counts& counts() const { return counts_; }
  const bool& reads_globals() const { return program_.reads_globals(); }

  void Traverse(Visitor& visit) const;
  void Clear();

 private:
  struct Entry;
  using UseOrder = std::list<std::shared_ptr<Entry>>;

  Entry* Find(const Frame& frame);
  static bool Watch(const std::shared_ptr<Entry>& entry, const std::vector<TestSpec>& tests);
  void Remove(Entry& entry);

  Program program_;
  // Most recently used first.
  UseOrder by_use_;
  size_t max_entries_;
  size_t next_index_ = 0;
  Counts counts_;
};

}  // namespace sotguard
