"""Real models under the adapter give eager mode's outputs and gradients."""

import numpy as np
import pytest

pytest.importorskip("paddle")

import paddle
from benchmarks.paddle_adapter import MODEL_NAMES
from benchmarks.paddle_models import MODELS, eager_and_compiled
from sot_modes import python_run_by_lookups

import sotguard.paddle

pytestmark = [pytest.mark.filterwarnings("error:the new")]
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(autouse=True)
def default_graph_size(translator, monkeypatch):
    monkeypatch.delenv("MIN_GRAPH_SIZE")


def assert_close(actual, expected, tolerance=1e-3):
    actual, expected = actual.astype("float32").numpy(), expected.astype("float32").numpy()
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max() + 1e-6)


def infer(name, eager, compiled, steps, tolerance=1e-3):
    eager.eval()
    compiled.eval()
    for step in range(steps):
        args = MODELS[name].inputs(step)
        assert_close(compiled(*args), eager(*args), tolerance)


def train(name, eager, compiled, steps, tolerance=1e-3):
    optimizers = [paddle.optimizer.SGD(1e-3, model.parameters()) for model in (eager, compiled)]
    eager.train()
    compiled.train()
    for step in range(steps):
        args = MODELS[name].inputs(step)
        outputs = [compiled(*args), eager(*args)]
        assert_close(*outputs, tolerance)
        for output in outputs:
            output.astype("float32").square().mean().backward()
        assert_close(gradients(compiled), gradients(eager), tolerance)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.clear_grad()
        # Rounding differences would otherwise grow from step to step.
        eager.set_state_dict(compiled.state_dict())


def gradients(model):
    return paddle.concat([p.grad.flatten() for p in model.parameters() if not p.stop_gradient])


def life_of(name, translator):
    """Inference, training and AMP in turn, twice. Returns the translations after each round."""
    translator.clear()
    models = eager_and_compiled(name)
    counts = []
    for _ in range(2):
        infer(name, *models, steps=4)
        train(name, *models, steps=3)
        # Paddle casts only on accelerators. On a CPU this tests the switch itself.
        with paddle.amp.auto_cast(dtype="bfloat16"):
            infer(name, *models, steps=1, tolerance=0.05)
            train(name, *models, steps=1, tolerance=0.05)
        counts.append(translator.translate_count)
    return counts


@each_model
def test_inference_training_and_amp(name, translator):
    default_counts = life_of(name, translator)
    sotguard.paddle.install()
    first_round, second_round = life_of(name, translator)
    assert 0 < first_round == second_round <= default_counts[-1]


@each_model
def test_hits_run_no_python_and_agree_with_the_string_guards(name, strict, installed, monkeypatch):
    eager, compiled = eager_and_compiled(name)
    infer(name, eager, compiled, steps=20)
    monkeypatch.delenv("SOT_ENABLE_STRICT_GUARD_CHECK")
    args = MODELS[name].inputs(0)
    compiled(*args)
    assert python_run_by_lookups(lambda: compiled(*args)) == []


def test_the_benchmark_times_every_model():
    assert tuple(MODELS) == MODEL_NAMES


def test_entries_for_other_inputs_share_the_guards_on_the_layers(installed):
    name = "transformer decoder"
    infer(name, *eager_and_compiled(name), steps=4)
    [(_, cache)] = paddle.jit.sot.translate.eval_frame_callback.caches()
    static, dynamic = sotguard.GuardTree(chain for _, chain, _ in cache.entries())._test_ids()
    most = len(static) * 9 // 10
    assert static[:most] == dynamic[:most]
