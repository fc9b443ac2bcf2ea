"""State that a value holds beside its contents is part of "the same value"."""

import array
import copy
import time
import types
from collections import ChainMap, UserDict, UserList, UserString
from dataclasses import InitVar, dataclass
from functools import cached_property

import numpy as np
import pytest
from warm_guard import WarmGuard, unpickled

import sotguard as sg

CONTENTS = {int: 1, str: "a", bytes: b"a", float: 1.0, list: [1], tuple: (1,), dict: {1: 2}}


def same_as(value):
    return WarmGuard(sg.ValueMatchGuard(value))


def with_unit(value, unit):
    value.unit = unit
    return value


@pytest.mark.parametrize(
    ("base", "namespace"),
    [
        *((base, {}) for base in [*CONTENTS, np.ndarray]),
        *((base, {"__slots__": ("unit",)}) for base in [str, float, list, dict, np.ndarray]),
    ],
)
def test_attributes_of_a_subclass(base, namespace):
    cls = type("Quantity", (base,), namespace)

    def make():
        return np.ones(2).view(cls) if base is np.ndarray else cls(CONTENTS[base])

    original = with_unit(make(), "m")
    hits = same_as(original)
    assert hits(original)
    assert hits(with_unit(make(), "m"))
    assert not hits(with_unit(make(), "km"))
    assert not hits(make())
    assert not hits(with_unit(original, "km"))


def test_numpy_subclasses_hit_once_unpickled_or_used():
    masked = np.ma.array([1, 2], mask=[0, 1], fill_value=0)
    assert same_as(masked)(unpickled(masked))
    assert not same_as(masked)(np.ma.array([1, 2], mask=[0, 1], fill_value=9))
    for value in [np.ma.array([1.0]), np.ma.masked, np.rec.array([(1, 2.0)])]:
        hits = same_as(value)
        repr(value)
        assert hits(unpickled(value))


@dataclass
class Scaled:
    size: int
    factor: InitVar[int] = 1

    def __post_init__(self, factor):
        self.total = self.size * factor

    @cached_property
    def area(self):
        return self.size**2


def test_a_dataclass_has_more_than_its_fields_but_not_its_caches():
    used = Scaled(2, 3)
    assert used.area == 4
    assert same_as(used)(Scaled(2, 3))
    assert same_as(Scaled(2, 3))(used)
    assert not same_as(used)(Scaled(2, 4))


@pytest.mark.parametrize(
    ("value", "equal_but_different"),
    [
        (array.array("i", [1]), array.array("d", [1.0])),
        (array.array("d", [0.0]), array.array("d", [-0.0])),
        (time.struct_time((0,) * 9 + ("A", 0)), time.struct_time((0,) * 9 + ("B", 0))),
        (UserList([1]), UserList([True])),
        (UserDict(a=1, b=2), UserDict(b=2, a=1)),
        (ChainMap({"a": 1}), ChainMap({"a": 1.0})),
    ],
)
def test_standard_containers_are_taken_apart(value, equal_but_different):
    assert value == equal_but_different
    assert same_as(value)(unpickled(value))
    assert not same_as(value)(equal_but_different)


def test_hashable_values_that_can_change():
    text, dtype = UserString("a"), np.dtype([("a", "i4")])
    for value, field, changed in [(text, "data", "b"), (dtype, "names", ("b",))]:
        before = copy.deepcopy(value)
        hits = same_as(value)
        setattr(value, field, changed)
        assert hits(before)
        assert not hits(value)


def test_a_copy_that_is_the_original_is_refused():
    class Shared:
        def __eq__(self, other):
            return True

        def __deepcopy__(self, memo):
            return self

    with pytest.raises(TypeError, match="Shared by value: copying it gives the same object"):
        sg.ValueMatchGuard(Shared())


def test_a_refusal_is_one_line():
    with pytest.raises(TypeError, match=r"\A.*raised TypeError.*use IdMatchGuard.*\Z"):
        sg.ValueMatchGuard(types.SimpleNamespace(keys={}.keys()))


@pytest.mark.parametrize(
    ("build", "argument"),
    [
        (lambda: sg.LengthMatchGuard(np.ones(2)), "length"),
        (lambda: sg.ShapeMatchGuard([np.ones(2)]), r"shape\[0\]"),
        (lambda: sg.ShapeMatchGuard([[2, 3]]), r"shape\[0\]"),
        (lambda: sg.ShapeMatchGuard({2, 3}), "shape"),
    ],
)
def test_a_container_in_place_of_an_integer_is_named(build, argument):
    with pytest.raises(TypeError, match=f"{argument} must be"):
        build()
