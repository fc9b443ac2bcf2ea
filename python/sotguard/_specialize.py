"""`@specialize`: builds a callable once for each kind of arguments, and dispatches natively."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, Self, TypeVar, overload

from ._build_once import BuildQueue
from ._churn import ChurnDetector
from ._core import GuardedCache, SpecializedFunction
from ._derive import Dynamic, check_options
from ._explain import Explanation
from ._miss import MissReporter, holds
from ._reads import EntryGuards
from ._signature import declaring_function, name_of, parameter_names, refresh_defaults, stand_in_for

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Instance = TypeVar("Instance")


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    entries: int
    evictions: int


class _HasCache(Protocol):
    __name__: str
    __qualname__: str

    def cache_info(self) -> CacheInfo: ...
    def cache_clear(self) -> None: ...


class _SpecializedMethod(_HasCache, Protocol[P, R_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class Specialized(_HasCache, Protocol[P, R_co]):
    """The static type of a specialised function: the builder's parameters, the entry's result."""

    __wrapped__: Callable[..., object]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation: ...
    @overload
    def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
    @overload
    def __get__(
        self: Callable[Concatenate[Instance, Rest], R],
        instance: Instance,
        owner: type | None = None,
        /,
    ) -> _SpecializedMethod[Rest, R]: ...


class _Decorator(Protocol):
    def __call__(self, builder: Callable[P, Callable[..., R]], /) -> Specialized[P, R]: ...


class _Specializer:
    """Everything that a specialised function does other than hit."""

    def __init__(
        self,
        builder: Callable[..., Any],
        static: Iterable[str],
        dynamic: Dynamic | None,
        max_entries: int,
    ) -> None:
        self._builder = builder
        self._name = name_of(builder)
        declaring = declaring_function(builder)
        self._signature = declaring or stand_in_for(builder)
        self._has_stand_in = declaring is None
        modes = check_options(parameter_names(self._signature.__code__), static, dynamic)
        self._dynamic = {name: mode.dynamic for name, mode in modes.items() if mode.dynamic}
        static = [name for name, mode in modes.items() if mode.static]
        self._guards = EntryGuards(builder, declaring is builder, static, self._dynamic)
        self._cache = GuardedCache(max_entries)
        self._builds = BuildQueue(self._share_an_entry)
        self._reporter = MissReporter()
        self._churn = ChurnDetector(self._dynamic)
        self._clears = 0
        self._hits_after_waiting = 0
        self.function = SpecializedFunction(self._signature, self._cache, self._on_miss)

    def cache_info(self) -> CacheInfo:
        """The counts since the last `cache_clear()`. A miss is a call that ran the builder."""
        cache, late = self._cache, self._hits_after_waiting
        return CacheInfo(cache.hits + late, cache.misses - late, len(cache), cache.evictions)

    def cache_clear(self) -> None:
        """Drop every entry, also those still being built, and reset the counts."""
        self._clears += 1
        self._hits_after_waiting = 0
        self._churn = ChurnDetector(self._dynamic)
        self._guards.forget_reads()
        self._cache.clear()

    def explain(self, /, *args: object, **kwargs: object) -> Explanation:
        """For each entry, the first guard that a call with these arguments would fail."""
        return self._cache.explain(self._bind(args, kwargs))

    def _bind(self, args: Sequence[object], kwargs: dict[str, object]) -> dict[str, Any]:
        arguments = self.function._bind(*args, **kwargs)
        if arguments is None:
            self._signature(*args, **kwargs)  # raises Python's own message before its body runs
            raise TypeError(f"the arguments do not fit {self._name}()")
        return arguments

    def _share_an_entry(self, arguments: dict[str, Any], others: dict[str, Any]) -> bool:
        return holds(self._guards.for_arguments(arguments), others)

    def _on_miss(
        self, arguments: dict[str, Any] | None, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        if self._has_stand_in and refresh_defaults(self._signature, self._builder):
            self.cache_clear()  # its entries were filed under the old defaults
            arguments = None
        if arguments is None:
            arguments = self._bind(args, kwargs)
        clears = self._clears
        with self._builds.turn(arguments):
            if (built := self._cache.peek(arguments)) is not None:
                self._hits_after_waiting += clears == self._clears
                return built
            clears = self._clears
            self._reporter.log(self._name, self._cache, arguments)
            snapshot = self._guards.before_build(arguments)
            with self._guards.during_build(snapshot):
                built = self._builder(*args, **kwargs)
            if not callable(built):
                raise TypeError(
                    f"the builder {self._name} must return a callable, not {type(built).__name__}"
                )
            entry = self._guards.after_build(snapshot, arguments)
            if entry is None or clears != self._clears:
                return built
            chain, unfilled = entry
            is_stored = self._reporter.store(self._name, self._cache, arguments, chain, built)
            if is_stored and unfilled:
                self._cache.add(unfilled, built)
        if is_stored and (churn := self._churn.note_build(chain, arguments)):
            self._reporter.warn_of_churn(self._name, churn)
        return built


@overload
def specialize(
    builder: Callable[P, Callable[..., R]],
    /,
    *,
    static: Iterable[str] = (),
    dynamic: Dynamic | None = None,
    max_entries: int = 256,
) -> Specialized[P, R]: ...
@overload
def specialize(
    *, static: Iterable[str] = (), dynamic: Dynamic | None = None, max_entries: int = 256
) -> _Decorator: ...
def specialize(
    builder: Callable[..., Any] | None = None,
    /,
    *,
    static: Iterable[str] = (),
    dynamic: Dynamic | None = None,
    max_entries: int = 256,
) -> Any:
    """Turns a builder into a function that compiles once for each kind of arguments.

    On a miss the builder is called with the real arguments and returns a callable. That is stored,
    and called with the same arguments now and on every later hit. An entry is guarded on the
    arguments, as by `guards_for`, and on the globals and closure variables that the builder and
    the functions of its own package read.

    The result has `cache_info()`, `cache_clear()` and `explain(*args, **kwargs)`.

    Args:
        static: Parameters under which the elements of tensors are guarded too.
        dynamic: For a parameter, the dimensions to leave free in every tensor under it; or `True`,
            to free all dimensions and guard numbers by type alone.
        max_entries: Past this many entries, the least recently used one is evicted.
    """
    if isinstance(static, Iterator):  # the decorator may be applied more than once
        static = tuple(static)
    if builder is None:
        return functools.partial(
            specialize, static=static, dynamic=dynamic, max_entries=max_entries
        )
    if isinstance(builder, staticmethod | classmethod):
        raise TypeError(f"put @{type(builder).__name__} above @specialize, not below it")
    if not callable(builder):
        raise TypeError(f"the builder must be callable, not {type(builder).__name__}")
    specializer = _Specializer(builder, static, dynamic, max_entries)
    # The attributes of a callable object are its state, and a copy of them would go stale.
    copied = functools.WRAPPER_UPDATES if isinstance(builder, FunctionType) else ()
    function = functools.update_wrapper(specializer.function, builder, updated=copied)
    vars(function).update(
        cache_info=specializer.cache_info,
        cache_clear=specializer.cache_clear,
        explain=specializer.explain,
    )
    return function
