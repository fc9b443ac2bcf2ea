"""Guards from `guards_for` against those that `torch.compile` writes for the same values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sotguard

from .harness import Case, Effort, Figures, expect, looped, race

POOL_SIZE = 32
WIDTH = 8


def cases() -> Iterator[Case]:
    name = "one tensor, setting the hook for each call"
    yield Case("Whole call under FrameCache", name, _whole_call, needs=("torch",))
    rows: list[tuple[str, Callable[[Effort], Figures], float]] = [
        ("a list of 1 torch tensor", partial(_tensor_list, 1, 1), 2),
        ("a list of 16 torch tensors", partial(_tensor_list, 16, 1), 2),
        ("a list of 128 torch tensors", partial(_tensor_list, 128, 1), 2),
        ("a list of 16 fresh torch tensors", partial(_tensor_list, 16, POOL_SIZE), 2),
        ("a 24-block torch.nn.Module", _module, 3),
    ]
    for name, measure, target in rows:
        yield Case("guards_for", name, measure, target, needs=("torch",))


def _tensor_list(length: int, pool_size: int, effort: Effort) -> Figures:
    import torch

    def total(tensors: list[Any]) -> Any:
        return sum(tensors)

    def make(last_rows: int = 2) -> dict[str, Any]:
        rows = [2] * (length - 1) + [last_rows]
        return {"tensors": [torch.ones(count, WIDTH) for count in rows]}

    return _against_dynamo(total, [make() for _ in range(pool_size)], make(last_rows=3), effort)


def _module(effort: Effort) -> Figures:
    import torch
    from torch import nn

    def forward(model: Any, x: Any) -> Any:
        return model(x)

    def block() -> Any:
        linear = partial(nn.Linear, WIDTH, WIDTH)
        return nn.Sequential(nn.LayerNorm(WIDTH), linear(), nn.GELU(), linear())

    def make() -> dict[str, Any]:
        return {"model": nn.Sequential(*(block() for _ in range(24))), "x": torch.ones(2, WIDTH)}

    near_miss = make()
    near_miss["model"][-1][0].eps = 0.5
    return _against_dynamo(forward, [make()], near_miss, effort)


def _against_dynamo(
    function: Any, pool: list[dict[str, Any]], near_miss: dict[str, Any], effort: Effort
) -> Figures:
    import torch
    from torch._dynamo.eval_frame import _debug_get_cache_entry_list

    torch.compiler.reset()
    torch.compile(function, backend="eager", dynamic=False, fullgraph=True)(**pool[0])
    [entry] = _debug_get_cache_entry_list(function.__code__)
    tree = sotguard.GuardTree([sotguard.guards_for(pool[0])])
    engines = [
        ("sotguard", tree.lookup, 0, None),
        ("Dynamo", entry.guard_manager.root.check, True, False),
    ]
    contenders = [
        looped(name, "call({0})", {"call": call}, [(v, hit) for v in pool], [(near_miss, miss)])
        for name, call, hit, miss in engines
    ]
    return race(contenders, effort)


def _whole_call(effort: Effort) -> Figures:
    """Both replace the function by code that does no tensor work, which leaves the dispatch."""
    import torch

    def negate(x: Any) -> Any:
        return -x

    def replacement(x: Any) -> Any:
        return x

    translated = []

    def translate(frame: Any) -> tuple[Any, Any]:
        translated.append(frame.f_code)
        return sotguard.CustomCode(replacement.__code__, True), sotguard.guards_for(frame.f_locals)

    callback, set_eval_frame = sotguard.FrameCache(translate), sotguard.set_eval_frame

    def ours(*args: Any, **kwargs: Any) -> Any:
        previous = set_eval_frame(callback)
        try:
            return negate(*args, **kwargs)
        finally:
            set_eval_frame(previous)

    torch.compiler.reset()
    theirs = torch.compile(negate, backend=lambda graph, inputs: lambda x: (x,), dynamic=False)
    timed = [(torch.ones(2, WIDTH), True)]
    contenders = [
        looped(name, "call({0}) is {0}", {"call": call}, timed)
        for name, call in (("sotguard", ours), ("torch.compile", theirs))
    ]
    figures = race(contenders, effort)
    expect("the number of translations", len(translated), 1)
    return figures
