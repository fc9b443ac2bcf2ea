#include "dispatch/guarded_cache.h"
#include "engine/frames.h"
#include "support.h"

namespace sotguard {
namespace {

class Cache : public PythonTest {
 protected:
  size_t Add(int x, const char* payload) {
    return cache_.Add({Equals(Local("x"), x)}, py::str(payload));
  }

  std::string Find(int x, py::object (GuardedCache::*find)(const Frame&) = &GuardedCache::Get) {
    names_["x"] = x;
    const py::object payload = (cache_.*find)(FrameView(frame(), cache_.reads_globals()).frame());
    return payload ? payload.cast<std::string>() : "miss";
  }

  GuardedCache cache_{2};
};

TEST_F(Cache, TheOldestMatchingEntryWins) {
  EXPECT_EQ(Add(1, "old"), 0U);
  EXPECT_EQ(Add(1, "new"), 1U);
  EXPECT_EQ(Find(1), "old");
  EXPECT_EQ(Find(2), "miss");
  EXPECT_EQ(cache_.counts().hits, 1U);
  EXPECT_EQ(cache_.counts().misses, 1U);
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedAndAPeekIsNoUse) {
  Add(1, "one");
  Add(2, "two");
  EXPECT_EQ(Find(1), "one");
  EXPECT_EQ(Find(2, &GuardedCache::Peek), "two");
  Add(3, "three");
  EXPECT_EQ(Find(2), "miss");
  EXPECT_EQ(Find(1), "one");
  EXPECT_EQ(Find(3), "three");
  EXPECT_EQ(cache_.counts().evictions, 1U);
}

TEST_F(Cache, AnEntryGoesWithItsWeaklyHeldObject) {
  Run("x = Box()");
  const py::list payload;
  cache_.Add({Apply(Guard<IdMatchGuard>(Value("x")), Local("x"))}, payload);
  EXPECT_EQ(cache_.size(), 1U);
  Run("del x");
  EXPECT_EQ(cache_.size(), 0U);
  EXPECT_EQ(payload.ref_count(), 1);
}

TEST_F(Cache, UserCodeMayClearItDuringALookup) {
  const py::cpp_function clear([&](py::handle /*value*/) {
    cache_.Clear();
    return true;
  });
  cache_.Add({Apply(Guard<LambdaGuard>(clear), Local("x")), Equals(Local("x"), 1)},
             py::str("gone"));
  EXPECT_EQ(Find(1), "miss");
  EXPECT_EQ(Add(1, "fresh"), 0U);
  EXPECT_EQ(Find(1), "fresh");
}

}  // namespace
}  // namespace sotguard
