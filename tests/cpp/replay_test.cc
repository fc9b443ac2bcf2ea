// The recorder and the trace, on plain memory.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "replay/recorder.h"

namespace sotguard {
namespace {

struct Link {
  Link* next = nullptr;
  int64_t value = 0;
};

constexpr ptrdiff_t kNext = offsetof(Link, next);
constexpr ptrdiff_t kValue = offsetof(Link, value);

class Replay : public testing::Test {
 protected:
  template <typename Check>
  Trace Record(const void* root, Check check) {
    history_.StartRecording(/*pin_nothing=*/false);
    Recorder recorder(history_);
    check(Witness(&recorder), Recorder::Root(root));
    return recorder.Finish();
  }

  PointerHistory history_;
};

void ExpectNextValue(Witness witness, Cell root) {
  witness.Expect(witness.Follow(root, kNext), kValue);
}

TEST_F(Replay, APlainWitnessOnlyReads) {
  Link last{.value = 7};
  const Link first{.next = &last};
  const Witness witness;
  EXPECT_EQ(witness.Expect(witness.Follow(&first, kNext), kValue).word, 7U);
}

TEST_F(Replay, NamesTheFirstFactThatChanged) {
  // Long enough to be replayed as one run of pinned words.
  std::array<int64_t, 20> words{};
  const Trace trace = Record(nullptr, [&](Witness witness, Cell) {
    for (const int64_t& word : words) witness.Expect(&word, 0);
  });
  EXPECT_EQ(trace.Replay(nullptr), Trace::kHeld);
  for (uint32_t i = words.size(); i-- > 0;) {
    words[i] = 1;
    EXPECT_EQ(trace.Replay(nullptr), i);
  }
}

TEST_F(Replay, NotesARepeatedFactOnce) {
  Link last;
  const Link first{.next = &last};
  const Trace trace = Record(&first, [](Witness witness, Cell root) {
    ExpectNextValue(witness, root);
    ExpectNextValue(witness, root);
  });
  EXPECT_EQ(trace.size(), 2U);
}

TEST_F(Replay, StopsBeforeReadingThroughAChangedPointer) {
  auto last = std::make_unique<Link>();
  Link first{.next = last.get()};
  const Trace trace = Record(&first, ExpectNextValue);
  first.next = nullptr;
  last.reset();
  EXPECT_EQ(trace.Replay(&first), 0U);
}

TEST_F(Replay, FollowsAPointerOnceItHasBeenSeenToChange) {
  std::array<Link, 3> targets{};
  Link first{.next = &targets[0]};
  const Trace pinned = Record(&first, ExpectNextValue);
  first.next = &targets[1];
  EXPECT_EQ(pinned.Replay(&first), 0U);

  const Trace following = Record(&first, ExpectNextValue);
  first.next = &targets[2];
  EXPECT_EQ(following.Replay(&first), Trace::kHeld);
  targets[2].value = 1;
  EXPECT_EQ(following.Replay(&first), 1U);
  first.next = nullptr;
  EXPECT_EQ(following.Replay(&first), 0U);
}

TEST_F(Replay, ARangeIncludesBothEnds) {
  Link link;
  const Trace trace =
      Record(&link, [](Witness witness, Cell root) { witness.ExpectWithin(root, kValue, -2, 3); });
  for (link.value = -5; link.value <= 5; ++link.value) {
    EXPECT_EQ(trace.Replay(&link) == Trace::kHeld, link.value >= -2 && link.value <= 3);
  }
}

TEST_F(Replay, WatchesExactlyTheNotedBits) {
  uint64_t word = 0xA5A5'5A5A'0F0F'F0F0;
  for (const auto& field : {std::pair(0, 1), {3, 9}, {32, 32}, {63, 1}, {0, 64}}) {
    const Trace trace = Record(&word, [&](Witness witness, Cell root) {
      witness.ExpectBits(root, 0, field.first, field.second);
    });
    for (int bit = 0; bit < 64; ++bit) {
      const uint64_t flipped = word ^ (uint64_t{1} << bit);
      const bool noted = bit >= field.first && bit < field.first + field.second;
      EXPECT_EQ(trace.Replay(&flipped) != Trace::kHeld, noted) << "bit " << bit;
    }
  }
}

TEST_F(Replay, WatchesExactlyTheNotedBytes) {
  constexpr size_t kStart = 9;
  const std::array<char, 40> bytes{};
  for (size_t size = 0; size < 26; ++size) {
    const Trace trace = Record(
        bytes.data(), [&](Witness witness, Cell root) { witness.ExpectBytes(root, kStart, size); });
    for (size_t i = 0; i < bytes.size(); ++i) {
      auto changed = bytes;
      changed[i] = 1;
      EXPECT_EQ(trace.Replay(changed.data()) != Trace::kHeld, i >= kStart && i < kStart + size)
          << "byte " << i << " with size " << size;
    }
  }
}

TEST_F(Replay, CallsATestAgainAndKeepsItsContext) {
  Link link{.value = 4};
  const Trace trace = Record(&link, [](Witness witness, Cell root) {
    const auto divisor = std::make_shared<const int64_t>(2);
    const ReplayedCall divides = [](const void* context, PyObject* value) {
      return reinterpret_cast<Link*>(value)->value % *static_cast<const int64_t*>(context) == 0;
    };
    witness.ExpectCall(divides, divisor.get(), root);
    witness.Keep(divisor);
  });
  link.value = 6;
  EXPECT_EQ(trace.Replay(&link), Trace::kHeld);
  link.value = 7;
  EXPECT_EQ(trace.Replay(&link), 0U);
}

TEST_F(Replay, TwoWordsMayChangeTogether) {
  const std::array<int64_t, 2> recorded{1, 1}, together{2, 2}, apart{1, 2};
  const Trace trace = Record(recorded.data(), [](Witness witness, Cell root) {
    witness.ExpectSame(witness.ExpectWithin(root, 0, 0, 9), witness.ExpectWithin(root, 8, 0, 9));
  });
  EXPECT_EQ(trace.Replay(together.data()), Trace::kHeld);
  EXPECT_NE(trace.Replay(apart.data()), Trace::kHeld);
}

TEST_F(Replay, ATruncatedFactIsForgottenAndCanBeNotedAgain) {
  std::array<int64_t, 3> words{};
  Recorder recorder(history_);
  const Witness witness(&recorder);
  for (const int64_t& word : words) witness.Expect(&word, 0);
  recorder.Truncate(1);
  witness.Expect(&words[2], 0);
  const Trace trace = recorder.Finish();
  words[1] = 1;
  EXPECT_EQ(trace.Replay(nullptr), Trace::kHeld);
  words[2] = 1;
  EXPECT_EQ(trace.Replay(nullptr), 1U);
}

TEST_F(Replay, StaysSoundPastTheLastRegister) {
  std::vector<Link> links(kRegisterCount + 100);
  for (size_t i = 1; i < links.size(); ++i) links[i - 1].next = &links[i];
  history_.StartRecording(/*pin_nothing=*/true);
  Recorder recorder(history_);
  const Witness witness(&recorder);
  Cell cell = Recorder::Root(links.data());
  for (size_t i = 1; i < links.size(); ++i) cell = witness.Follow(cell, kNext);
  witness.Expect(cell, kValue);
  ASSERT_TRUE(recorder.full());

  const Trace trace = recorder.Finish();
  EXPECT_EQ(trace.Replay(links.data()), Trace::kHeld);
  links.back().value = 1;
  EXPECT_EQ(trace.Replay(links.data()), trace.size() - 1);
}

}  // namespace
}  // namespace sotguard
