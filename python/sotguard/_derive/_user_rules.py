"""Rules that users register for their own types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import UnionType
from typing import Any, TypeAlias, TypeVar, overload

from .._core import ExprNodeBase, GuardBase, IdMatchGuard
from ._layout import Layout
from ._walk import Rule, Site, Walk


class Place:
    """Where a value is found in a frame. A rule moves from place to place and adds guards."""

    def __init__(self, walk: Walk, site: Site, builtin_rule: Callable[[], None] | None = None):
        self._walk = walk
        self._site = site
        self._builtin_rule = builtin_rule

    @property
    def value(self) -> Any:
        """The example value here."""
        return self._site.value

    @property
    def expr(self) -> ExprNodeBase:
        """The expression that leads here."""
        return self._site.expr

    def attribute(self, name: str) -> Place:
        """The place of `value.name`."""
        return Place(self._walk, self._site.attribute(name))

    def item(self, key: object) -> Place:
        """The place of `value[key]`."""
        return Place(self._walk, self._site.item(key))

    def apply(self, function: Callable[[Any], object]) -> Place:
        """The place of `function(value)`. The function runs on every check."""
        return Place(self._walk, self._site.apply(function))

    def guard_content(self) -> None:
        """Guards the value as an argument would be; on the rule's own place, as if without it."""
        if self._builtin_rule:
            self._builtin_rule()
        else:
            site = self._site
            self._walk.descend(site.with_mode(site.mode))

    def guard_identity(self) -> None:
        """Requires this very object, held weakly where it allows."""
        self.guard(IdMatchGuard(self.value))

    def guard(self, guard: GuardBase) -> None:
        """Requires that `guard` hits the value."""
        self._walk.guard(self._site, guard)


UserRule: TypeAlias = Callable[[Any, Place], None]
_R = TypeVar("_R", bound=UserRule)


def _no_rule(value: object, place: Place) -> None:
    """Stands in the registry for every type without a rule."""


_registry = functools.singledispatch(_no_rule)


@overload
def register_rule(cls: type | UnionType, rule: None = None) -> Callable[[_R], _R]: ...
@overload
def register_rule(cls: type | UnionType, rule: _R) -> _R: ...
@overload
def register_rule(cls: _R, rule: None = None) -> _R: ...
def register_rule(cls: Any, rule: Any = None) -> Any:
    """Registers `rule(value, place)` as the way to guard instances of `cls` and its subclasses.

    Use it as `functools.singledispatch`'s `register`: called with both arguments, as a decorator
    with a class, or bare on a function whose first parameter is annotated. The value's exact type
    and its aliasing are always guarded; the rule adds the rest through the `Place`.
    """
    if rule is not None and not callable(rule):
        raise TypeError(f"rule must be callable, not {type(rule).__name__}")
    return _registry.register(cls, rule)


def has_user_rule(cls: type) -> bool:
    return _registry.dispatch(cls) is not _no_rule


def with_user_rule(cls: type, builtin_rule: Rule) -> Rule:
    """The registered rule for `cls`, if there is one, else `builtin_rule`."""
    user_rule = _registry.dispatch(cls)
    if user_rule is _no_rule:
        return builtin_rule

    def guard_by_user_rule(walk: Walk, site: Site, layout: Layout) -> None:
        if not walk.enter(site):
            return
        walk.guard(site, layout.type_guard)
        place = Place(walk, site, functools.partial(builtin_rule, walk, site, layout))
        returned: object = user_rule(site.value, place)
        if returned is not None:
            # Guards that were returned or yielded would be lost, and the chain would hit wrongly.
            raise TypeError(
                f"the rule for {cls.__qualname__} returned a {type(returned).__name__}: "
                "a rule adds guards through its place and returns None"
            )

    return guard_by_user_rule
