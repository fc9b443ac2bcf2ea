"""Runs each program in examples/. They check their own answers; these check what they report."""

import dis
import re
import runpy
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.filterwarnings("error::sotguard.RecompileWarning")


@pytest.fixture
def run(capsys):
    def run(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_quickstart(run):
    hit, miss, reason, speed = run("quickstart.py")
    assert hit.endswith("entry 0")
    assert miss.endswith("entry None")
    assert reason.strip() == "entry 0: model.layers[7].activation: expected 'relu', got 'gelu'"
    assert re.fullmatch(r"a hit on \d+ guards takes \d+ ns", speed)


def test_einsum_planner(run):
    *_, reason, info = run("einsum_planner.py")
    assert reason.endswith("['SEARCH']['strategy']: expected 'optimal', got 'greedy'")
    assert info == "CacheInfo(hits=10, misses=2, entries=2, evictions=0)"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_kernel(run):
    output = "\n".join(run("c_kernel.py"))
    assert re.findall(r"(\d) compiled", output) == ["1", "1", "1", "2", "3", "4"]
    assert "entry 0: w.strides" in output


def test_fold_globals(run):
    assert run("fold_globals.py") == [
        "translating fall_time with {'GRAVITY': 9.81, 'STEP': 0.001}",
        "g = 9.81: 1.428 s",
        "g = 9.81: 1.428 s",
        "translating fall_time with {'GRAVITY': 1.62, 'STEP': 0.001}",
        "g = 1.62: 3.514 s",
        "g = 9.81: 1.428 s",
    ]


def test_folded_code_loads_no_globals():
    example = runpy.run_path(str(EXAMPLES / "fold_globals.py"))
    code = example["fold"](example["fall_time"].__code__, {"GRAVITY": 1.0, "STEP": 0.5})
    assert "LOAD_GLOBAL" not in {instruction.opname for instruction in dis.get_instructions(code)}
