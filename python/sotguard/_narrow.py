"""Finds the smallest part of a value that made a guard miss."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from . import _core
from ._core import GuardBase
from ._derive import can_be_dynamic
from ._describe import attribute_path, brief_repr, flattened, guard_repr


class Phrase(str):
    """Stands where a value cannot say what was expected or found. It prints without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


NOTHING = Phrase("nothing")


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    expected: Any
    actual: Any
    error: Exception | None = None
    # What `dynamic=` would have to say for this difference not to count.
    dynamic: list[int] | Literal[True] | None = None


def narrow(guard: GuardBase, value: Any, path: str, *, is_argument: bool) -> Difference:
    """Why `guard` misses `value`, which was found at `path`."""
    guard = next((each for each in flattened(guard) if not each.check(value)), guard)
    try:
        found = _narrow(guard, value, path, is_argument)
    except Exception as error:
        return Difference(path, expectation(guard), value, error)
    return found or Difference(path, expectation(guard), value)


def expectation(guard: GuardBase) -> object:
    """What the guard wants, in the place of a value."""
    expected = guard.expected
    match guard:
        case _core.ValueMatchGuard() | _core.RangeMatchGuard():
            return expected
        case _core.IdMatchGuard() | _core.WeakRefMatchGuard():
            if expected is None and not guard.check(None):
                return Phrase("an object that has since been freed")
            return Phrase(f"the very object {brief_repr(expected)}")
        case _core.TypeMatchGuard():
            return Phrase(f"a value of type {brief_repr(expected)}")
        case _core.InstanceCheckGuard():
            return Phrase(f"an instance of {brief_repr(expected)}")
        case _core.FloatCloseGuard():
            return Phrase(f"a float within {expected[1]} of {expected[0]}")
        case _core.HasKeyGuard():
            return Phrase(f"a container with the key {brief_repr(expected)}")
        case _core.LacksKeyGuard():
            return Phrase(f"a container without the key {brief_repr(expected)}")
        case _core.GuardGroup() if expected:
            return expectation(expected[0])
        case _:
            return Phrase(f"a value that passes {guard_repr(guard)}")


def _narrow(guard: GuardBase, value: Any, path: str, is_argument: bool) -> Difference | None:
    """None where there is no more to say. Raises what the guard's own check ran into."""
    expected = guard.expected
    match guard:
        case _core.ValueMatchGuard() | _core.RangeMatchGuard():
            return _in_value(expected, value, path, is_argument)
        case _core.AttributeMatchGuard():
            name, wanted = expected
            return _in_value(wanted, getattr(value, name), attribute_path(path, name), False)
        case _core.TypeMatchGuard():
            return Difference(f"type({path})", expected, type(value))
        case _core.LengthMatchGuard():
            return Difference(f"len({path})", expected, len(value))
        case _core.KeysMatchGuard():
            return _in_names(expected, list(value.keys()), f"list({path})")
        case _core.FieldsMatchGuard():
            return _in_fields(expected, getattr(value, "__dict__", {}), path)
        case _core.LacksAttributeGuard():
            return Difference(attribute_path(path, expected), NOTHING, getattr(value, expected))
        case _core.ClassMatchGuard() if value is expected:
            return _in_class(guard, path)
        case _core.LayerMatchGuard():
            layer, training = expected
            if value is layer:
                return Difference(f"{path}.training", training, value.training)
            return Difference(path, Phrase(f"the very layer {brief_repr(layer)}"), value)
        case _core.TensorMatchGuard():
            return _in_tensor(expected, value, path)
        case _core.ShapeMatchGuard() | _core.NumPyArrayShapeMatchGuard() if _has_shape(value):
            return _in_shape(expected[0], value.shape, path, minimum=expected[1])
        case _core.DtypeMatchGuard() | _core.NumPyDtypeMatchGuard() if _has_shape(value):
            return Difference(f"{path}.dtype", expected, value.dtype)
        case _core.NumPyArrayValueMatchGuard() if isinstance(value, np.ndarray | np.generic):
            return _in_elements(expected, value, path)
        # A check hides errors. Doing the same again shows them.
        case _core.LambdaGuard():
            bool(expected(value))
        case _core.InstanceCheckGuard():
            isinstance(value, expected)
        case _core.HasKeyGuard() | _core.LacksKeyGuard():
            bool(expected in value)
    return None


def _has_shape(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or isinstance(value, np.generic)


def _in_shape(
    expected: Sequence[int | None], shape: Sequence[int], path: str, minimum: int = 0
) -> Difference | None:
    if len(expected) != len(shape):
        return Difference(f"{path}.shape", tuple(expected), tuple(shape))
    free = [axis for axis, size in enumerate(expected) if size != shape[axis]]
    for axis in free:
        where, size = f"{path}.shape[{axis}]", expected[axis]
        if size is not None:
            return Difference(where, size, shape[axis], dynamic=free)
        if shape[axis] < minimum:
            return Difference(where, Phrase(f"at least {minimum}"), shape[axis])
    return None


def _in_tensor(expected: dict[str, Any], value: object, path: str) -> Difference | None:
    if type(value) is not expected["type"]:
        return Difference(f"type({path})", expected["type"], type(value))
    shape = expected["shape"]
    actual = _core.TensorMatchGuard(value).expected
    if len(actual["shape"]) == len(shape):
        free = [axis for axis, size in enumerate(shape) if size is None]
        actual = _core.TensorMatchGuard(value, free).expected | {"shape": actual["shape"]}
    # First what no dynamic dimension would cure; last the strides, which follow from the shape.
    for name in sorted(expected, key=lambda name: (name == "strides", name == "shape")):
        if name == "shape":
            if found := _in_shape(shape, actual["shape"], path):
                return found
        elif expected[name] != actual.get(name):
            return Difference(f"{path}.{name}", expected[name], actual.get(name))
    return None


def _in_elements(expected: Any, value: Any, path: str) -> Difference | None:
    if found := _in_shape(expected.shape, value.shape, path):
        return Difference(found.path, found.expected, found.actual)
    # Bisecting with the guard itself keeps to its idea of equal: NaN, -0.0, masks, mixed dtypes.
    wanted, given = np.asanyarray(expected).flat, np.asanyarray(value).flat
    low, high = 0, expected.size
    while high - low > 1:
        middle = (low + high) // 2
        if _core.NumPyArrayValueMatchGuard(wanted[low:middle]).check(given[low:middle]):
            low = middle
        else:
            high = middle
    if _core.NumPyArrayValueMatchGuard(wanted[low:high]).check(given[low:high]):
        return None
    index = ", ".join(map(str, np.unravel_index(low, expected.shape))) or "()"
    return Difference(f"{path}[{index}]", *wanted[low:high].tolist(), *given[low:high].tolist())


def _in_names(expected: Sequence[Any], actual: Sequence[Any], path: str) -> Difference:
    """Compares keys or field names, in order."""
    for index, (wanted, given) in enumerate(zip(expected, actual, strict=False)):
        if _first_difference(wanted, given, path):
            return Difference(f"{path}[{index}]", wanted, given)
    if len(expected) == len(actual):
        return Difference(path, _of_another_type(list(expected)), actual)
    end = min(len(expected), len(actual))
    return Difference(f"{path}[{end}]", [*expected, NOTHING][end], [*actual, NOTHING][end])


def _in_fields(expected: Sequence[str], fields: Mapping[str, Any], path: str) -> Difference:
    for name in expected:
        if name not in fields:
            return Difference(attribute_path(path, name), Phrase("a field"), NOTHING)
    known = set(expected)
    for name, value in fields.items():
        if name not in known:
            return Difference(attribute_path(path, name), NOTHING, value)
    return _in_names(expected, list(fields), f"list(vars({path}))")


def _in_class(guard: _core.ClassMatchGuard, path: str) -> Difference | None:
    cls = guard.expected
    for (owner, before), (current, now) in zip(
        guard._snapshot(), _core.ClassMatchGuard(cls)._snapshot(), strict=False
    ):
        if owner is not current:
            break
        for name in before | now:
            wanted, given = before.get(name, NOTHING), now.get(name, NOTHING)
            if wanted is not given:
                where = attribute_path(path if owner is cls else owner.__name__, name)
                return Difference(where, wanted, given)
    return Difference(f"{path}.__mro__", Phrase("the same classes, unchanged"), cls.__mro__)


def _of_another_type(expected: object) -> Phrase:
    return Phrase(f"{brief_repr(expected)} with another type or other fields")


def _in_value(expected: object, value: object, path: str, is_argument: bool) -> Difference:
    found = _first_difference(expected, value, path)
    if found is None:
        # `expected` is a plain copy, so it has lost any subclass and what that adds.
        return Difference(path, _of_another_type(expected), value)
    if type(found.expected) is type(found.actual) and found.dynamic is True:
        is_argument = is_argument and found.actual is value
        if can_be_dynamic(found.actual, is_argument=is_argument):
            return found
    return Difference(found.path, found.expected, found.actual, found.error)


_Pair = tuple[Any, Any, str]


def _first_difference(expected: object, value: object, path: str) -> Difference | None:
    stack: list[Iterator[_Pair | Difference]] = [iter([(expected, value, path)])]
    while stack:
        step = next(stack[-1], None)
        if step is None:
            stack.pop()
        elif isinstance(step, Difference):
            return step
        else:
            stack.append(_compare(*step))
    return None


def _compare(expected: Any, value: Any, path: str) -> Iterator[_Pair | Difference]:
    """Yields the parts that are left to compare, or the difference at this level."""
    if expected is value:
        return
    cls = type(expected)
    if cls in (list, tuple) and isinstance(value, list | deque if cls is list else tuple):
        if len(expected) != len(value):
            yield Difference(f"len({path})", len(expected), len(value))
        for index, pair in enumerate(zip(expected, value, strict=True)):
            yield *pair, f"{path}[{index}]"
    elif cls is dict and isinstance(value, dict):
        if _first_difference(list(expected), list(value), path):
            yield _in_names(list(expected), list(value), f"list({path})")
        for (key, wanted), given in zip(expected.items(), value.values(), strict=True):
            yield wanted, given, f"{path}[{brief_repr(key)}]"
    elif cls is SimpleNamespace and (type(value) is cls or hasattr(value, "__dataclass_fields__")):
        if type(value) is cls and vars(expected).keys() != vars(value).keys():
            yield _in_fields(list(vars(expected)), vars(value), path)
        for name, wanted in vars(expected).items():
            yield wanted, getattr(value, name, NOTHING), attribute_path(path, name)
    elif cls in (slice, range) and type(value) is cls:
        for name in "start", "stop", "step":
            yield getattr(expected, name), getattr(value, name), f"{path}.{name}"
    elif isinstance(expected, np.ndarray) and isinstance(value, np.ndarray):
        if expected.dtype != value.dtype:
            yield Difference(f"{path}.dtype", expected.dtype, value.dtype)
        if found := _in_elements(expected, value, path):
            yield found
    elif not _core.ValueMatchGuard(expected).check(value):
        yield _unequal(expected, value, path)


def _unequal(expected: object, value: object, path: str) -> Difference:
    if type(expected) is type(value):
        try:
            bool(value == expected)
        except Exception as error:
            return Difference(path, expected, value, error)
    elif brief_repr(expected) == brief_repr(value):
        return Difference(f"type({path})", type(expected), type(value))
    return Difference(path, expected, value, dynamic=True)
