"""`@specialize` on large and real code."""

import argparse
import cProfile
import dis
import importlib
import inspect
import json.decoder
import pstats
import sys
import threading
import types

import pytest
from specializing import builds, module_from, settle, warm_up

import sotguard as sg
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
    assert module.f(far) == -1  # only shows which code runs
    assert warm_up(module.f, far) == -1
    setattr(module, f"G{far}", -2)
    assert module.f(far) == -2
    assert sys.getprofile() is None


def test_far_code_is_followed_under_a_profiler():
    module, far = long_chain_of_calls(), reach.NEAREST_FUNCTIONS + 10
    with cProfile.Profile() as profile:
        settle(module.f, far)
    assert f"h{far}" in pstats.Stats(profile).get_stats_profile().func_profiles
    setattr(module, f"G{far}", -1)
    assert module.f(far) == -1


def test_far_code_is_followed_in_a_debugger():
    module, far = long_chain_of_calls(), reach.NEAREST_FUNCTIONS + 10
    previous, answers = sys.gettrace(), []
    # Python reports no calls from within a trace function.
    sys.settrace(lambda *_: answers.append(settle(module.f, far)))
    try:
        (lambda: None)()
    finally:
        sys.settrace(previous)
    setattr(module, f"G{far}", -1)
    assert (answers, module.f(far)) == ([far], -1)


@pytest.fixture
def all_far(monkeypatch):
    """Only the builder counts as near."""
    monkeypatch.setattr(reach, "NEAREST_FUNCTIONS", 1)


def test_far_code_that_the_build_itself_loads_is_followed(all_far):
    module = module_from("""
        SCALE, backend = 2, None
        @specialize
        def f():
            global backend
            backend = backend or eval("lambda: SCALE")
            return constant(backend())
    """)
    assert module.f() == 2
    module.SCALE = 3
    assert settle(module.f) == 3


def test_a_change_during_the_first_run_of_far_code_is_seen(all_far):
    module = module_from("""
        SCALE = 2
        def scale(): return SCALE
        @specialize
        def f():
            entry = constant(scale())
            meanwhile()
            return entry
    """)
    other = threading.Thread(target=setattr, args=(module, "SCALE", 3))
    module.meanwhile = lambda: other.ident or (other.start(), other.join())
    assert module.f() == 2
    assert settle(module.f) == 3


def test_a_counter_that_only_far_code_reads_stays_guarded(all_far):
    module = module_from("""
        import types
        def count_of(state): return state.count
        @specialize
        def f(state):
            state.count += 1
            return constant(count_of(state))
        state = types.SimpleNamespace(count=0)
    """)
    with pytest.warns(sg.RecompileWarning, match=r"state\.count"):
        assert [module.f(module.state) for _ in range(3)] == [1, 2, 3]


def test_an_override_is_seen_in_a_class_that_builds_add_to(all_far):
    module = module_from("""
        class Base:
            def size(self): return 1
        class Kernels(Base): pass
        @specialize
        def f(name):
            setattr(Kernels, name, None)
            return constant(Kernels().size())
    """)
    assert [settle(module.f, name) for name in "abac"] == [1] * 4
    assert not builds(module.f, "a")
    module.Kernels.size = lambda self: 2
    assert module.f("a") == 2


def test_data_behind_many_variables_is_guarded_once():
    module = module_from("""
        table = [[i] for i in range(100)]
        a = b = c = d = table
        @specialize
        def f(reset):
            global a, b, c, d
            if reset:
                a = b = c = d = None
            return constant(a[reset] + b[reset] + c[reset] + d[reset])
    """)
    assert warm_up(module.f, 0) == [0] * 4
    ((_, chain, _),) = module.f.explain.__self__._cache.entries()
    assert len(chain) < 200
    module.table[0][0] = 1
    assert module.f(0) == [1] * 4
    module.d = [[2]]
    assert module.f(0) == [1, 1, 1, 2]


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
