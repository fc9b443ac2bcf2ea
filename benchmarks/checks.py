"""One guard's `check` against Paddle's guard of the same name."""

import ctypes
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import sotguard

from .harness import Case, Contender, Effort, Figures, expect, looped, race
from .subjects import new

MILLION = 1_000_000


@dataclass(frozen=True)
class Check:
    guard: str
    arguments: tuple[Any, ...]
    hit: object
    miss: object

    def contender(self, name: str, api: Any) -> Contender:
        names = {"check": getattr(api, self.guard)(*self.arguments).check}
        return looped(name, "check({0})", names, [(self.hit, True)], [(self.miss, False)])


def cases() -> Iterator[Case]:
    guards: list[tuple[str, float, Callable[[], Check]]] = [
        ("type", 5, lambda: Check("TypeMatchGuard", (int,), 1, "1")),
        ("value", 5, lambda: Check("ValueMatchGuard", (2048,), new(2048), 2049)),
        ("length", 5, lambda: Check("LengthMatchGuard", (2,), [1, 2], [1])),
        ("tensor shape", 3, _tensor_shape),
        ("tensor dtype", 3, _tensor_dtype),
        ("instance", 2, lambda: Check("InstanceCheckGuard", ((str, int),), True, 1.0)),
        ("identity", 2, lambda: Check("IdMatchGuard", (new,), new, race)),
        ("layer", 2, _layer),
        ("NumPy shape", 2, _array_shape),
        ("NumPy dtype", 2, _array_dtype),
    ]
    for name, target, make in guards:
        yield Case("guard.check", name, partial(_against_paddle, make), target, needs=("paddle",))

    group = "Array values"
    values: list[tuple[str, float, Callable[[], Check]]] = [
        ("3 elements", 20, lambda: _array_values(_numbers(3))),
        ("1,000 elements", 10, lambda: _array_values(_numbers(1000))),
        ("1,000 strided elements", 2, lambda: _array_values(_strided(1000))),
        ("1,000 elements of another dtype", 2, lambda: _array_values(_numbers(1000, np.int32))),
    ]
    for name, target, make in values:
        yield Case(group, name, partial(_against_paddle, make), target, needs=("paddle",))
    yield Case(group, "1,000,000 elements", _against_memcmp, at_most=1.2)
    name = "temporary memory, strided and of another dtype"
    yield Case(group, name, _temporary_memory, at_most=0.01, unit="bytes")


def _against_paddle(make: Callable[[], Check], effort: Effort) -> Figures:
    from paddle.framework import core  # type: ignore[attr-defined]

    check = make()
    return race([check.contender("sotguard", sotguard), check.contender("Paddle", core)], effort)


def _against_memcmp(effort: Effort) -> Figures:
    check = _array_values(_numbers(MILLION))
    left, right = _numbers(MILLION), _numbers(MILLION)
    memcmp = ctypes.CDLL(None).memcmp
    memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    names = {"memcmp": memcmp, "left": left.ctypes.data, "size": left.nbytes}
    floor = looped("memcmp", "memcmp(left, {0}, size)", names, [(right.ctypes.data, 0)])
    return race([check.contender("sotguard", sotguard), floor], effort)


def _temporary_memory(_: Effort) -> Figures:
    guard = sotguard.NumPyArrayValueMatchGuard(_numbers(MILLION))
    array = _strided(MILLION, np.int32)
    tracemalloc.start()
    try:
        answer = guard.check(array)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    expect("sotguard", answer, True)
    return {"sotguard": peak, "the array": array.nbytes}


def _numbers(count: int, dtype: type = np.float64) -> Any:
    return np.arange(count, dtype=dtype)


def _strided(count: int, dtype: type = np.float64) -> Any:
    return _numbers(count, dtype).repeat(2)[::2]


def _array_values(hit: Any) -> Check:
    miss = hit.copy()
    miss[-1] += 1
    return Check("NumPyArrayValueMatchGuard", (_numbers(hit.size),), hit, miss)


def _array_shape() -> Check:
    return Check("NumPyArrayShapeMatchGuard", ([2, 3], 1), np.ones((2, 3)), np.ones((2, 4)))


def _array_dtype() -> Check:
    hit = np.ones(2, np.float32)
    return Check("NumPyDtypeMatchGuard", (hit.dtype,), hit, np.ones(2, np.int32))


def _tensor_shape() -> Check:
    import paddle

    return Check("ShapeMatchGuard", ([2, 3], 1), paddle.ones([2, 3]), paddle.ones([2, 4]))


def _tensor_dtype() -> Check:
    import paddle

    hit = paddle.ones([2], "float32")
    return Check("DtypeMatchGuard", (hit.dtype,), hit, paddle.ones([2], "int32"))


def _layer() -> Check:
    from paddle import nn

    layer = nn.Linear(2, 2)
    return Check("LayerMatchGuard", (layer,), layer, nn.Linear(2, 2))
