#include "dispatch/guarded_cache.h"

#include <pybind11/pybind11.h>

#include <algorithm>

#include "cpython/types.h"

namespace sotguard {

struct GuardedCache::Entry {
  // Null unless the entry is in the cache.
  GuardedCache* cache = nullptr;
  UseOrder::iterator place;
  py::object payload;
  size_t index = 0;
  py::tuple chain;
  Rc<Node> node;
  // Weak references whose callbacks remove the entry.
  std::vector<py::object> watchers;
};

GuardedCache::~GuardedCache() {
  // Freeing one payload can kill another entry's referent.
  for (const auto& entry : by_use_) entry->cache = nullptr;
}

// False if a referent is dead already.
bool GuardedCache::Watch(const std::shared_ptr<Entry>& entry, const std::vector<TestSpec>& tests) {
  std::vector<py::handle> refs;
  for (const TestSpec& test : tests) test.predicate->ListWeakRefs(refs);
  if (refs.empty()) return true;
  const py::cpp_function on_death([weak = std::weak_ptr(entry)](py::handle /*ref*/) {
    const std::shared_ptr<Entry> dead = weak.lock();
    if (dead && dead->cache != nullptr) dead->cache->Remove(*dead);
  });
  for (const py::handle ref : refs) {
    const py::object referent = Own(Referent(ref.ptr()));
    if (!referent) return false;
    entry->watchers.push_back(StealOrThrow(PyWeakref_NewRef(referent.ptr(), on_death.ptr())));
  }
  return std::all_of(refs.begin(), refs.end(), [](py::handle ref) { return Referent(ref.ptr()); });
}

size_t GuardedCache::Add(const Chain& chain, py::handle payload) {
  const std::vector<TestSpec> tests = DescribeChain(chain);
  const auto entry = std::make_shared<Entry>();
  entry->payload = Own(payload.ptr());
  entry->chain = OwnersOf(chain);
  const bool can_hit = Watch(entry, tests);
  entry->index = next_index_++;
  if (!can_hit) return entry->index;
  entry->node = program_.Add(tests, entry.get());
  entry->cache = this;
  entry->place = by_use_.insert(by_use_.begin(), entry);
  while (by_use_.size() > max_entries_) {
    ++counts_.evictions;
    Remove(*by_use_.back());
  }
  return entry->index;
}

void GuardedCache::Remove(Entry& entry) {
  // Finalizers run as the entry goes, and find the cache without it.
  const std::shared_ptr<Entry> kept = *entry.place;
  by_use_.erase(entry.place);
  entry.cache = nullptr;
  program_.Remove(*entry.node);
}

GuardedCache::Entry* GuardedCache::Find(const Frame& frame) {
  const Program::Result result = program_.Find(frame);
  if (result.failed) throw py::error_already_set();
  return static_cast<Entry*>(result.record);
}

py::object GuardedCache::Get(const Frame& frame) {
  const Entry* entry = Find(frame);
  if (entry == nullptr) {
    ++counts_.misses;
    return {};
  }
  ++counts_.hits;
  if (entry->place != by_use_.begin()) by_use_.splice(by_use_.begin(), by_use_, entry->place);
  return entry->payload;
}

py::object GuardedCache::Peek(const Frame& frame) {
  const Entry* entry = Find(frame);
  return entry != nullptr ? entry->payload : py::object();
}

py::list GuardedCache::Entries() const {
  std::vector<std::shared_ptr<Entry>> by_age(by_use_.begin(), by_use_.end());
  std::sort(by_age.begin(), by_age.end(),
            [](const auto& a, const auto& b) { return a->index < b->index; });
  py::list entries;
  for (const auto& entry : by_age) {
    entries.append(py::make_tuple(entry->index, entry->chain, entry->payload));
  }
  return entries;
}

void GuardedCache::Traverse(Visitor& visit) const {
  program_.Traverse(visit);
  for (const auto& entry : by_use_) {
    visit(entry->payload);
    visit(entry->chain);
  }
}

void GuardedCache::Clear() {
  const std::vector<std::shared_ptr<Entry>> entries(by_use_.begin(), by_use_.end());
  for (const auto& entry : entries) {
    if (entry->cache != nullptr) Remove(*entry);
  }
  counts_ = {};
  if (by_use_.empty()) next_index_ = 0;
}

}  // namespace sotguard
