"""Real Paddle models under `sotguard.paddle.install()` and in Paddle's default mode."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import sotguard.paddle

from .harness import Case, Effort, Figures, WrongAnswerError, expect

# Named here so that listing the cases does not import Paddle.
MODEL_NAMES = ("resnet18", "mobilenet_v2", "LSTM", "transformer decoder", "GPT")
WARM_UP_CALLS = 24
TIMED_CALLS = 40
REPEATS_WHEN_WARM = 5
RUNS_PER_SLOW_ROUND = 3
STACK_SHIFT = 300


@dataclass
class Samples:
    """Seconds in one run, one figure a call of the model."""

    callback: list[float] = field(default_factory=list)
    warm_callback: list[float] = field(default_factory=list)
    whole_call: list[float] = field(default_factory=list)
    first_call: list[float] = field(default_factory=list)


def cases() -> Iterator[Case]:
    rows: list[tuple[str, str, dict[str, Any]]] = [
        ("frame callback on a hit", "callback", {"at_least": 10}),
        ("the same hit repeated, caches warm", "warm_callback", {}),
        ("whole call", "whole_call", {}),
        ("first call", "first_call", {"at_most": 1.1}),
    ]
    for title, quantity, target in rows:
        for name in MODEL_NAMES:
            measure = partial(_figures, name, quantity)
            yield Case(f"Paddle adapter, {title}", name, measure, needs=("paddle",), **target)


def _figures(name: str, quantity: str, effort: Effort) -> Figures:
    return {
        mode: min(median(getattr(samples, quantity)) for samples in runs)
        for mode, runs in _runs(name, effort).items()
    }


@cache
def _runs(name: str, effort: Effort) -> dict[str, list[Samples]]:
    ours, default = [], []
    # Whichever mode ran first would pay for Paddle's lazy imports and caches.
    _run(name)
    for run_number in range(effort.slow_rounds * RUNS_PER_SLOW_ROUND):
        run = _shifted(_run, run_number * STACK_SHIFT)
        sotguard.paddle.install()
        try:
            ours.append(run(name))
        finally:
            sotguard.paddle.uninstall()
        default.append(run(name))
    gc.unfreeze()
    return {"sotguard": ours, "Paddle": default}


def _shifted(function: Callable[..., Samples], words: int) -> Callable[..., Samples]:
    """Calls `function` that much further up Python's stack.

    CPython maps and unmaps memory whenever calls cross a block of that stack. Where this falls in
    a loop of Paddle's translator, a first call takes up to 70% longer, in either mode.
    """
    padding = "".join(f", unused{n}=None" for n in range(words))
    shifted: Callable[..., Samples] = eval(f"lambda *args{padding}: f(*args)", {"f": function})
    return shifted


def _run(name: str) -> Samples:
    """Compile a new model, then time calls on fresh inputs and check them against eager mode."""
    import paddle
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    from .paddle_models import MODELS, eager_and_compiled

    samples = Samples()
    translator = OpcodeExecutorCache()
    translator.clear()
    inputs = MODELS[name].inputs
    eager, compiled = eager_and_compiled(name)
    eager.eval()
    compiled.eval()

    def call(step: int, times: list[float]) -> tuple[tuple[Any, ...], Any]:
        args = inputs(step)
        start = perf_counter()
        output = compiled(*args)
        times.append(perf_counter() - start)
        return args, output

    # What earlier rows left on the heap would make each full collection cost tenths of a second.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    with paddle.no_grad():
        call(0, samples.first_call)
        for step in range(WARM_UP_CALLS):
            call(step, [])
        translations = translator.translate_count
        for step in range(TIMED_CALLS):
            args, output = call(step, samples.whole_call)
            with _timed_callback(samples.callback):
                call(step, [])
        for step in range(TIMED_CALLS // 4):
            with _timed_callback(samples.warm_callback, REPEATS_WHEN_WARM):
                call(step, [])
        expect("the number of translations", translator.translate_count, translations)
        if not np.allclose(output.numpy(), eager(*args).numpy(), rtol=1e-4, atol=1e-5):
            raise WrongAnswerError(f"{name}'s output differs from eager mode's")
    return samples


@contextmanager
def _timed_callback(totals: list[float], repeats: int = 1) -> Iterator[None]:
    """Sum each frame's time in the callback, taking the last of `repeats` lookups.

    The first is what a program pays: the model has just run, so the processor's caches are cold.
    """
    from paddle.jit.sot import translate

    callback = translate.eval_frame_callback
    spans = []

    def timed(frame: object, **kwargs: object) -> object:
        for _ in range(repeats):
            start = perf_counter()
            answer = callback(frame, **kwargs)
            span = perf_counter() - start
        spans.append(span)
        return answer

    translate.eval_frame_callback = timed
    try:
        yield
    finally:
        translate.eval_frame_callback = callback
    totals.append(sum(spans))
