"""Rules for scalars, and for types written in C whose state no field shows."""

import operator
from collections.abc import Callable
from functools import partial
from pathlib import PosixPath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import Any

import numpy as np

from .. import _core
from ._layout import Layout
from ._objects import guard_identity, guard_instance
from ._walk import Rule, Site, Walk

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})


def can_be_dynamic(value: object, *, is_argument: bool) -> bool:
    """Whether `dynamic=True` leaves only this value's type guarded."""
    cls = type(value)
    if cls is bool or cls is np.bool_:
        # A flag inside an argument, such as a layer's `training`, chooses code: it is no quantity.
        return is_argument
    # The type of a timedelta64 does not tell its unit.
    return cls is not np.timedelta64 and issubclass(cls, int | float | complex | np.number)


def guard_scalar(walk: Walk, site: Site, layout: Layout) -> None:
    if site.mode.dynamic is True and can_be_dynamic(site.value, is_argument=site.depth == 0):
        walk.guard_leaf(site, layout.type_guard)
    else:
        walk.guard_leaf(site, _core.ValueMatchGuard(site.value))


def enter_if_it_has_fields(walk: Walk, site: Site, layout: Layout) -> bool:
    """Enters an instance of an immutable type, which a subclass may have made mutable."""
    return walk.enter(site) if layout.has_fields else walk.enter_immutable(site)


def by_parts(*parts: str | Callable[[Any], object], mutable: bool = False) -> Rule:
    """The rule for a type whose whole state is in these attributes and results of functions."""

    def guard_parts(walk: Walk, site: Site, layout: Layout) -> None:
        if walk.enter(site) if mutable else enter_if_it_has_fields(walk, site, layout):
            guard_instance(walk, site, layout, layout.type_guard)
            for part in parts:
                walk.descend(site.attribute(part) if isinstance(part, str) else site.apply(part))

    return guard_parts


def by_equality(*unequal_parts: str) -> Rule:
    """The rule for an immutable type whose `==` tells all but these attributes."""

    def guard_equal(walk: Walk, site: Site, layout: Layout) -> None:
        walk.guard_leaf(site, _core.ValueMatchGuard(site.value))
        for name in unequal_parts:
            walk.descend(site.attribute(name))
        if layout.dict_descriptor and walk.enter(site):
            guard_instance(walk, site, layout, layout.type_guard)

    return guard_equal


def guard_path(walk: Walk, site: Site, layout: Layout) -> None:
    """By its text, which entries can switch on. Its slots are caches that fill as it is used."""
    if layout.cls in (PurePosixPath, PureWindowsPath, PosixPath, WindowsPath):
        walk.guard(site, layout.type_guard)
        walk.descend(site.apply(str))
        if isinstance(site.value, PureWindowsPath):  # "./c:x" prints as "c:x"
            walk.descend(site.attribute("drive"))
    else:
        by_equality()(walk, site, layout)


def guard_equal_to_example(walk: Walk, site: Site, layout: Layout) -> None:
    """For a type that is known to be immutable, though it can be neither hashed nor copied."""
    is_equal = _core.LambdaGuard(partial(operator.eq, site.value))
    walk.guard_leaf(site, _core.GuardGroup([layout.type_guard, is_equal]))


def guard_opaque(walk: Walk, site: Site, layout: Layout) -> None:
    """By `==` where the type has one that works, else by identity; and a subclass's fields."""
    guard = None if layout.equal_by_identity else _equality_guard(site.value)
    has_own_fields = layout.has_fields and layout.native_base is not layout.cls
    is_mutable = has_own_fields or (guard is not None and layout.cls.__hash__ is None)
    if is_mutable and not walk.enter(site):
        return
    if guard is None:
        guard_identity(walk, site, layout)
    else:
        walk.guard_leaf(site, guard)
    if has_own_fields:
        guard_instance(walk, site, layout, layout.type_guard)


def _equality_guard(value: object) -> _core.GuardBase | None:
    try:
        return _core.ValueMatchGuard(value)
    except (TypeError, ValueError):
        return None
