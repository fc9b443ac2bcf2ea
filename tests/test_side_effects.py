"""Within one expression, reads and their side effects come in Python's order."""

import subprocess
import sys
from collections import UserList, defaultdict
from contextlib import nullcontext
from types import MappingProxyType

import numpy as np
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


class Lazy:
    built = property(lambda self: self.weight is not None)

    def __init__(self, weight=None):
        self.weight = weight

    def build(self):
        self.weight = 1
        return True


@pytest.mark.parametrize(
    ("template", "hits"),
    [
        ("{0}.built or ({0}.build() and not {0}.built)", False),
        ("{0}.built or ({0}.build() and {0}.built)", True),
        ("{0}.built + {0}.build() + {0}.built == 2", True),
        ("{0}.built + (lambda x: x.build())({0}) + {0}.built == 1", False),
    ],
)
def test_a_getter_is_run_again_after_a_call(template, hits):
    guard = sg.make_guard([sg.StringifiedExpression(template, [SOURCE], {})])
    assert {guard({"x": Lazy()}) for _ in range(WARM_UP)} == {hits}


class Ticking(Bumper):
    tick = property(lambda self: self.bump() or self.n)

    def __getitem__(self, key):
        return np.int64(self.tick)

    def first(self, _):
        return True

    def swap(self):
        self.first = lambda _: False


@pytest.mark.parametrize(
    "template",
    [
        "{0}.tick < 0 or {0}.tick == 2",
        "{0}.tick == 1 and {0}.tick == 2",
        "{0}.tick + {0}.tick == 3",
        "{0}[None] != {0}[NOTHING]",
        "{0}[1, 2] != {0}[PAIR]",
        "0 < {0}[0] == 1",
        "{0}.first({0}.swap())",
    ],
)
def test_each_read_is_made_once_and_in_order(template):
    term = sg.StringifiedExpression(template, [SOURCE], {"NOTHING": None, "PAIR": (1, 2)})
    guard = sg.make_guard([term])
    assert all(guard({"x": Ticking()}) for _ in range(WARM_UP))


def test_a_shared_read_and_one_that_is_spelt_like_it():
    shared = sg.StringifiedExpression("{}.tick", [SOURCE], {})
    templates = ["{1} > 0", "{1} != {0}.tick"]
    guard = sg.make_guard(sg.StringifiedExpression(t, [SOURCE, shared], {}) for t in templates)
    assert all(guard({"x": Ticking()}) for _ in range(WARM_UP))


def test_a_known_miss_does_not_skip_a_branch_that_would_mend_it():
    templates = ["{0}.weight is not None or {0}.build()", "{0}.weight == 1"]
    guard = sg.make_guard([sg.StringifiedExpression(each, [SOURCE], {}) for each in templates])
    for _ in range(3):
        lazy = Lazy(0)
        assert not any(guard({"x": lazy}) for _ in range(WARM_UP))
    lazy.weight = None
    assert guard({"x": lazy})


def test_a_warning_about_bytes_cannot_run_inside_a_replay():
    script = """if True:
        import warnings, sotguard as sg
        x = sg.StringifiedExpression("frame.f_locals['x']", [], {})
        guard = sg.make_guard([sg.StringifiedExpression("{0}[0] != 'a' and {0}[1] == 5", [x], {})])
        assert all(guard({"x": items}) for items in [[str(n), 5] for n in range(300)])
        items = [b"a", 5]
        warnings.showwarning = lambda *_: items.clear()
        print(guard({"x": items}))
    """
    assert subprocess.check_output([sys.executable, "-b", "-c", script], text=True) == "False\n"


class Sized(UserList):
    def __lt__(self, other):
        return len(self) < other

    def __gt__(self, other):
        return len(self) > other


@pytest.mark.parametrize("cls", [list, Sized])
@pytest.mark.parametrize("mode", ["native", "string"])
@pytest.mark.parametrize(
    "template",
    [
        "{0} and {0}.pop() and {0}",
        "not {0} or ({0}.pop() and not not {0})",
        "{0} is None or (({0} or 0) and {0}.pop() and ({0} or 0))",
        "{0} is None or (0 < {0} < 3 and {0}.pop() and 0 < {0} < 3)",
    ],
)
def test_truth_is_tested_again_after_a_change(template, mode, cls):
    guard = sg.make_guard([sg.StringifiedExpression(template, [SOURCE], {})], mode)
    assert not any(guard({"x": cls([1])}) for _ in range(WARM_UP))


@pytest.mark.parametrize("by_mode", [False, True])
def test_a_read_comes_after_a_torch_getter_that_runs_python(by_mode):
    torch = pytest.importorskip("torch")
    state = Bumper()
    state.step = 0

    def count(owner, function, types, args=(), kwargs=None):
        state.n += state.step
        return 2

    class Counting(torch.overrides.TorchFunctionMode if by_mode else torch.Tensor):
        __torch_function__ = count if by_mode else classmethod(count)

    tensor = torch.ones(2, 3) if by_mode else torch.ones(2, 3).as_subclass(Counting)
    term = sg.StringifiedExpression("{}.ndim == 2 and state.n == 0", [SOURCE], {"state": state})
    guard = sg.make_guard([term])
    with Counting() if by_mode else nullcontext():
        assert all(guard({"x": tensor}) for _ in range(WARM_UP))
        state.step = 1
        assert not guard({"x": tensor})
