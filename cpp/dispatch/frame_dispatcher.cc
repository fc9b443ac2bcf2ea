#include "dispatch/frame_dispatcher.h"

#include "base/arguments.h"
#include "base/errors.h"
#include "cpython/attribute_cache.h"
#include "cpython/types.h"
#include "engine/frames.h"
#include "engine/hook_frame.h"

namespace sotguard {

FrameDispatcher::FrameDispatcher(py::handle on_miss, size_t max_entries, CacheFactory make_cache)
    : on_miss_(CallableArgument("on_miss", on_miss)),
      max_entries_(max_entries),
      make_cache_(make_cache) {}

Held<GuardedCache> FrameDispatcher::Find(const void* code) const {
  const auto slot = slots_->find(code);
  return slot != slots_->end() ? slot->second.cache : Held<GuardedCache>();
}

py::object FrameDispatcher::Dispatch(const Frame& entering) {
  return Steal(ReturnToPython([&] {
    if (const Held<GuardedCache> cache = Find(entering.code); cache.owner) {
      if (py::object payload = cache->Get(entering)) return payload;
    }
    const py::object frame = MakeHookFrame(entering);
    if (!frame) return py::object();
    return Steal(CallOut([&] { return PyObject_CallOneArg(on_miss_.ptr(), frame.ptr()); }));
  }));
}

py::object FrameDispatcher::Call(PyObject* frame, PyObject* kwargs) {
  static AttributeCache f_code("f_code");
  const py::object code = f_code.Get(frame);
  if (!code) {
    if (!ClearErrorAsMiss()) return {};
    RejectType("frame", "an object with f_code", frame);
  }
  if (const Held<GuardedCache> cache = Find(code.ptr()); cache.owner) {
    const FrameView view(frame, cache->reads_globals());
    if (py::object payload = cache->Get(view.frame())) return payload;
  }
  return Steal(CallOut([&] { return PyObject_VectorcallDict(on_miss_.ptr(), &frame, 1, kwargs); }));
}

py::object FrameDispatcher::CacheFor(py::handle code) {
  if (!PyCode_Check(code.ptr())) RejectType("code", "a code object", code);
  if (const Held<GuardedCache> cache = Find(code.ptr()); cache.owner) return cache.owner;
  const py::cpp_function on_death(
      [weak = std::weak_ptr(slots_), address = code.ptr()](py::handle /*ref*/) {
        // Extracted first, so that the cache is freed when the map is whole.
        if (const std::shared_ptr<Slots> slots = weak.lock()) slots->extract(address);
      });
  Slot slot{StealOrThrow(PyWeakref_NewRef(code.ptr(), on_death.ptr())), make_cache_(max_entries_)};
  return slots_->try_emplace(code.ptr(), std::move(slot)).first->second.cache.owner;
}

py::list FrameDispatcher::Caches() const {
  std::vector<std::pair<py::object, py::object>> pairs;
  for (const auto& [address, slot] : *slots_) {
    if (PyObject* code = Referent(slot.watcher.ptr()))
      pairs.emplace_back(Own(code), slot.cache.owner);
  }
  py::list caches;
  for (const auto& [code, cache] : pairs) caches.append(py::make_tuple(code, cache));
  return caches;
}

void FrameDispatcher::Traverse(Visitor& visit) const {
  visit(on_miss_);
  for (const auto& [address, slot] : *slots_) visit(slot.cache.owner);
}

void FrameDispatcher::ClearCaches() { std::exchange(*slots_, {}); }

void FrameDispatcher::Clear() {
  ClearCaches();
  on_miss_ = py::none();
}

}  // namespace sotguard
