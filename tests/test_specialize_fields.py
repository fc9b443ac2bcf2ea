"""`@specialize` with a builder that changes the fields of its own arguments."""

import sys

import pytest
from specializing import builds, module_from, warm_up

import sotguard as sg

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")


def compiler_with(statement, entry="constant(x * self.scale)"):
    return module_from(f"""
        import functools

        class Stats:
            __slots__ = ("runs",)

        class Compiler:
            shared_log, shared_count, LIMIT = [], 0, 1

            def __init__(self):
                self.scale, self.count, self.log, self.totals = 2, 0, [], dict(all=0)
                self.stats = Stats()
                self.stats.runs = 0

            @functools.cached_property
            def doubled(self):
                return 2 * self.scale

            @specialize
            def run(self, x):
                {statement}
                return {entry}

        class Reporter:
            def __call__(self, compiler):
                return compiler.count
    """)


@pytest.mark.parametrize(
    "statement",
    [
        "self.count += 1",
        "self.count = self.count + 1",
        "self.log.append(x)",
        "self.log += [x]",
        "self.totals['all'] += 1",
        "self.stats.runs += 1",
        "self.shared_log.append(x)",
        "Compiler.shared_log.append(x)",
        "Compiler.shared_count += 1",
        "type(self).shared_count += 1",
        "self.count += self.doubled",
    ],
)
def test_counters_and_logs_cause_no_misses_and_the_rest_stays_guarded(statement):
    module = compiler_with(statement)
    compiler = module.Compiler()
    assert [compiler.run(x) for x in (1, 2) * 30] == [2, 4] * 30
    assert compiler.run.cache_info().misses == 2
    compiler.scale = 3
    assert warm_up(compiler.run, 1) == 3
    module.Compiler.LIMIT = 2
    assert builds(compiler.run, 1)


@pytest.mark.parametrize(
    ("statement", "entry"),
    [
        ("self.count += 1", "constant(self.count)"),
        ("self.log.append(x)", "lambda self, x: len(self.log)"),
    ],
)
def test_a_counter_that_is_also_read_stays_guarded(statement, entry):
    compiler = compiler_with(statement, entry).Compiler()
    with pytest.warns(sg.RecompileWarning, match=r"self\.(count|log)"):
        assert [compiler.run(0) for _ in range(3)] == [1, 2, 3]


def test_a_counter_is_guarded_again_when_an_argument_reads_it():
    module = compiler_with("self.count += not x", "constant(x and x(self))")
    compiler = module.Compiler()
    compiler.run(None)
    assert warm_up(compiler.run, module.Reporter()) == 1
    compiler.count = 7
    assert compiler.run(module.Reporter()) == 7


def test_a_hit_does_not_look_up_a_cached_property_in_python():
    compiler, calls = compiler_with("pass", "constant(self.doubled)").Compiler(), []
    warm_up(compiler.run, 0)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        compiler.run(0)
    finally:
        sys.setprofile(None)
    assert calls == ["<lambda>"]


def test_filling_a_cached_property_causes_no_miss():
    module = compiler_with("pass", "constant(self.doubled)")
    compiler = module.Compiler()
    assert warm_up(compiler.run, 0) == 4
    assert not builds(module.Compiler().run, 0)
    compiler.doubled = 5
    assert compiler.run(0) == 5
