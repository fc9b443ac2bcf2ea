"""Functions and frames that hold a scenario's locals, and calls made under a frame hook."""

import sys
from collections.abc import Callable
from dataclasses import replace
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

from ..harness import Contender, Visit, looped
from ..neutral import Scenario

SetHook = Callable[[Any], Any]


def function_of(scenario: Scenario, result: str = "None") -> FunctionType:
    """A new function whose parameters are the scenario's locals, and that returns `result`."""
    function: FunctionType = eval(
        f"lambda {', '.join(scenario.examples[0])}: {result}", scenario.globals
    )
    return function


def real_frames(scenario: Scenario) -> Callable[[dict[str, Any]], FrameType]:
    scenario.globals["_getframe"] = sys._getframe
    function = function_of(scenario, "_getframe()")
    return lambda values: function(**values)


def proxy_frames(scenario: Scenario) -> Callable[[dict[str, Any]], SimpleNamespace]:
    return lambda values: SimpleNamespace(f_locals=values, f_globals=scenario.globals)


def hook_visit(scenario: Scenario, set_eval_frame: SetHook, run_as_is: object) -> Visit:
    """Runs actions on the hook's own frame object, which is valid only inside its callback."""
    function = function_of(scenario)

    def visit(values: dict[str, Any], action: Callable[[Any], Any]) -> Any:
        results = []

        def callback(frame: Any, **_: object) -> object:
            # An installed hook would slow every Python call that the action makes.
            set_eval_frame(None)
            results.append(action(frame))
            return run_as_is

        set_eval_frame(callback)
        try:
            function(**values)
        finally:
            set_eval_frame(None)
        return results[0]

    return visit


def hooked_calls(
    name: str, function: FunctionType, scenario: Scenario, set_eval_frame: SetHook, callback: object
) -> Contender:
    """Whole calls of `function` under a hook that runs code which returns the entry's index."""

    def under_hook(action: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: object) -> Any:
            previous = set_eval_frame(callback)
            try:
                return action(*args)
            finally:
                set_eval_frame(previous)

        return run

    calls = [(tuple(values.values()), answer) for values, answer in scenario.timed]
    plain = looped(name, "function(*{0})", {"function": function}, calls)
    return replace(plain, seconds=under_hook(plain.seconds), check=under_hook(plain.check))
