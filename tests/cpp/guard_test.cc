#include <initializer_list>

#include "support.h"

namespace sotguard {
namespace {

class Guards : public PythonTest {
 protected:
  using Sources = std::initializer_list<const char*>;

  void Expect(const GuardBase& guard, Sources hits, Sources misses) {
    for (const char* source : hits) EXPECT_EQ(guard.Check(Value(source).ptr()), 1) << source;
    for (const char* source : misses) EXPECT_EQ(guard.Check(Value(source).ptr()), 0) << source;
    EXPECT_EQ(PyErr_Occurred(), nullptr);
  }
};

TEST_F(Guards, TypeIsExactAndInstanceIsNot) {
  Expect(TypeMatchGuard(Value("int")), {"1"}, {"True", "'1'"});
  Expect(InstanceCheckGuard(Value("int | str")), {"1", "True", "'1'"}, {"1.0"});
}

TEST_F(Guards, ValueComparesTypesBitsAndOrder) {
  Expect(ValueMatchGuard(Value("[1, 0.0]")), {"[1, 0.0]"},
         {"[True, 0.0]", "[1, -0.0]", "(1, 0.0)"});
  Expect(ValueMatchGuard(Value("float('nan')")), {"float('nan')"}, {"0.0"});
  Expect(ValueMatchGuard(Value("dict(a=1, b=2)")), {"dict(a=1, b=2)"}, {"dict(b=2, a=1)"});
}

TEST_F(Guards, ValueIsFixedWhenBuilt) {
  Run("items = [[1]]");
  const ValueMatchGuard guard(Value("items"));
  Run("items[0].append(2)");
  Expect(guard, {"[[1]]"}, {"items"});
}

TEST_F(Guards, IdentityDoesNotKeepItsObjectAlive) {
  Run("import weakref\nbox = Box()\nalive = weakref.ref(box)");
  const IdMatchGuard by_id(Value("box"));
  const WeakRefMatchGuard by_reference(Value("box"));
  Expect(by_id, {"box"}, {"Box()"});
  Expect(by_reference, {"box"}, {"Box()"});
  Run("del box");
  EXPECT_TRUE(Value("alive()").is_none());
  Expect(by_id, {}, {"Box()", "None"});
  Expect(by_reference, {}, {"Box()", "None"});
}

TEST_F(Guards, LengthRangeAndCloseFloat) {
  Expect(LengthMatchGuard(py::int_(1)), {"[0]", "{0: 0}", "'a'"}, {"[]", "(0, 0)", "1"});
  Expect(RangeMatchGuard(Value("range(0)")), {"range(0, 0, 1)"}, {"range(1, 1)", "[]"});
  Expect(FloatCloseGuard(py::float_(1.0), py::float_(0.5)), {"1.25"}, {"1.5", "1"});
}

TEST_F(Guards, KeysFieldsAndAttributes) {
  Run("layer = Box()\nlayer.training = True");
  Expect(KeysMatchGuard(Value("['a', 1]")), {"{'a': 0, 1: 0}"}, {"{1: 0, 'a': 0}", "{'a': 0}"});
  Expect(HasKeyGuard(py::int_(1)), {"{1: 0}"}, {"{}", "None"});
  Expect(LacksKeyGuard(py::int_(1)), {"{}"}, {"{1: 0}", "None"});
  Expect(FieldsMatchGuard(Value("['training']")), {"layer"}, {"Box()"});
  Expect(LacksAttributeGuard(py::str("training")), {"Box()"}, {"layer"});
  Expect(AttributeMatchGuard(Value("range(1, 5)"), py::str("start")), {"slice(1, 2)"},
         {"range(5)"});
}

TEST_F(Guards, LayerAndClassSeeChanges) {
  Run("layer = Box()\nlayer.training = True");
  const LayerMatchGuard by_layer(Value("layer"));
  const ClassMatchGuard by_class(Value("Box"));
  Expect(by_layer, {"layer"}, {"Box()"});
  Expect(by_class, {"Box"}, {"object"});
  Run("layer.training = False\nBox.added = 1");
  Expect(by_layer, {}, {"layer"});
  Expect(by_class, {}, {"Box"});
}

TEST_F(Guards, ArrayMetadata) {
  Expect(ShapeMatchGuard(Value("[2, None]"), py::int_(2)), {"np.ones((2, 2))", "np.ones((2, 9))"},
         {"np.ones((2, 1))", "np.ones((3, 2))", "np.ones(2)", "[[0, 0], [0, 0]]"});
  Expect(NumPyDtypeMatchGuard(Value("np.dtype('i4')")), {"np.ones(1, 'i4')", "np.int32(1)"},
         {"np.ones(1, '>i4')", "1"});
  Expect(TensorMatchGuard(Value("np.ones((2, 3))"), Value("[0]")), {"np.zeros((5, 3))"},
         {"np.ones((2, 4))", "np.ones((3, 2)).T", "np.ones((2, 3), 'f4')"});
}

TEST_F(Guards, ArrayValuesCompareExactlyAcrossLayouts) {
  Expect(NumPyArrayValueMatchGuard(Value("np.array([1, 2**53 + 1])")),
         {"np.array([1, 2**53 + 1], '>u8')", "np.array([2**53 + 1, 1])[::-1]"},
         {"np.array([1, 2.0**53])", "np.array([[1, 2**53 + 1]])"});
}

TEST_F(Guards, AGroupStopsAtItsFirstMiss) {
  Run("seen = []");
  const auto note = Guard<LambdaGuard>(Value("lambda value: seen.append(value) or True"));
  Expect(GuardGroup({Guard<TypeMatchGuard>(Value("int")), note}), {"1"}, {"'1'"});
  EXPECT_TRUE(Value("seen").equal(Value("[1]")));
}

TEST_F(Guards, AnExceptionIsAMissButAnInterruptPropagates) {
  Run("def throw(error): raise error");
  const LambdaGuard guard(Value("throw"));
  Expect(guard, {}, {"ValueError"});
  ASSERT_EQ(guard.Check(PyExc_KeyboardInterrupt), -1);
  EXPECT_TRUE(py::error_already_set().matches(PyExc_KeyboardInterrupt));
}

TEST_F(Guards, BadArgumentsFailAtConstruction) {
  EXPECT_TRUE(Raises(PyExc_TypeError, [] { Guard<TypeMatchGuard>(py::int_(1)); }));
  EXPECT_TRUE(Raises(PyExc_TypeError, [] { Guard<LambdaGuard>(py::none()); }));
  EXPECT_TRUE(Raises(PyExc_ValueError, [] { Guard<LengthMatchGuard>(py::int_(-1)); }));
}

}  // namespace
}  // namespace sotguard
