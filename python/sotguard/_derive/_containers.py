"""Rules for the built-in containers and their subclasses."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from enum import Enum
from types import MappingProxyType
from typing import Any

import numpy as np

from .. import _core
from ._layout import Layout, defining_class, is_mutable_class
from ._objects import guard_instance
from ._options import Mode
from ._values import SCALARS, enter_if_it_has_fields, guard_scalar
from ._walk import Site, Walk

_MAX_KEY_NESTING = 4
_SMALL_DICT = 256
_BUILTINS = (OrderedDict, dict, list, tuple, deque, set, frozenset, MappingProxyType)


def _builtin_base(container: object) -> Any:
    return next(base for base in _BUILTINS if issubclass(type(container), base))


# What is stored in a container, whatever a subclass overrides. These serve on a check too, for
# what no constant key or index can reach.


def items_of(container: object) -> tuple[object, ...]:
    return tuple(_builtin_base(container).__iter__(container))


def keys_of(container: object) -> tuple[object, ...]:
    """As `items_of`, under a name that tells explanations that `dynamic=` does not apply."""
    return items_of(container)


def values_of(mapping: object) -> tuple[object, ...]:
    base = _builtin_base(mapping)
    if base is OrderedDict:
        # Its own `values` would call a subclass's __getitem__.
        stored: Any = mapping
        return tuple(dict.__getitem__(stored, key) for key in OrderedDict.__iter__(stored))
    return tuple(base.values(mapping))


def _are_scalars(walk: Walk, site: Site, items: Iterable[object]) -> bool:
    """Whether one ValueMatchGuard says about the items just what a guard for each would."""
    if site.mode.dynamic is True:
        return False
    return all(
        cls in SCALARS and walk.classify(cls)[1] is guard_scalar for cls in set(map(type, items))
    )


def _is_constant(key: Any, nesting: int = 0) -> bool:
    """Whether a chain can hold this key: it never changes, finds itself and owns no tensor."""
    cls = type(key)
    if cls is tuple or cls is frozenset:
        return nesting < _MAX_KEY_NESTING and all(_is_constant(each, nesting + 1) for each in key)
    if cls in SCALARS or issubclass(cls, np.number | np.bool_ | np.dtype):
        return bool(key == key)
    # The likes of torch.float32, which an IdMatchGuard would have to hold strongly too.
    is_token = not (is_mutable_class(cls) or cls.__weakrefoffset__ or cls.__dictoffset__)
    return issubclass(cls, Enum | type) or (is_token and defining_class(cls, "__eq__") is object)


def _guard_items(walk: Walk, site: Site) -> None:
    for index in range(len(site.value)):
        walk.descend(site.item(index))


def _guard_copy(walk: Walk, copy: Site) -> None:
    """Guards a tuple from `items_of` or its kin."""
    if _are_scalars(walk, copy, copy.value):
        walk.spend(len(copy.value))
        walk.guard_leaf(copy, _core.ValueMatchGuard(copy.value))
    else:
        walk.guard(copy, _core.LengthMatchGuard(len(copy.value)))
        _guard_items(walk, copy)


def _guard_keys_by_position(walk: Walk, site: Site) -> None:
    _guard_copy(walk, site.apply(keys_of).with_mode(Mode(site.mode.static, in_key=True)))


def _guard_whole(walk: Walk, site: Site, layout: Layout) -> None:
    walk.spend(len(site.value))
    walk.guard_leaf(site, _core.ValueMatchGuard(site.value))
    guard_instance(walk, site, layout)


def _enter(walk: Walk, site: Site, layout: Layout) -> bool:
    length = _builtin_base(site.value).__len__(site.value)
    if issubclass(layout.cls, tuple | frozenset):
        is_new = enter_if_it_has_fields(walk, site, layout)
    else:
        is_new = walk.enter(site, mark=length)
    if is_new:
        walk.require_room(length)
    return is_new


def guard_sequence(walk: Walk, site: Site, layout: Layout) -> None:
    if not _enter(walk, site, layout):
        return
    is_deque = issubclass(layout.cls, deque)
    overridden = layout.overrides("__getitem__", "__len__", "__iter__", "__eq__")
    if not (overridden or layout.has_fields) and _are_scalars(walk, site, site.value):
        _guard_whole(walk, site, layout)
    elif overridden or is_deque:
        guard_instance(walk, site, layout, layout.type_guard)
        _guard_copy(walk, site.apply(items_of))
        if is_deque:
            walk.descend(site.attribute("maxlen"))
    else:
        length = _core.LengthMatchGuard(len(site.value))
        guard_instance(walk, site, layout, layout.type_guard, length)
        _guard_items(walk, site)


def guard_set(walk: Walk, site: Site, layout: Layout) -> None:
    if not _enter(walk, site, layout):
        return
    overridden = layout.overrides("__contains__", "__len__", "__iter__", "__eq__")
    if not (overridden or layout.has_fields) and all(map(_is_constant, site.value)):
        _guard_whole(walk, site, layout)
    else:
        guard_instance(walk, site, layout, layout.type_guard)
        _guard_keys_by_position(walk, site)


def _keys_guard(walk: Walk, keys: tuple[object, ...]) -> _core.GuardBase:
    if not all(type(key) is str for key in keys):
        return _core.KeysMatchGuard(keys)
    # Among strings, unlike 1 and True, equal keys are the same keys.
    name = _core.KeysMatchGuard, keys
    if name not in walk.shared_guards:
        walk.shared_guards[name] = _core.KeysMatchGuard(keys)
    return walk.shared_guards[name]


def _is_table_of_scalars(walk: Walk, site: Site) -> bool:
    """A small dict gets a guard for each item instead, which entries can share and switch on."""
    table = site.value
    return (
        type(table) is dict
        and len(table) > _SMALL_DICT
        and table.keys().isdisjoint(walk.unguarded_names(dict))
        and _are_scalars(walk, site, table.values())
    )


def guard_mapping(walk: Walk, site: Site, layout: Layout) -> None:
    if not _enter(walk, site, layout):
        return
    overridden = layout.overrides("__getitem__", "__len__", "__iter__", "keys")
    keys = () if overridden else tuple(site.value)
    has_constant_keys = not overridden and all(map(_is_constant, keys))
    if has_constant_keys and _is_table_of_scalars(walk, site):
        _guard_whole(walk, site, layout)
    elif has_constant_keys:
        guard_instance(walk, site, layout, layout.type_guard, _keys_guard(walk, keys))
        unguarded = walk.unguarded_names(layout.cls)
        for key in keys:
            if key not in unguarded:
                walk.descend(site.item(key))
    else:
        guard_instance(walk, site, layout, layout.type_guard)
        _guard_keys_by_position(walk, site)
        _guard_copy(walk, site.apply(values_of))
    if issubclass(layout.cls, defaultdict):
        walk.descend(site.attribute("default_factory"))


def guard_span(walk: Walk, site: Site, layout: Layout) -> None:
    """A slice or a range."""
    names = "start", "stop", "step"
    if _are_scalars(walk, site, [getattr(site.value, name) for name in names]):
        walk.guard_leaf(site, _core.ValueMatchGuard(site.value))
    elif walk.enter_immutable(site):
        walk.guard(site, layout.type_guard)
        for name in names:
            walk.descend(site.attribute(name))
