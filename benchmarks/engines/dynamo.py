"""Dynamo's RootGuardManager, with the accessors and leaf guards that Dynamo itself would pick."""

from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch._C._dynamo.guards import RootGuardManager
from torch._dynamo.guards import GuardManagerType, GuardManagerWrapper
from torch._dynamo.types import ConvertFrameReturn, GuardedCode, wrap_guarded_code
from torch._guards import CompileId

from ..harness import Contender, looped
from ..neutral import Chain, Match, Operation, Path, Scenario
from .frames import function_of, hooked_calls
from .plain_python import condition_of

PLAIN = GuardManagerType.GUARD_MANAGER
RUN_ONLY = False


def lookups(make_scenario: Callable[[], Scenario]) -> list[Contender]:
    """Every set-up that could be Dynamo's fastest."""
    scenario = make_scenario()
    contenders = [from_python(scenario)]
    if len(scenario.chains) > 1:
        contenders.append(from_hook(make_scenario()))
    elif any(_is_attribute(test) for test in scenario.chains[0]):
        contenders.append(from_python(make_scenario(), through_dict=False))
    return contenders


def from_python(scenario: Scenario, through_dict: bool = True) -> Contender:
    checks = [manager(scenario, chain, through_dict).check for chain in scenario.chains]
    if len(checks) == 1:
        timed, untimed = (
            [(values, answer is not None) for values, answer in inputs]
            for inputs in (scenario.timed, scenario.near_misses)
        )
        return looped("Dynamo", "check({0})", {"check": checks[0]}, timed, untimed)
    numbered = list(enumerate(checks))

    def lookup(values: dict[str, Any]) -> int | None:
        for index, check in numbered:
            if check(values):
                return index
        return None

    return looped("Dynamo", "lookup({0})", {"lookup": lookup}, scenario.timed, scenario.near_misses)


def from_hook(scenario: Scenario) -> Contender:
    """Dynamo's own C++ walk over its entries, which pays for no binding call per entry."""
    function = function_of(scenario)
    entries = []
    for index, chain in enumerate(scenario.chains):
        wrapper: Any = GuardManagerWrapper(manager(scenario, chain))
        wrapper.diff_guard_root = wrapper.root
        code = function_of(scenario, str(index)).__code__
        compile_id = CompileId(frame_id=0, frame_compile_id=index)
        entries.append(wrap_guarded_code(GuardedCode(code, wrapper, compile_id)))

    pending = iter(entries)

    def compile_frame(frame: Any, *_: object) -> Any:
        return next(pending) if frame.f_code is function.__code__ else ConvertFrameReturn()

    set_eval_frame(compile_frame)
    try:
        for example in scenario.examples:
            function(**example)
    finally:
        set_eval_frame(None)
    return hooked_calls("Dynamo", function, scenario, set_eval_frame, RUN_ONLY)


def set_eval_frame(callback: Any) -> Any:
    """While the hook is set, entries stay in order, as the lowest matching index is asked for."""
    eval_frame._set_lru_cache(callback is None)  # type: ignore[attr-defined]
    return eval_frame.set_eval_frame(callback)


def manager(scenario: Scenario, chain: Chain, through_dict: bool = True) -> Any:
    """`through_dict` reads attributes from `__dict__`, where dict tags let Dynamo skip guards."""
    root = RootGuardManager()
    slots = list(scenario.examples[0])
    managers: dict[Path, Any] = {}

    def manager_of(path: Path) -> Any:
        found = managers.get(path)
        if found is None:
            found = managers[path] = child_of(path)
        return found

    def child_of(path: Path) -> Any:
        key, example = path.key, path.example
        if path.step == "local":
            return root.framelocals_manager((key, slots.index(key)), "", example, PLAIN)
        if path.parent is None:
            parent = root.globals_dict_manager(scenario.globals, "G", scenario.globals, PLAIN)
            return parent.dict_getitem_manager(key, "", example, PLAIN)
        parent, holder = manager_of(path.parent), path.parent.example
        if path.step == "attribute":
            if not (through_dict and hasattr(holder, "__dict__")):
                return parent.getattr_manager(key, "", example, PLAIN)
            parent = parent.get_generic_dict_manager("", holder.__dict__, PLAIN)
        elif isinstance(holder, list):
            return parent.list_getitem_manager(key, "", example, PLAIN)
        elif isinstance(holder, tuple):
            return parent.tuple_getitem_manager(key, "", example, PLAIN)
        return parent.dict_getitem_manager(key, "", example, PLAIN)

    operations: Chain = []
    for test in chain:
        if isinstance(test, Operation):
            operations.append(test)
        else:
            _add_leaf(manager_of(test.path), test)
    if operations:
        root.add_epilogue_lambda_guard(condition_of(operations, scenario.globals), [], None)
    return root


def _add_leaf(owner: Any, test: Match) -> None:
    example = test.path.example
    if test.kind == "value":
        if example is None:
            owner.add_none_match_guard([], None)
        elif example is True:
            owner.add_true_match_guard([], None)
        elif example is False:
            owner.add_false_match_guard([], None)
        else:
            owner.add_equals_match_guard(example, [], None)
    elif test.kind == "length":
        if isinstance(example, dict):
            owner.add_dict_length_check_guard(len(example), [], None)
        else:
            owner.add_length_check_guard(len(example), [], None)
    elif test.kind == "tensor" and isinstance(example, torch.Tensor):
        size, stride = list(example.shape), list(example.stride())
        keys = torch._C._dispatch_keys(example)
        owner.add_tensor_match_guard(example, size, stride, "", [], None, type(example), keys)
    else:
        owner.add_type_match_guard(id(type(example)), [], None)
        if test.kind != "type":
            for name in ("dtype", "shape"):
                part = getattr(example, name)
                owner.getattr_manager(name, "", part, PLAIN).add_equals_match_guard(part, [], None)


def _is_attribute(test: Match | Operation) -> bool:
    return isinstance(test, Match) and test.path.step == "attribute"
