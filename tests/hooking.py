"""Shared by the frame hook's tests."""

import contextlib
import ctypes

import pytest

from sotguard import CustomCode, set_eval_frame


@contextlib.contextmanager
def hooked(callback):
    previous = set_eval_frame(callback)
    try:
        yield
    finally:
        set_eval_frame(previous)


def call_with(callback, function, /, *args, **kwargs):
    previous = set_eval_frame(callback)
    try:
        return function(*args, **kwargs)
    finally:
        set_eval_frame(previous)


def replacing(function, replacement, disable=False):
    answer = CustomCode(replacement.__code__, disable)
    return lambda frame: answer if frame.f_code is function.__code__ else None


def run_instead(replacement, function, /, *args, **kwargs):
    return call_with(replacing(function, replacement), function, *args, **kwargs)


def evaluator_is_default():
    api = ctypes.PyDLL(None)
    api.PyInterpreterState_Main.restype = ctypes.c_void_p
    api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    interpreter = ctypes.c_void_p(api.PyInterpreterState_Main())
    default = ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value
    return api._PyInterpreterState_GetEvalFrameFunc(interpreter) == default


def function_with_locals(count, parameters, result):
    namespace = {}
    assignments = "".join(f"    v{i} = {i}\n" for i in range(count))
    exec(f"def made({parameters}):\n{assignments}    return {result}", namespace)
    return namespace.pop("made")


def leaf(x):
    return x + 1


def branch(x):
    return leaf(x) * 2


def negate(x):
    return -x


@pytest.fixture(autouse=True)
def hook_is_gone_afterwards():
    yield
    assert set_eval_frame(None) is None
    assert evaluator_is_default()
