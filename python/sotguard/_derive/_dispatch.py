"""Chooses the rule for a class."""

import array
import dataclasses
import datetime
import functools
import numbers
import operator
import pathlib
import struct
import threading
import types
import weakref
from collections import deque
from collections.abc import Mapping, Sequence, Set
from enum import Enum

import numpy as np

from ._callables import guard_builtin, guard_cell, guard_function
from ._containers import guard_mapping, guard_sequence, guard_set, guard_span
from ._layout import Layout
from ._objects import guard_identity, guard_object
from ._tensors import guard_tensor
from ._user_rules import has_user_rule, with_user_rule
from ._values import (
    SCALARS,
    by_equality,
    by_parts,
    guard_equal_to_example,
    guard_opaque,
    guard_path,
    guard_scalar,
)
from ._walk import Rule

# The nearest base class that is listed decides.
_RULES: dict[type, Rule] = {
    # Subclasses of scalars: the built-in value, read past any override, and their own fields.
    int: by_parts(int.__index__),
    float: by_parts(float.__float__),
    complex: by_parts(complex.__complex__),
    str: by_parts(str.__str__),
    bytes: by_parts(bytes.__bytes__),
    list: guard_sequence,
    tuple: guard_sequence,
    deque: guard_sequence,
    dict: guard_mapping,
    types.MappingProxyType: guard_mapping,
    set: guard_set,
    frozenset: guard_set,
    slice: guard_span,
    range: guard_span,
    **dict.fromkeys(map(type, [{}.keys(), {}.values(), {}.items()]), by_parts("mapping")),
    # The `==` of these overlooks something: an item type, a time zone.
    array.array: by_parts("typecode", array.array.tobytes, mutable=True),
    memoryview: by_parts("format", "shape", "strides", "readonly", bytes, mutable=True),
    datetime.datetime: by_equality("tzinfo", "fold"),
    datetime.time: by_equality("tzinfo", "fold"),
    pathlib.PurePath: guard_path,
    # Values that have no `==`, or that cannot be copied for it.
    struct.Struct: by_parts("format"),
    type(np.empty(0).flags): by_parts("num"),
    **{
        cls: by_parts(cls.__reduce__)
        for cls in (operator.attrgetter, operator.itemgetter, operator.methodcaller)
    },
    types.FunctionType: guard_function,
    types.CellType: guard_cell,
    types.MethodType: by_parts("__func__", "__self__"),
    types.BuiltinFunctionType: guard_builtin,
    types.MethodWrapperType: guard_builtin,
    functools.partial: by_parts("func", "args", "keywords"),
    staticmethod: by_parts("__func__"),
    classmethod: by_parts("__func__"),
    weakref.ref: by_parts(weakref.ref.__call__),
    weakref.WeakKeyDictionary: by_parts(dict, mutable=True),
    weakref.WeakValueDictionary: by_parts(dict, mutable=True),
    weakref.WeakSet: by_parts(set, mutable=True),
    threading.local: by_parts("__dict__", mutable=True),
    **dict.fromkeys([type, types.ModuleType, *weakref.ProxyTypes], guard_identity),
}

# By name, so that nothing has to be imported.
_RULES_BY_NAME: dict[str, Rule] = {
    # Equal decimals can differ in sign and precision.
    "decimal.Decimal": by_parts(str),
    **dict.fromkeys(["torch.finfo", "torch.iinfo"], guard_equal_to_example),
    **dict.fromkeys(
        ["paddle.base.libpaddle.finfo", "paddle.base.libpaddle.iinfo"],
        by_parts("dtype", "bits", "min", "max"),
    ),
    # A JAX random key has no `__dlpack__`, and keeps its array in a field.
    **dict.fromkeys(
        ["jax._src.prng.PRNGKeyArray", "jax._src.random.prng.PRNGKeyArray"], guard_object
    ),
    # Services and compiled functions. Their fields change with use and lead to the whole process.
    **dict.fromkeys(
        [
            "logging.Logger",
            "logging.Handler",
            "threading.Thread",
            "threading.Condition",
            "queue.Queue",
            "concurrent.futures._base.Executor",
            "asyncio.events.AbstractEventLoop",
            "numba.core.dispatcher.Dispatcher",
            "torch._ops.OperatorBase",
            "torch._ops.OpOverloadPacket",
            "paddle.jit.dy2static.program_translator.StaticFunction",
        ],
        guard_identity,
    ),
}

_PLAIN_DATA = (
    *SCALARS,
    *(Enum, numbers.Number, np.generic, np.dtype, slice, types.SimpleNamespace),
    *(Mapping, Sequence, Set, array.array),
    *(datetime.date, datetime.time, datetime.timedelta, pathlib.PurePath),
)


def _builtin_rule(layout: Layout) -> Rule:
    cls = layout.cls
    if cls in SCALARS or (issubclass(cls, np.generic) and not layout.has_fields):
        return guard_scalar
    if issubclass(cls, Enum):
        return guard_identity
    if layout.is_tensor:
        return guard_tensor
    for base, name in zip(cls.__mro__, layout.base_names, strict=True):
        if rule := _RULES.get(base) or _RULES_BY_NAME.get(name):
            return rule
    if layout.hides_state:
        return guard_opaque
    # Nothing but identity tells apart the likes of `object()`.
    return guard_object if layout.has_fields or layout.is_mutable else guard_identity


def choose_rule(layout: Layout) -> Rule:
    return with_user_rule(layout.cls, _builtin_rule(layout))


def is_plain_data(value: object) -> bool:
    """Whether the value's type is one that holds data, as opposed to behaviour or a resource."""
    cls = type(value)
    return (
        issubclass(cls, _PLAIN_DATA)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "__dlpack__")
        or (cls.__module__, cls.__name__) == ("argparse", "Namespace")
        or has_user_rule(cls)
    )
