// A frame callback that keeps one cache for each code object, and calls Python only on a miss.
#pragma once

#include <unordered_map>

#include "dispatch/guarded_cache.h"
#include "dispatch/hook.h"

namespace sotguard {

class FrameDispatcher final : public NativeCallback {
 public:
  using CacheFactory = Held<GuardedCache> (*)(size_t max_entries);

  FrameDispatcher(py::handle on_miss, size_t max_entries, CacheFactory make_cache);

  py::object Dispatch(const Frame& entering) override;

  // For a frame that is a Python object. `kwargs`, which may be null, goes to the miss handler.
  py::object Call(PyObject* frame, PyObject* kwargs);

  py::object CacheFor(py::handle code);
  // (code, cache) pairs.
  py::list Caches() const;

  void Traverse(Visitor& visit) const;
  void ClearCaches();
  void Clear();

 private:
  struct Slot {
    // A weak reference to the code, whose callback removes the slot.
    py::object watcher;
    Held<GuardedCache> cache;
  };
  using Slots = std::unordered_map<const void*, Slot>;

  Held<GuardedCache> Find(const void* code) const;

  py::object on_miss_;
  size_t max_entries_;
  CacheFactory make_cache_;
  std::shared_ptr<Slots> slots_ = std::make_shared<Slots>();
};

}  // namespace sotguard
