"""Installing and removing the adapter, Paddle's limits, the strict check and explanations."""

import gc
import logging
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("paddle")

import paddle
from paddle import nn
from sot_modes import jit, ones

import sotguard
import sotguard.paddle

pytestmark = pytest.mark.usefixtures("translator")


def paddle_namespaces():
    """Everything bound in SOT's modules, in their classes and in Paddle's core."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("paddle.jit.sot")]
    classes = [c for m in modules for c in vars(m).values() if isinstance(c, type)]
    return {
        (owner, name): id(value)
        for owner in (paddle.framework.core, *modules, *classes)
        for name, value in vars(owner).items()
    }


def scale(t, factor):
    return t * factor


def test_uninstall_restores_everything_however_often_install_ran():
    before = paddle_namespaces()
    sotguard.paddle.install()
    installed = paddle_namespaces()
    assert paddle.framework.core.GuardTree is sotguard.GuardTree
    sotguard.paddle.install()
    assert paddle_namespaces() == installed
    sotguard.paddle.uninstall()
    sotguard.paddle.uninstall()
    assert paddle_namespaces() == before


def test_functions_that_have_run_survive_each_switch(translator):
    functions = [jit(scale), paddle.jit.sot.symbolic_translate(scale)]
    for switch in (sotguard.paddle.uninstall, sotguard.paddle.install) * 2:
        switch()
        for f in functions:
            assert f(ones(), 2.0).tolist() == [2, 2]
            assert f(ones(), 3.0).tolist() == [3, 3]
        assert translator.translate_count == 2


def test_a_second_install_keeps_the_cache_and_clear_empties_it(installed, translator):
    f = jit(scale)
    f(ones(), 2.0)
    sotguard.paddle.install()
    f(ones(), 2.0)
    assert translator.translate_count == 1
    translator.clear()
    f(ones(), 2.0)
    assert translator.translate_count == 1


def test_loading_a_state_by_keyword_empties_the_cache(installed, translator):
    f, state = jit(scale), translator.dump_state()
    f(ones(), 2.0)
    translator.load_state(state=state)
    f(ones(), 3.0)
    assert sotguard.paddle.explain(f) == ()


def test_other_threads_share_the_cache(installed, translator):
    f = jit(scale)
    f(ones(), 2.0)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(f, ones(), 2.0).result().tolist() == [2, 2]
    assert translator.translate_count == 1


def test_an_untested_version_is_refused(monkeypatch):
    before = paddle_namespaces()
    monkeypatch.setattr(paddle, "__version__", "3.4.0")
    with pytest.raises(RuntimeError, match=r"3\.3\.1 only; this is Paddle 3\.4\.0"):
        sotguard.paddle.install()
    assert paddle_namespaces() == before


def compiled_or_eager(t, factor):
    return t * factor * (1 if paddle.jit.sot.psdb.in_sot() else -1)


@pytest.mark.parametrize(
    ("limit", "value", "named"),
    [
        ("MAX_CACHE_SIZE", 1, "1 entries"),
        ("MAX_COMPILE_TIME_PER_CODE", 0, "for one function"),
        ("MAX_COMPILE_TIME_TOTAL", 0, "in all"),
    ],
)
def test_at_a_limit_misses_run_eagerly_and_hits_are_served(
    limit, value, named, installed, translator, monkeypatch
):
    monkeypatch.setattr(type(translator), limit, value)
    f = jit(compiled_or_eager)
    results = [f(ones(1), factor).item() for factor in (2.0, 3.0, 4.0, 2.0)]
    assert [abs(result) for result in results] == [2, 3, 4, 2]
    assert results[0] == results[3] == 2
    [report] = [r for r in sotguard.paddle.explain(f) if r.code is compiled_or_eager.__code__]
    assert named in report.limit
    assert "ran eagerly" in str(report)


def test_entries_whose_objects_died_count_towards_the_limit(installed, translator, monkeypatch):
    class Token:
        pass

    monkeypatch.setattr(type(translator), "MAX_CACHE_SIZE", 2)
    f = jit(lambda t, token: t + 1 if token is not None else t)
    for _ in range(5):
        assert f(ones(), Token()).tolist() == [2, 2]
        gc.collect()
    assert translator.translate_count == 2


@pytest.mark.parametrize("faster_guards", ["0", "1"])
@pytest.mark.parametrize(
    ("broken_guard", "second", "message"),
    [
        (lambda dtype: sotguard.GuardGroup([]), "float64", "sotguard hits entry 0 of scale"),
        (
            lambda dtype: sotguard.LambdaGuard(lambda t: t.name != "second"),
            "float32",
            "string guard hits entry 0 of scale, but sotguard misses",
        ),
    ],
    ids=["too lax", "too strict"],
)
def test_the_strict_check_catches_a_broken_guard(
    broken_guard, second, message, faster_guards, strict, installed, monkeypatch
):
    monkeypatch.setenv("SOT_ENABLE_FASTER_GUARD", faster_guards)
    f = jit(scale)
    with monkeypatch.context() as patch:
        patch.setattr(paddle.framework.core, "DtypeMatchGuard", broken_guard)
        f(ones(), 2.0)
    t = ones().astype(second)
    t.name = "second"
    with pytest.raises(sotguard.GuardMismatchError, match=message):
        f(t, 2.0)


def test_the_strict_check_accepts_nan(strict, installed, translator):
    f = jit(scale)
    for _ in range(2):
        assert f(ones(), float("nan")).isnan().all()
    assert translator.translate_count == 1


class Gate(nn.Layer):
    def __init__(self):
        super().__init__()
        self.factor = 2.0

    def forward(self, t):
        if t.sum() > 0:
            t = t * self.factor
        return t


def test_explain_names_the_guard_that_failed_for_each_entry(installed):
    f = jit(scale)
    f(ones(), 2.0)
    assert str(sotguard.paddle.explain(f)) == "no recompiles"
    f(ones(), 3.0)
    f(ones(), 4.0)
    _, second = sotguard.paddle.explain(f)
    assert second.reasons == (
        "entry 0: factor: expected 2.0, got 4.0",
        "entry 1: factor: expected 3.0, got 4.0",
    )
    assert str(second).startswith(f"scale ({__file__}:")
    assert sotguard.paddle.explain(scale) == sotguard.paddle.explain(f) == sotguard.paddle.explain()


def test_explain_covers_a_layers_frames_after_a_graph_break(installed):
    gate = jit(Gate())
    gate(ones())
    gate.factor = 3.0
    gate(ones())
    assert "self.factor: expected 2.0, got 3.0" in str(sotguard.paddle.explain(gate))
    assert sotguard.paddle.explain(gate.forward) == sotguard.paddle.explain(gate)
    assert sotguard.paddle.explain(scale) == ()


def test_explanations_keep_no_argument_alive(installed):
    f = jit(scale)
    f(ones(), 2.0)
    t = ones().astype("float64")
    f(t, 2.0)
    reference = weakref.ref(t)
    del t
    gc.collect()
    assert reference() is None
    assert len(sotguard.paddle.explain(f)) == 1


def test_recompiles_are_logged_only_on_request(installed, caplog):
    f = jit(scale)
    with caplog.at_level(logging.INFO):
        f(ones(), 2.0)
        f(ones(), 3.0)
    assert "recompiling" not in caplog.text
    with caplog.at_level(logging.INFO, "sotguard"):
        f(ones(), 4.0)
    assert "expected 3.0, got 4.0" in caplog.text


def test_explain_refuses_what_is_no_function(installed):
    with pytest.raises(TypeError, match="a function, a method or a layer, not str"):
        sotguard.paddle.explain("scale")
