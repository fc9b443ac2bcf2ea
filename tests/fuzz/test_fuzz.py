"""The fuzzer's quick run. `python tests/long_fuzz.py` is the long one."""

import pytest

from .runner import blocks_in_use, fuzzing, run


@pytest.fixture(autouse=True)
def _fuzzing():
    with fuzzing():
        yield


def test_mutated_lookups_agree_with_python():
    counts = run("chains", range(1000))
    assert counts["mutated lookups"] > 40_000
    assert counts["mutations that missed"] > 10_000
    assert counts["mutations during a lookup"] > 1000
    assert counts["evictions"] > 100
    assert counts["replays"] > counts["lookups"] / 4


def test_the_oldest_sibling_that_holds_wins():
    assert run("siblings", range(300))["hits on a later sibling"] > 10_000


def test_episodes_leave_nothing_behind():
    run("chains", range(50))
    before = blocks_in_use()
    run("chains", range(50))
    assert blocks_in_use() - before < 500


def test_specialize_never_hits_on_changed_arguments():
    assert run("specialize", range(40))["mutated specialize calls"] > 500


def test_random_templates_agree_with_python():
    assert run("templates", range(600))["template hits"] > 500
