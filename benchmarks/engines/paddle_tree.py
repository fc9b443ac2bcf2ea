"""Paddle's GuardTree, which accepts no frame but its own hook's."""

from paddle.framework import core  # type: ignore[attr-defined]
from paddle.jit.sot.opcode_translator.custom_code import CustomCode

from ..harness import Contender, looped
from ..neutral import Scenario
from .frames import hook_visit
from .nodes import guard_tree


def lookup(scenario: Scenario) -> Contender:
    names = {"lookup": guard_tree(core, scenario.chains).lookup}
    visit = hook_visit(scenario, core.set_eval_frame, CustomCode(None, False))
    return looped("Paddle", "lookup({0})", names, scenario.timed, scenario.near_misses, visit)
