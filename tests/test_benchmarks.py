"""The benchmark's engines agree on its workloads, and its harness and report can be trusted."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from benchmarks import interpreters, lookups, report, subjects, workloads
from benchmarks.engines import ours
from benchmarks.harness import Case, Contender, Effort, Result, WrongAnswerError, looped, race
from benchmarks.neutral import Match, describe, spoil
from benchmarks.suites import all_cases

ONCE = Effort(rounds=1, batch_seconds=0, slow_rounds=1)
SLOW_TO_BUILD = ("5,000", "100,000", "512", "24-block", "Paddle adapter")
QUICK_CASES = [case for case in all_cases() if not any(t in case.title for t in SLOW_TO_BUILD)]
SINGLE_ENTRY = [
    workload
    for workload in workloads.SAME + workloads.LAYOUTS
    if workload.entries == 1 and workload is not workloads.TREE_5000
]


def skip_without(packages):
    for package in packages:
        pytest.importorskip(package)


@pytest.mark.parametrize("case", QUICK_CASES, ids=lambda case: case.title)
def test_every_engine_gives_the_expected_answers(case):
    skip_without(case.needs)
    assert len(case.measure(ONCE)) >= 2


@pytest.mark.parametrize("workload", SINGLE_ENTRY, ids=lambda workload: workload.name)
def test_every_engine_notices_each_kind_of_change(workload):
    skip_without(workload.needs)

    def scenario():
        tests = workload.describe(workload.values(0))
        last_of_each_kind = {
            (test.kind, type(test.path.example)): test for test in tests if isinstance(test, Match)
        }
        changed = [(spoil(workload.values(0), test), None) for test in last_of_each_kind.values()]
        return replace(workload.scenario(), near_misses=changed)

    for contender in [ours.lookup(scenario()), *lookups.peers(scenario)]:
        contender.check()


def test_every_engine_evaluates_the_shape_arithmetic():
    workload = workloads.Workload(
        "", lambda _: subjects.attention_inputs(), describe=workloads.symbolic_shapes
    )

    def scenario():
        values = subjects.attention_inputs()
        shorter_mask = values | {"mask": values["mask"][:32]}
        smaller_batch = shorter_mask | {"query": values["query"][:2], "key": values["key"][:2]}
        return replace(workload.scenario(), near_misses=[(shorter_mask, None), (smaller_batch, 0)])

    for contender in [ours.lookup(scenario()), *lookups.peers(scenario)]:
        contender.check()


@pytest.mark.parametrize(
    "make", [subjects.five_scalars, subjects.options, partial(subjects.object_tree, 100)]
)
def test_fresh_values_share_only_what_cpython_makes_singletons(make):
    for first, second in zip(describe(make()), describe(make()), strict=True):
        value = first.path.example
        singleton = value is None or (isinstance(value, int) and value <= 256)
        assert value == second.path.example
        assert singleton or value is not second.path.example


def test_workloads_have_the_sizes_in_their_names():
    assert len(describe(subjects.five_scalars())) == 5
    for guards in (100, 700, 5000):
        assert len(describe(subjects.object_tree(guards))) == pytest.approx(guards, rel=0.02)


def test_titles_are_unique():
    titles = [case.title for case in all_cases()]
    assert len(set(titles)) == len(titles)


@pytest.mark.parametrize("passes", [1, 3, 8])
def test_the_loop_runs_every_input_of_every_pass_in_order(passes):
    seen = []
    contender = looped("list", "add({0})", {"add": seen.append}, [(n, None) for n in range(5)])
    contender.seconds(passes)
    assert seen == [*range(5)] * passes
    assert contender.operations == 5


def test_an_engine_that_always_hits_is_refused():
    contender = looped("yes", "bool({0})", {}, [(1, True)], [(2, False)])
    with pytest.raises(WrongAnswerError, match="yes answered True, not False"):
        race([contender], ONCE)


def test_an_engine_that_goes_wrong_once_warm_is_refused():
    answers = iter([True])
    contender = looped("warm", "next(answers, {0})", {"answers": answers}, [(False, True)])
    with pytest.raises(WrongAnswerError, match="warm"):
        race([contender], ONCE)


def test_the_fastest_set_up_of_an_engine_counts_per_operation():
    def costing(name, seconds):
        return Contender(name, lambda passes: passes * seconds, lambda: None, operations=2)

    figures = race([costing("ours", 2), costing("peer", 8), costing("peer", 16)], ONCE)
    assert figures == {"ours": 1, "peer": 4}


def test_the_table_shows_the_ratio_to_the_best_peer_and_marks_a_missed_target():
    figures = {"sotguard": 20e-9, "slow": 3e-6, "fast": 80e-9}
    case = Case("group", "row", lambda _: figures, at_least=5)
    assert report.table([Result(case, figures)]).endswith(
        "| row | 20.0 ns | fast 80.0 ns, slow 3.0 µs | 4.00x | ≥ 5x, **missed** |"
    )
    assert Result(replace(case, at_least=None, at_most=0.3), figures).met
    assert not Result(replace(case, at_least=None, at_most=0.2), figures).met


def test_writing_the_table_changes_nothing_else_on_the_page():
    page = (Path(__file__).parent.parent / "docs" / "benchmarks.md").read_text("utf-8")
    written = report.with_table(report.with_table(page, "first table"), "second table")
    assert written == report.with_table(page, "second table")
    assert written.split(report.START)[0] == page.split(report.START)[0]
    assert written.split(report.END)[1] == page.split(report.END)[1]


def test_interpreters_are_compared_with_the_first():
    with interpreters.cases([sys.executable] * 2) as cases:
        other, baseline = cases[0].measure(ONCE)
    assert baseline == f"baseline {other}"
