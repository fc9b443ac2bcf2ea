"""Reads `static=` and `dynamic=`."""

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, SupportsIndex, TypeAlias

from .._describe import brief_repr

Dynamic: TypeAlias = Mapping[str, bool | Iterable[SupportsIndex]]


class Mode(NamedTuple):
    """How closely everything under one argument is guarded."""

    static: bool = False
    # True frees every dimension, and numbers too.
    dynamic: tuple[int, ...] | Literal[True] = ()
    # Inside a dict key or a set member, where an object's identity can decide a lookup.
    in_key: bool = False


def check_options(
    names: Collection[str], static: Iterable[str], dynamic: Dynamic | None
) -> dict[str, Mode]:
    """The mode of each name. Raises for options that are malformed or name something else."""
    if isinstance(static, str | bytes) or not isinstance(static, Iterable):
        raise TypeError(f"static must be a collection of names, not {brief_repr(static)}")
    if dynamic is not None and not isinstance(dynamic, Mapping):
        raise TypeError(f"dynamic must map names to dimensions or True, not {brief_repr(dynamic)}")
    static, dynamic = tuple(static), dynamic or {}
    modes = dict.fromkeys(names, Mode())
    for option, given in ("static", static), ("dynamic", dynamic):
        for name in given:
            if not isinstance(name, str) or name not in modes:
                known = brief_repr(list(names))
                raise ValueError(f"{option} names {brief_repr(name)}, which is not among {known}")
    modes.update(dict.fromkeys(static, Mode(static=True)))
    for name, given_dims in dynamic.items():
        dims = _dimensions(name, given_dims)
        if modes[name].static and dims and dims is not True:
            raise ValueError(f"{name!r} is static, so it cannot have dynamic dimensions")
        modes[name] = modes[name]._replace(dynamic=dims)
    return modes


def _dimensions(name: str, dims: object) -> tuple[int, ...] | Literal[True]:
    if isinstance(dims, bool):
        return dims or ()
    if isinstance(dims, Iterable) and not isinstance(dims, str | bytes):
        listed = list(dims)
        if all(isinstance(dim, SupportsIndex) and not isinstance(dim, bool) for dim in listed):
            return tuple(map(operator.index, listed))
    raise TypeError(
        f"dynamic[{name!r}] must be True or a list of dimensions, not {brief_repr(dims)}"
    )
