"""`@specialize` on large and real code."""

import argparse
import cProfile
import dis
import importlib
import inspect
import json.decoder
import pstats
import sys
import types

import pytest
from specializing import builds, module_from, warm_up

from sotguard._reads import reach
from sotguard._reads.bytecode import Root, uses_in

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")


def long_chain_of_calls():
    """`f(n)` goes n calls deep, and answers a global that only the last of them reads."""
    source = "f = specialize(lambda n: constant(h0(n)))\n"
    for i in range(reach.NEAREST_FUNCTIONS + 50):
        source += f"G{i} = {i}\ndef h{i}(n): return h{i + 1}(n - 1) if n else G{i}\n"
    return module_from(source)


def test_far_code_is_followed_once_it_has_run():
    module, far = long_chain_of_calls(), reach.NEAREST_FUNCTIONS + 10
    assert warm_up(module.f, 0) == 0
    setattr(module, f"G{far}", -1)
    assert not builds(module.f, 0)
    assert warm_up(module.f, far) == -1
    setattr(module, f"G{far}", -2)
    assert module.f(far) == -2
    assert sys.getprofile() is None


def test_far_code_is_followed_under_a_profiler():
    module, far = long_chain_of_calls(), reach.NEAREST_FUNCTIONS + 10
    with cProfile.Profile() as profile:
        module.f(far)
    assert f"h{far}" in pstats.Stats(profile).get_stats_profile().func_profiles
    setattr(module, f"G{far}", -1)
    assert module.f(far) == -1


def code_within(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_within(constant)


@pytest.mark.parametrize(
    "module", [argparse, inspect, json.decoder, importlib.import_module("asyncio.tasks")]
)
def test_the_scan_loses_no_global_or_nested_function_in_real_code(module):
    for code in code_within(compile(inspect.getsource(module), "module", "exec")):
        loaded = {
            instruction.argval
            for instruction in dis.get_instructions(code)
            if instruction.opname == "LOAD_GLOBAL" or isinstance(instruction.argval, types.CodeType)
        }
        used = {use.path.name for use in uses_in(code) if use.path.root in (Root.GLOBAL, Root.CODE)}
        assert loaded <= used, code
