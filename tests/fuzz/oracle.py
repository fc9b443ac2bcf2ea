"""Each guard beside its plain Python reading, which shares no code with the engine.

A maker takes the value that a path has now, and returns `(guard, holds)` or None if it does not
apply. `holds(value)` may raise, which is a miss.
"""

import math
import operator
import struct
import types
import weakref
from collections import OrderedDict, defaultdict, deque

import numpy as np

import sotguard as sg

from . import paths
from .objects import (
    KEYS,
    MAX_DEPTH,
    NAMES,
    Instance,
    Pair,
    Point,
    class_dict,
    fields,
    is_a,
    mapping_items,
    mro,
)


class NotPlainError(Exception):
    pass


def fingerprint(value, depth=0):
    """Equal for two pieces of plain data exactly when they are "the same value"."""
    cls = type(value)
    if cls in (int, bool, str, bytes, types.NoneType, types.CodeType) or value is int:
        return cls, value
    if cls is float:
        return cls, struct.pack("d", value)
    if depth > MAX_DEPTH:
        raise NotPlainError
    if cls in (list, tuple, deque, bytearray, Point):
        parts = value
    elif cls in (dict, OrderedDict, defaultdict):
        parts = [part for item in value.items() for part in item]
    elif cls in (set, frozenset):
        return cls, frozenset(fingerprint(member, depth + 1) for member in value)
    elif cls in (slice, range):
        parts = value.start, value.stop, value.step
    elif cls is complex:
        parts = value.real, value.imag
    elif cls in (Pair, types.SimpleNamespace):
        parts = [part for name in sorted(vars(value)) for part in (name, vars(value)[name])]
    elif cls is np.ndarray or issubclass(cls, np.generic):
        return cls, value.dtype.str, value.shape, elements(value)
    else:
        raise NotPlainError
    return cls, tuple([fingerprint(part, depth + 1) for part in parts])


def elements(array):
    return tuple(
        "nan" if number != number else (number, math.copysign(1, number))
        for number in array.ravel().tolist()
    )


def same_as(expected):
    snapshot = fingerprint(expected)
    return lambda value: fingerprint(value) == snapshot


def is_object(expected):
    """Holds weakly where it can, as the guards do, so that mutations can free the object."""
    try:
        reference = weakref.ref(expected)
    except TypeError:
        return lambda value: value is expected
    return lambda value: value is reference() and value is not None


def is_numpy(value):
    return is_a(value, np.ndarray | np.generic)


def exact_type(value, rng):
    cls = type(value)
    return sg.TypeMatchGuard(cls), lambda other: type(other) is cls


def instance(value, rng):
    classes = rng.choice(mro(type(value))[:3])
    classes = rng.choice([classes, (bytes, classes)])
    return sg.InstanceCheckGuard(classes), lambda other: isinstance(other, classes)


def identity(value, rng):
    # Reading these twice may give two objects.
    if not is_a(value, int | float | tuple | types.MethodType | np.dtype):
        return sg.IdMatchGuard(value), is_object(value)


def weak_reference(value, rng):
    if type(value) is types.FunctionType:
        return sg.WeakRefMatchGuard(value), is_object(value)
    if type(value) is types.MethodType:
        function, owner = is_object(value.__func__), is_object(value.__self__)
        return (
            sg.WeakRefMatchGuard(value),
            lambda other: (
                type(other) is types.MethodType
                and function(other.__func__)
                and owner(other.__self__)
            ),
        )


def same_value(value, rng):
    holds = same_as(value)
    return (sg.RangeMatchGuard if type(value) is range else sg.ValueMatchGuard)(value), holds


def float_close(value, rng):
    if type(value) is float:
        same = same_as(value)
        return sg.FloatCloseGuard(
            value, 0.5
        ), lambda other: type(other) is float and (same(other) or abs(other - value) < 0.5)


def length(value, rng):
    size = len(value)
    return sg.LengthMatchGuard(size), lambda other: len(other) == size


def keys(value, rng):
    if is_a(value, dict):
        expected = [key for key, _ in mapping_items(value)]
        same = same_as(expected)
        return sg.KeysMatchGuard(
            expected
        ), lambda other: is_a(other, dict) and same([key for key, _ in mapping_items(other)])


def membership(value, rng):
    if is_a(value, dict | set):
        key = rng.choice(rng.choice([NAMES, KEYS]))
        if key in value:
            return sg.HasKeyGuard(key), lambda other: key in other
        return sg.LacksKeyGuard(key), lambda other: key not in other


def lacks_attribute(value, rng):
    name = rng.choice(NAMES)
    if not is_a(value, int | float | str):
        return sg.LacksAttributeGuard(name), lambda other: not hasattr(other, name)


def attribute(value, rng):
    name = rng.choice(NAMES)
    same = same_as(getattr(value, name))
    return sg.AttributeMatchGuard(value, name), lambda other: same(getattr(other, name))


def layer(value, rng):
    if is_a(value, Instance):
        same, training = is_object(value), bool(value.training)
        return sg.LayerMatchGuard(
            value
        ), lambda other: same(other) and bool(other.training) == training


def field_names(value, rng):
    if is_a(value, Instance | types.SimpleNamespace):
        names = list(fields(value))
        return sg.FieldsMatchGuard(names), lambda other: list(fields(other)) == names


def class_contents(cls):
    return [
        (base, [(name, id(value)) for name, value in class_dict(base).items()])
        for base in mro(cls)[:-1]
    ]


def class_match(value, rng):
    if not (is_a(value, type) and issubclass(value, Instance)):
        return None
    guard, bases, contents = sg.ClassMatchGuard(value), mro(value), class_contents(value)
    attributes = [list(class_dict(base).values()) for base in bases]

    def holds(other, kept_alive=attributes):
        if other is not value:
            return False
        now = class_contents(value)
        if now == contents and mro(value) is bases:
            return True
        # A class that was changed and then put back together may hit or miss.
        restored = [(b, dict(names)) for b, names in now] == [(b, dict(n)) for b, n in contents]
        return restored and guard.check(other)

    return guard, holds


def dtype(value, rng):
    if type(value) is np.ndarray:
        expected = value.dtype
        if rng.random() < 0.5:
            return sg.NumPyDtypeMatchGuard(
                expected
            ), lambda other: is_numpy(other) and other.dtype == expected
        # Newer NumPy gives its scalars a __dlpack__, which makes them tensors.
        return (
            sg.DtypeMatchGuard(expected),
            lambda other: (
                is_numpy(other) and hasattr(type(other), "__dlpack__") and other.dtype == expected
            ),
        )


def shape(value, rng):
    if type(value) is np.ndarray:
        dims, least = [rng.choice([n, n, None]) for n in value.shape], rng.randint(1, 2)
        guard = rng.choice([sg.ShapeMatchGuard, sg.NumPyArrayShapeMatchGuard])(dims, least)
        return (
            guard,
            lambda other: (
                is_numpy(other)
                and all(
                    n >= least if dim is None else n == dim
                    for n, dim in zip(other.shape, dims, strict=True)
                )
            ),
        )


def array_value(value, rng):
    if type(value) is np.ndarray:
        expected = value.shape, elements(value)
        return sg.NumPyArrayValueMatchGuard(
            value
        ), lambda other: is_numpy(other) and (other.shape, elements(other)) == expected


def layout(array):
    return type(array), array.dtype, array.shape, array.strides


def tensor(value, rng):
    # The stride of a dimension of size one means nothing.
    if type(value) is np.ndarray and min(value.shape) > 1:
        expected = layout(value)
        return sg.TensorMatchGuard(value), lambda other: layout(other) == expected


def group(value, rng):
    (first, first_holds), (second, second_holds) = exact_type(value, rng), length(value, rng)
    return sg.GuardGroup([first, second]), lambda other: first_holds(other) and second_holds(other)


GUARD_MAKERS = [
    *[same_value] * 4,
    *[length, keys, membership, field_names, class_match, weak_reference] * 2,
    *(exact_type, instance, identity, float_close, lacks_attribute, attribute, layer),
    *(dtype, shape, array_value, tensor, group),
]

ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    ">>": operator.rshift,
}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
}


class Check:
    """A guard node, the paths that it reads, and its plain reading."""

    def __init__(self, maker, read_paths, node, predicate):
        self.maker = maker
        self.paths = read_paths
        self.node = node
        self._predicate = predicate

    def holds(self, scope):
        try:
            return bool(self._predicate(*[paths.read(path, scope) for path in self.paths]))
        except Exception:
            return False


def truth(exprs, values, rng):
    if values[0]:
        return sg.ExprGuardNode(exprs[0]), bool
    return sg.ExprGuardNode(sg.UnaryExprNode(exprs[0], "not")), operator.not_


def arithmetic(exprs, values, rng):
    """`(x op k) compare y`, where x may be a length and y a constant."""
    measure = len if is_a(values[0], list | tuple | dict | str) else None
    if measure is None and type(values[0]) not in (int, bool, float):
        return None
    op, compare = rng.choice(list(ARITHMETIC)), rng.choice(list(COMPARISONS))
    constant = rng.randint(-3, 3)

    def compute(x):
        return ARITHMETIC[op](len(x) if measure else x, constant)

    operand = sg.CallExprNode(len, exprs[:1]) if measure else exprs[0]
    left = sg.BinaryExprNode(operand, sg.ConstantExprNode(constant), op)
    if type(values[1]) in (int, float):
        node = sg.ExprGuardNode(sg.BinaryExprNode(left, exprs[1], compare))
        return node, lambda x, y: COMPARISONS[compare](compute(x), y)


def comparison(exprs, values, rng):
    """A path, its length, its type or its type's address against a constant."""
    compare = rng.choice(["==", "==", *COMPARISONS])
    calls = rng.choice([(), (), (len,), (len,), (type,), (type, id)])

    def compute(value):
        for function in calls:
            value = function(value)
        return value

    expr, constant = exprs[0], compute(values[0])
    for function in calls:
        expr = sg.CallExprNode(function, [expr])
    if calls or type(constant) in (int, bool, float, str, bytes, types.NoneType):
        node = sg.ExprGuardNode(sg.BinaryExprNode(expr, sg.ConstantExprNode(constant), compare))
        return node, lambda value: COMPARISONS[compare](compute(value), constant)


def computed_item(exprs, values, rng):
    if is_a(values[0], list | tuple | dict):
        cls = type(paths.get_item(*values))
        node = sg.GuardNode(sg.TypeMatchGuard(cls), [sg.ItemExprNode(*exprs)])
        return node, lambda owner, key: type(paths.get_item(owner, key)) is cls


def aliasing(exprs, values, rng):
    if not any(is_a(value, int | float | tuple | types.MethodType) for value in values):
        if values[0] is values[1]:
            return sg.AliasGuardNode(exprs), operator.is_
        return sg.DistinctGuardNode(exprs), operator.is_not


# Each takes this many paths, and makes a node and not a guard.
NODE_MAKERS = {truth: 1, comparison: 1, arithmetic: 2, computed_item: 2, aliasing: 2}
MAKERS = [*GUARD_MAKERS, *NODE_MAKERS, comparison, arithmetic, arithmetic]


def make_check(maker, read_paths, scope, rng):
    """A check that holds now, or None if the maker has none for these paths."""
    exprs = [paths.node(path) for path in read_paths]
    try:
        values = [paths.read(path, scope) for path in read_paths]
        made = maker(exprs, values, rng) if maker in NODE_MAKERS else maker(values[0], rng)
    except (NotPlainError, LookupError, AttributeError, NameError, TypeError, ValueError):
        return None
    if made is None:
        return None
    node = made[0] if maker in NODE_MAKERS else sg.GuardNode(made[0], exprs)
    check = Check(maker, read_paths, node, made[1])
    return check if check.holds(scope) else None


def random_chain(scope, rng, size):
    """Checks that all hold now. Their paths share prefixes, as a compiler's do."""
    chain, known = [], [()]
    for _ in range(size):
        start = rng.choice(known)
        path = paths.random_path(scope, rng, start[: rng.randint(0, len(start))])
        if not path:
            continue
        known.append(path)
        for maker in rng.sample(MAKERS, len(MAKERS)):
            read_paths = [path, rng.choice(known[1:])][: NODE_MAKERS.get(maker, 1)]
            # The engine reads a path once, so to it even a bound method is its own alias.
            if maker is aliasing and read_paths[0] == read_paths[1]:
                continue
            if check := make_check(maker, read_paths, scope, rng):
                chain.append(check)
                break
    return chain


def recompiled(chain, scope, rng):
    """The chain with each failing check made anew for today's value, or else left out."""
    checks = [
        check if check.holds(scope) else make_check(check.maker, check.paths, scope, rng)
        for check in chain
    ]
    return [check for check in checks if check]


def all_hold(chain, scope):
    return all(check.holds(scope) for check in chain)
