#include <optional>

#include "support.h"

namespace sotguard {
namespace {

class Nodes : public PythonTest {};

Held<ExprNode> Constant(const py::object& value) { return Expr<ConstantExprNode>(value); }

TEST_F(Nodes, APathIsFollowedFromTheFrame) {
  Run("box = Box()\nbox.options = {'sizes': [3, 4]}");
  const auto options = Expr<AttributeExprNode>(Local("box"), py::str("options"));
  const auto sizes = Expr<ItemExprNode>(options, Constant(py::str("sizes")));
  EXPECT_TRUE(sizes->Eval(frame()).is(Value("box.options['sizes']")));
  EXPECT_EQ(Expr<CallExprNode>(Value("sum"), ExprNodes{sizes})->Eval(frame()).cast<int>(), 7);
}

TEST_F(Nodes, AGlobalFallsBackToBuiltins) {
  Run("proxy = Box()\nproxy.f_locals = {'len': 1}\nproxy.f_globals = {'abs': 2}");
  const py::object proxy = Value("proxy");
  EXPECT_EQ(GlobalVarExprNode(py::str("abs")).Eval(proxy.ptr()).cast<int>(), 2);
  EXPECT_TRUE(GlobalVarExprNode(py::str("len")).Eval(proxy.ptr()).is(Value("len")));
}

TEST_F(Nodes, OperatorsGivePythonsAnswer) {
  for (const char* operands : {"a, b = -7, 2", "a, b = 2**62, 3", "a, b = 7, 0.5"}) {
    Run(operands);
    for (const std::string op : {"+", "-", "*", "/", "//", "%", "**", "<", "=="}) {
      const py::object actual = BinaryExprNode(Local("a"), Local("b"), py::str(op)).Eval(frame());
      const py::object expected = Value(("a " + op + " b").c_str());
      EXPECT_TRUE(py::repr(actual).equal(py::repr(expected))) << operands << " with " << op;
    }
  }
}

TEST_F(Nodes, EvalRaisesWhereAGuardNodeMisses) {
  const auto negated = Expr<UnaryExprNode>(Local("missing"), py::str("not"));
  EXPECT_TRUE(Raises(PyExc_NameError, [&] { negated->Eval(frame()); }));
  EXPECT_FALSE(ExprGuardNode(Hold<GuardBase>, negated).Check(frame()));
  EXPECT_EQ(PyErr_Occurred(), nullptr);
}

TEST_F(Nodes, ExpressionsWorkUpToTheDepthLimit) {
  Run("x = 1");
  const py::str plus("+");
  Held<ExprNode> deep = Local("x");
  int depth = 0;
  EXPECT_TRUE(Raises(PyExc_ValueError, [&] {
    for (; depth <= ExprNode::kMaxDepth; ++depth) deep = Expr<UnaryExprNode>(deep, plus);
  }));
  EXPECT_GE(depth, ExprNode::kMaxDepth - 1);
  EXPECT_TRUE(Equals(deep, 1)->Check(frame()));
}

TEST_F(Nodes, LookupGivesTheFirstAnswerAmongTheChildren) {
  const Chain children = {Equals(Local("y"), 1, {{}, 10}), Equals(Local("y"), 2, {{}, 20}),
                          Equals(Local("y"), 2, {{}, 30})};
  const auto root = Equals(Local("x"), 0, {children, std::nullopt});
  EXPECT_EQ(root->Lookup(Value("dict(x=0, y=2)").ptr()), 20);
  EXPECT_EQ(root->Lookup(Value("dict(x=0, y=3)").ptr()), std::nullopt);
  EXPECT_EQ(root->Lookup(Value("dict(x=1, y=1)").ptr()), std::nullopt);
}

TEST_F(Nodes, AliasingIsByIdentity) {
  Run("a = b = []\nc = []");
  const ExprNodes same = {Local("a"), Local("b")}, equal = {Local("a"), Local("c")};
  EXPECT_TRUE(AliasGuardNode(Hold<GuardBase>, same).Check(frame()));
  EXPECT_FALSE(AliasGuardNode(Hold<GuardBase>, equal).Check(frame()));
  EXPECT_FALSE(DistinctGuardNode(Hold<GuardBase>, same).Check(frame()));
  EXPECT_TRUE(DistinctGuardNode(Hold<GuardBase>, equal).Check(frame()));
}

}  // namespace
}  // namespace sotguard
