"""Within one expression, reads and their side effects come in Python's order."""

from collections import defaultdict
from types import MappingProxyType

import pytest
from frame_kinds import WARM_UP

import sotguard as sg

X = sg.LocalVarExprNode("x")
SOURCE = sg.StringifiedExpression("frame.f_locals['x']", [], {})


class Bumper:
    n = 0
    one = property(lambda _: 1)

    def bump(self):
        self.n += 1
        return 0


@pytest.mark.parametrize(
    "template",
    [
        "{0}.one and {0}.bump() == {0}.n",
        "{0}.n == 0 and {0}.bump() == {0}.n",
        "{0}.n + {0}.bump() >= {0}.n",
        "not ({0}.n <= {0}.bump() < {0}.n)",
    ],
)
@pytest.mark.parametrize("mode", ["native", "string"])
def test_a_read_sees_what_the_calls_before_it_did(mode, template):
    guard = sg.make_guard([sg.StringifiedExpression(template, [SOURCE], {})], mode)
    assert not any(guard({"x": Bumper()}) for _ in range(WARM_UP))


@pytest.mark.parametrize("mode", ["native", "string"])
def test_a_shared_read_comes_after_the_call_to_its_left(mode):
    shared = sg.StringifiedExpression("{}.n", [SOURCE], {})
    term = sg.StringifiedExpression("max({0}.bump(), {1}, {1}) == 0", [SOURCE, shared], {})
    assert not sg.make_guard([term], mode)({"x": Bumper()})


def test_a_field_is_read_after_the_getter_to_its_left():
    class Counter:
        count = step = 0

        @property
        def zero(self):
            self.count += self.step
            return 0

    counter = Counter()
    zero, count = (sg.AttributeExprNode(X, name) for name in ["zero", "count"])
    tree = sg.GuardTree([[sg.ExprGuardNode(sg.BinaryExprNode(zero, count, "=="))]])
    assert {tree.lookup({"x": counter}) for _ in range(WARM_UP)} == {0}
    counter.step = 1
    assert tree.lookup({"x": counter}) is None


@pytest.mark.parametrize("mode", ["native", "string"])
def test_no_key_is_inserted_through_a_proxy(mode):
    table = defaultdict(int)
    guard = sg.make_guard([sg.StringifiedExpression("{}[1] == 0", [SOURCE], {})], mode)
    assert not guard({"x": MappingProxyType(MappingProxyType(table))})
    assert not table
