import gc

import pytest

import sotguard.paddle


@pytest.fixture
def translator(monkeypatch):
    """SOT's cache, empty, in Paddle's default mode and compiling even the smallest graph."""
    pytest.importorskip("paddle")
    from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache

    monkeypatch.setenv("MIN_GRAPH_SIZE", "0")
    OpcodeExecutorCache().clear()
    # SOT collects garbage after each translation, which takes longer than most translations.
    gc.freeze()
    yield OpcodeExecutorCache()
    gc.unfreeze()
    sotguard.paddle.uninstall()


@pytest.fixture
def installed(translator):
    sotguard.paddle.install()


@pytest.fixture
def strict(monkeypatch):
    monkeypatch.setenv("SOT_ENABLE_STRICT_GUARD_CHECK", "1")
