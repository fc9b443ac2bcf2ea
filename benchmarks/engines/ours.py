"""sotguard, through each interface and on each kind of frame."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import sotguard

from ..harness import Contender, looped
from ..neutral import Match, Path, Scenario
from . import frames
from .nodes import guard_nodes, guard_tree, guards_of

NAME = "sotguard"


def lookup(scenario: Scenario) -> Contender:
    """On a dict of locals, as the peers have it. A dict has no globals, so those need a frame."""
    if scenario.globals:
        return on_hook_frame(scenario)
    return _called(guard_tree(sotguard, scenario.chains).lookup, scenario)


def on_hook_frame(scenario: Scenario) -> Contender:
    names = {"lookup": guard_tree(sotguard, scenario.chains).lookup}
    visit = frames.hook_visit(scenario, sotguard.set_eval_frame, None)
    return looped(NAME, "lookup({0})", names, scenario.timed, scenario.near_misses, visit)


def on_real_frame(scenario: Scenario) -> Contender:
    tree = guard_tree(sotguard, scenario.chains)
    return _called(tree.lookup, scenario, frames.real_frames(scenario))


def on_proxy_frame(scenario: Scenario) -> Contender:
    tree = guard_tree(sotguard, scenario.chains)
    return _called(tree.lookup, scenario, frames.proxy_frames(scenario))


def guarded_cache(scenario: Scenario) -> Contender:
    entries = sotguard.GuardedCache(len(scenario.chains))
    for index, chain in enumerate(scenario.chains):
        entries.add(guard_nodes(sotguard, chain), index)
    return _called(entries.get, scenario)


def frame_cache(scenario: Scenario) -> Contender:
    function = frames.function_of(scenario)
    pending = enumerate(scenario.chains)

    def translate(frame: Any) -> tuple[Any, list[Any]]:
        if frame.f_code is not function.__code__:
            return sotguard.CustomCode(None, False), [sotguard.DummyGuardNode()]
        index, chain = next(pending)
        code = frames.function_of(scenario, str(index)).__code__
        return sotguard.CustomCode(code, False), guard_nodes(sotguard, chain)

    callback = sotguard.FrameCache(translate)
    sotguard.set_eval_frame(callback)
    try:
        for example in scenario.examples:
            function(**example)
    finally:
        sotguard.set_eval_frame(None)
    return frames.hooked_calls(NAME, function, scenario, sotguard.set_eval_frame, callback)


def string_guard(scenario: Scenario, mode: Literal["native", "string"] = "native") -> Contender:
    """`make_guard` over one entry of type, length and value tests, on a frame like Paddle's."""

    @cache
    def source_of(path: Path) -> Any:
        if path.parent is None:
            return sotguard.StringifiedExpression(f"frame.f_locals[{path.key!r}]", [], {})
        step = f".{path.key}" if path.step == "attribute" else f"[{path.key!r}]"
        return sotguard.StringifiedExpression("{}" + step, [source_of(path.parent)], {})

    def term_of(test: Match) -> Any:
        example = test.path.example
        type_name = type(example).__name__
        if test.kind == "length":
            template = f"len({{}}) == {len(example)}"
        elif test.kind == "type":
            template = f"type({{}}) is {type_name}"
        elif example is None or isinstance(example, bool):
            template = f"{{}} is {example}"
        else:
            template = f"type({{0}}) is {type_name} and {{0}} == {example!r}"
        [(guard, path)] = guards_of(sotguard, test)
        return sotguard.FasterStringifiedExpression(
            template, guard, [source_of(path)], {type_name: type(example)}
        )

    [chain] = scenario.chains
    guard = sotguard.make_guard([term_of(test) for test in chain if isinstance(test, Match)], mode)
    return _called(guard, scenario, frames.proxy_frames(scenario), lambda index: index is not None)


def _called(
    call: object,
    scenario: Scenario,
    frame_of: Callable[[dict[str, Any]], object] = lambda values: values,
    answer_of: Callable[[int | None], object] = lambda index: index,
) -> Contender:
    timed, untimed = (
        [(frame_of(values), answer_of(index)) for values, index in inputs]
        for inputs in (scenario.timed, scenario.near_misses)
    )
    return looped(NAME, "call({0})", {"call": call}, timed, untimed)
