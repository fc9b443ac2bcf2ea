"""What ValueMatchGuard means by "the same value"."""

import copy
import dataclasses
import enum
import pickle
import sys
from collections import OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from checking import Object, assert_guard, assert_notices, equals, local, raising, warm_lookup

import sotguard as sg

NAN = float("nan")
Point = namedtuple("Point", "x y")
Color = enum.IntEnum("Color", "RED GREEN")


@dataclasses.dataclass
class Config:
    size: object
    hidden: object = dataclasses.field(default=0, compare=False)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    size: object


class Text(str):
    pass


class Items(list):
    pass


class Unhashable:
    def __init__(self, *items):
        self.items = list(items)

    def __eq__(self, other):
        return self.items == other.items


# No two of these are the same value.
VALUES = [
    *(None, True, False, 0, 1, -1, 257, 2**30, 2**64, 2**64 + 1, -(2**64), Color.RED, Color.GREEN),
    *(0.0, -0.0, 1.0, NAN, float("inf"), 0j, complex(0, -0.0), complex(NAN, 1), complex(NAN, 2)),
    *("", "a", "a\0", "é", "\u0100", "\U00010000", "\ud800", "a" * 99 + "b", "a" * 100, Text("a")),
    *(b"", b"a", b"b", bytearray(b"a"), bytearray(b"ab")),
    *([], [1], [True], [1.0], [1, 1], [[1]], [[True]], [NAN], [0.0], [-0.0], Items([1])),
    *((), (1,), (True,), (1, 2), Point(1, 2), Point(True, 2), deque([1]), deque([True])),
    *(slice(1), slice(True), slice(1, None), range(0), range(1, 1), range(0, 3, 2), range(0, 4, 2)),
    *({}, {1: 1}, {True: 1}, {1: True}, {"a": 1, "b": 2}, {"b": 2, "a": 1}),
    *(OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), defaultdict(int, a=1, b=2)),
    *(set(), {1}, {True}, {1, 2}, {0.0}, {-0.0}, {NAN}, {(1,)}, {(True,)}, frozenset({1})),
    *(Config(1), Config(True), Config(1, hidden=1), Frozen(1), Frozen(1.0)),
    *(SimpleNamespace(a=1), SimpleNamespace(a=True), SimpleNamespace(a=1, b=1)),
    *(np.array([1]), np.array([1.0]), np.array([[1]]), np.array(1), np.array([NAN])),
    *(np.array([0.0]), np.array([-0.0]), np.array(["a"]), np.int64(1), np.int32(1)),
    *(np.float64(1), np.float64(NAN), np.float32(0), np.float32(-0.0)),
    *(Decimal(1), Decimal(2), Fraction(1), np.dtype("i4"), np.dtype("f4"), int, len),
    *(Unhashable(1), Unhashable(2)),
]


def unpickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("index", range(len(VALUES)), ids=lambda i: type(VALUES[i]).__name__)
def test_a_value_is_the_same_as_its_copies_and_as_nothing_else(index):
    value = VALUES[index]
    others = VALUES[:index] + VALUES[index + 1 :]
    assert_guard(sg.ValueMatchGuard(value), [value, unpickled(value)], others)


def test_one_tree_tells_all_the_values_apart():
    tree = sg.GuardTree([[equals(local("x"), value)] for value in VALUES])
    for index, value in enumerate(VALUES):
        assert warm_lookup(tree, {"x": unpickled(value)}) == index, value


def test_sets_match_in_any_order():
    colliding = [0, 8]
    forward, backward = set(colliding), set(reversed(colliding))
    assert list(forward) != list(backward)
    assert_guard(sg.ValueMatchGuard(forward), hits=[backward], misses=[{0, 16}, {0}])


def test_arrays_match_in_any_layout():
    array = np.arange(6).reshape(2, 3)
    strided = np.repeat(array, 2, axis=1)[:, ::2]
    assert_guard(sg.ValueMatchGuard(array), [np.asfortranarray(array), strided], [array.T])


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([1, [2]], lambda v: v[1].append(3)),
        (([1],), lambda v: v[0].__setitem__(0, True)),
        ({"a": 1, "b": 2}, lambda v: v.update(a=v.pop("a"))),
        (OrderedDict(a=1, b=2), lambda v: v.move_to_end("a")),
        (deque([1, 2]), lambda v: v.rotate()),
        (bytearray(b"a"), lambda v: v.__setitem__(0, 0)),
        ({1, 2}, lambda v: v.symmetric_difference_update({2, 3})),
        (slice([1]), lambda v: v.stop.clear()),
        (Config([1]), lambda v: v.size.clear()),
        (Config(1), lambda v: delattr(v, "size")),
        (SimpleNamespace(a=1), lambda v: setattr(v, "a", 2)),
        (np.zeros(3), lambda v: v.fill(-0.0)),
        (Unhashable(1), lambda v: v.items.clear()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_guard_holds_a_snapshot(value, change):
    original, guard = copy.deepcopy(value), sg.ValueMatchGuard(value)
    assert_notices(guard, value, lambda: change(value))
    assert guard.check(original)


def test_expected_is_a_copy_of_the_snapshot():
    guard = sg.ValueMatchGuard({"k": [1, np.zeros(1)]})
    guard.expected["k"][1].fill(1)
    guard.expected["k"].clear()
    assert guard.check({"k": [1, np.zeros(1)]})


def test_a_type_without_eq_is_compared_by_identity():
    thing = Object(a=1)
    guard = sg.ValueMatchGuard([thing])
    thing.a = 2
    assert_guard(guard, hits=[[thing]], misses=[[Object(a=1)], [Object(a=2)]])


def test_other_hashable_types_try_identity_and_then_eq():
    nan = Decimal("NaN")
    assert_guard(sg.ValueMatchGuard(nan), hits=[nan], misses=[Decimal("NaN")])
    code, equal, other = (compile(source, "", "eval") for source in ("a", "a", "b"))
    assert_guard(sg.ValueMatchGuard(code), hits=[code, equal], misses=[other])


def test_eq_is_not_asked_about_another_type():
    anything = type("Anything", (), {"__eq__": lambda *_: True, "__hash__": lambda _: 1})()
    assert_guard(sg.ValueMatchGuard(1), misses=[anything])
    assert_guard(sg.ValueMatchGuard(anything), hits=[anything], misses=[1])


def test_an_eq_that_starts_to_raise_is_a_miss():
    class Key:
        __hash__ = object.__hash__

        def __eq__(self, other):
            return True

    guard = sg.ValueMatchGuard(Key())
    assert_notices(guard, Key(), lambda: setattr(Key, "__eq__", raising(ValueError)))


def test_a_value_that_contains_itself_is_refused():
    items = []
    items.append({"again": items})
    with pytest.raises(ValueError, match=r"(?s)(list|dict).*Guard"):
        sg.ValueMatchGuard(items)
    assert not sg.ValueMatchGuard([{"again": [{"again": []}]}]).check(items)


@pytest.mark.parametrize(
    "methods",
    [
        {"__eq__": lambda self, other: self is other},
        {"__eq__": lambda self, other: np.ones(2, bool)},
        {"__eq__": lambda self, other: True, "__deepcopy__": raising(RuntimeError)},
    ],
    ids=["unequal copy", "no boolean", "no copy"],
)
def test_a_value_that_cannot_be_compared_is_refused(methods):
    with pytest.raises((TypeError, ValueError), match=r"(?s)Awkward.*Guard"):
        sg.ValueMatchGuard([type("Awkward", (), methods)()])


def test_a_torch_tensor_is_refused():
    tensor = pytest.importorskip("torch").ones(2)
    with pytest.raises((TypeError, ValueError), match=r"(?s)Tensor.*Guard"):
        sg.ValueMatchGuard(tensor)


def test_a_very_deep_value_is_refused():
    value = []
    for _ in range(100 * sys.getrecursionlimit()):
        value = [value]
    with pytest.raises(ValueError, match="Guard"):
        sg.ValueMatchGuard(value)
