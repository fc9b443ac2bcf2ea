"""A whole `@specialize` hit, the call of the stored function included, against other dispatch."""

import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

import sotguard

from .harness import Case, Effort, Figures, expect, looped, race
from .subjects import new

POOL_SIZE = 256


def cases() -> Iterator[Case]:
    def same() -> list[Any]:
        return [np.zeros((4, 4))]

    def fresh() -> list[Any]:
        return [np.zeros((4, 4)) for _ in range(POOL_SIZE)]

    def rotation() -> list[Any]:
        return [np.zeros((4, 4), dtype) for dtype in ("f4", "f8", "i4", "i8")]

    for name, arguments, make_arrays in [
        ("one array", "{0}", same),
        ("one fresh array", "{0}", fresh),
        ("one array by keyword", "array={0}", same),
        ("one array, 4 dtypes in rotation", "{0}", rotation),
    ]:
        measure = partial(_against_numba, arguments, make_arrays)
        yield Case("@specialize", name, measure, at_least=2, needs=("numba",))
    yield Case("@specialize", "a tuple of 16 fresh arrays", _many_arrays, 2, needs=("numba",))

    for name, callee, arguments, sizes in [
        ("3 scalars", "build", "{0}, 0.5, 'mean'", [2048]),
        ("3 scalars by keyword", "build", "size={0}, scale=0.5, mode='mean'", [2048]),
        ("3 scalars, as a method", "owner.build", "{0}, 0.5, 'mean'", [2048]),
        ("3 scalars, 64 entries in rotation", "build", "{0}, 0.5, 'mean'", [*range(2000, 2064)]),
    ]:
        measure = partial(_against_lru_cache, callee, arguments, sizes)
        yield Case("@specialize", name, measure, at_least=1)


def _against_numba(arguments: str, make_arrays: Callable[[], list[Any]], effort: Effort) -> Figures:
    import numba

    def rank(array: Any) -> Any:
        return array.ndim

    def build(array: Any) -> Callable[[Any], int]:
        ndim = array.ndim
        return lambda array: ndim

    specialized = sotguard.specialize(build)
    timed = [(array, 2) for array in make_arrays()]
    untimed = [(np.zeros(4), 1)]
    contenders = [
        looped(name, f"call({arguments})", {"call": call}, timed, untimed)
        for name, call in (("sotguard", specialized), ("Numba", numba.njit(rank)))
    ]
    figures = race(contenders, effort)
    expect(
        "the number of builds",
        specialized.cache_info().misses,
        1 + len({a.dtype for a, _ in timed}),
    )
    return figures


def _many_arrays(effort: Effort) -> Figures:
    import numba

    def build(arrays: Any) -> Callable[[Any], int]:
        count = len(arrays)
        return lambda arrays: count

    timed = [(tuple(np.zeros((4, 4)) for _ in range(16)), 16) for _ in range(POOL_SIZE // 8)]
    calls = {"sotguard": sotguard.specialize(build), "Numba": numba.njit(lambda each: len(each))}
    untimed = [(timed[0][0][1:], 15)]
    return race(
        [looped(name, "call({0})", {"call": call}, timed, untimed) for name, call in calls.items()],
        effort,
    )


def _against_lru_cache(callee: str, arguments: str, sizes: list[int], effort: Effort) -> Figures:
    def decorated(decorate: Callable[[Any], Any], takes_self: bool) -> dict[str, Any]:
        def build(size: int, scale: float, mode: str) -> Callable[..., int]:
            built_for = size
            return lambda size, scale, mode: built_for

        class Owner:
            @decorate
            def build(self, size: int, scale: float, mode: str) -> Callable[..., int]:
                built_for = size
                if takes_self:
                    return lambda self, size, scale, mode: built_for
                return lambda size, scale, mode: built_for

        return {"build": decorate(build), "owner": Owner()}

    timed = [(new(size), size) for size in sizes]
    call = f"{callee}({arguments})"
    ours = decorated(sotguard.specialize, takes_self=True)
    theirs = decorated(lru_cache(typed=True), takes_self=False)
    # The peer calls what it gets back in place, which is cheaper than in a wrapper function.
    contenders = [
        looped("sotguard", call, ours, timed, [(7, 7)]),
        looped("lru_cache", f"{call}({arguments})", theirs, timed, [(7, 7)]),
    ]
    with warnings.catch_warnings(action="ignore", category=sotguard.RecompileWarning):
        return race(contenders, effort)
