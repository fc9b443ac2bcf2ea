#include "support.h"

namespace sotguard {
namespace {

constexpr int kMiss = -1;

class Tree : public PythonTest {
 protected:
  int LookUp(const char* statements = "") {
    Run(statements);
    const py::object index = StealOrThrow(tree_.Lookup(frame()));
    return index.is_none() ? kMiss : index.cast<int>();
  }

  GuardTree tree_;
};

TEST_F(Tree, TheLowestIndexWins) {
  const auto is_int = Apply(Guard<TypeMatchGuard>(Value("int")), Local("x"));
  tree_.AddGuardChain({is_int, Equals(Local("y"), 1)});
  tree_.AddGuardChain({Equals(Local("x"), 5)});
  tree_.AddGuardChain({is_int});
  EXPECT_EQ(LookUp("x, y = 5, 1"), 0);
  EXPECT_EQ(LookUp("y = 2"), 1);
  EXPECT_EQ(LookUp("del y"), 1);
  EXPECT_EQ(LookUp("x = 6"), 2);
  EXPECT_EQ(LookUp("x = None"), kMiss);
}

TEST_F(Tree, AnEmptyChainIsRefused) {
  EXPECT_TRUE(Raises(PyExc_ValueError, [&] { tree_.AddGuardChain({}); }));
  EXPECT_EQ(tree_.size(), 0U);
}

TEST_F(Tree, EqualTestsAreShared) {
  tree_.AddGuardChain({Equals(Local("x"), 1), Equals(Local("y"), 1)});
  tree_.AddGuardChain({Equals(Local("x"), 1), Equals(Local("y"), 2)});
  names_["ids"] = tree_.TestIds();
  EXPECT_TRUE(Value("ids[0][0] == ids[1][0] and ids[0][1] != ids[1][1]").cast<bool>());
}

TEST_F(Tree, ManyEntriesAddedBetweenLookups) {
  constexpr int kEntries = 500;
  for (int i = 0; i < kEntries; ++i) {
    names_["x"] = i;
    ASSERT_EQ(LookUp(), kMiss);
    tree_.AddGuardChain({Equals(Local("x"), i)});
  }
  for (int i = 0; i < kEntries; ++i) {
    names_["x"] = i;
    ASSERT_EQ(LookUp(), i);
  }
}

TEST_F(Tree, AReplaySeesEveryKindOfChange) {
  const auto sizes = Expr<AttributeExprNode>(Local("box"), py::str("sizes"));
  tree_.AddGuardChain({Equals(Expr<ItemExprNode>(sizes, Expr<ConstantExprNode>(py::int_(1))), 4)});
  for (const char* change : {"box.sizes[1] = 5", "box.sizes.pop()", "del box.sizes",
                             "box.__dict__ = {}", "Model.sizes = property(lambda _: [0, 0])"}) {
    Run("class Model: pass\nbox = Model()\nbox.sizes = [3, 4]");
    for (int i = 0; i < kWarmUp; ++i) ASSERT_EQ(LookUp(), 0) << "before " << change;
    EXPECT_EQ(LookUp(change), kMiss) << change;
  }
}

TEST_F(Tree, SteadyLookupsAreReplayedAndMoveNoReferenceCount) {
  Run("x = [1000]");
  tree_.AddGuardChain({Apply(Guard<ValueMatchGuard>(Value("[1000]")), Local("x"))});
  const py::object list = Value("x");
  const auto references = list.ref_count();
  for (int i = 0; i < kWarmUp; ++i) ASSERT_EQ(LookUp(), 0);
  EXPECT_GT(tree_.program().CountReplays().replays, 0U);
  EXPECT_EQ(list.ref_count(), references);
}

TEST_F(Tree, UserCodeMayChangeWhatLaterGuardsRead) {
  const auto shrink = Guard<LambdaGuard>(Value("lambda items: items.pop() or True"));
  const auto has_one = Apply(Guard<LengthMatchGuard>(py::int_(1)), Local("x"));
  tree_.AddGuardChain({Apply(shrink, Local("x")), has_one});
  for (int i = 0; i < kWarmUp; ++i) ASSERT_EQ(LookUp("x = [0, 0]"), 0);
  EXPECT_EQ(LookUp("x = [0]"), kMiss);
}

TEST_F(Tree, UserCodeMayAddChainsDuringALookup) {
  const py::cpp_function grow([&](py::handle /*value*/) {
    for (int i = 0; i < 100; ++i) tree_.AddGuardChain({Equals(Local("y"), i)});
    return false;
  });
  tree_.AddGuardChain({Equals(Local("x"), 0), Apply(Guard<LambdaGuard>(grow), Local("x"))});
  tree_.AddGuardChain({Equals(Local("x"), 0)});
  EXPECT_EQ(LookUp("x, y = 0, 7"), 1);
  EXPECT_EQ(LookUp("x = 1"), 2 + 7);
}

}  // namespace
}  // namespace sotguard
