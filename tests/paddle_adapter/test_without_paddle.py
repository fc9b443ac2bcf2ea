"""What `sotguard.paddle` does where Paddle is absent or not wanted."""

import subprocess
import sys

import pytest

import sotguard.paddle


def test_importing_does_not_import_paddle():
    program = "import sys, sotguard, sotguard.paddle; sys.exit('paddle' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_install_without_paddle_says_what_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(ImportError, match=r"needs paddlepaddle 3\.3\.1"):
        sotguard.paddle.install()
    with pytest.raises(RuntimeError, match=r"until sotguard\.paddle\.install"):
        sotguard.paddle.explain()
