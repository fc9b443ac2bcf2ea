"""Runs a scenario eagerly, in Paddle's default mode or under the adapter.

A scenario is a generator that takes a decorator, `jit`, and yields the results of its calls.
"""

import sys
from typing import NamedTuple

import numpy as np
import paddle
from paddle.jit.sot import translate
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

import sotguard.paddle


class Outcome(NamedTuple):
    results: list[str]
    translations: int


def jit(function):
    return paddle.jit.to_static(function, full_graph=False)


def ones(*shape):
    return paddle.ones(list(shape) or [2])


def _run(scenario, decorator):
    OpcodeExecutorCache().clear()
    paddle.seed(0)
    # As text, so that NaN equals NaN and 0.0 differs from -0.0.
    results = [str(np.round(result.numpy(), 4).tolist()) for result in scenario(decorator)]
    return Outcome(results, OpcodeExecutorCache().translate_count)


def eager(scenario):
    return _run(scenario, lambda function: function).results


def default(scenario):
    sotguard.paddle.uninstall()
    return _run(scenario, jit)


def adapted(scenario):
    sotguard.paddle.install()
    return _run(scenario, jit)


def python_run_by_lookups(call):
    """The names of the Python functions that run inside frame callbacks during `call()`."""
    callback = translate.eval_frame_callback
    lookups, names = [], []

    def note(frame, event, _):
        if event == "call":
            names.append(frame.f_code.co_qualname)

    def watched(frame, **kwargs):
        lookups.append(frame.f_code)
        sys.setprofile(note)
        try:
            return callback(frame, **kwargs)
        finally:
            sys.setprofile(None)

    translate.eval_frame_callback = watched
    try:
        call()
    finally:
        translate.eval_frame_callback = callback
    assert lookups
    return names
