"""Run the guards of Paddle's SOT on sotguard.

    import sotguard.paddle
    sotguard.paddle.install()

Importing this package does not import Paddle; `install` does.
"""

from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING

from ._recompiles import Recompile, Recompiles

if TYPE_CHECKING:
    from ._adapter import Adapter

__all__ = ["TESTED_VERSIONS", "Recompile", "Recompiles", "explain", "install", "uninstall"]

TESTED_VERSIONS = ("3.3.1",)

_lock = Lock()
_adapter: "Adapter | None" = None


def install() -> None:
    """Make `paddle.jit.to_static(..., full_graph=False)` use sotguard, in every thread.

    Functions that have already run are translated again. Does nothing if already installed.
    Raises `ImportError` without Paddle and `RuntimeError` on an untested version of it.
    """
    global _adapter
    with _lock:
        if _adapter is None:
            _require_tested_paddle()
            from ._adapter import Adapter

            _adapter = Adapter()


def uninstall() -> None:
    """Undo `install` and drop what was translated under it. Does nothing if not installed."""
    global _adapter
    with _lock:
        if _adapter is not None:
            _adapter.remove()
            _adapter = None


def explain(target: object = None) -> Recompiles:
    """Why a function, method or layer was translated again, oldest first. Print the result.

    It covers the frames that `target` called, too. With no target, it covers every function.
    """
    adapter = _adapter
    if adapter is None:
        raise RuntimeError("nothing is recorded until sotguard.paddle.install() is called")
    return adapter.explain(target)


def _require_tested_paddle() -> None:
    supported = " or ".join(TESTED_VERSIONS)
    try:
        version = import_module("paddle").__version__
    except ImportError as error:
        raise ImportError(
            f"sotguard.paddle needs paddlepaddle {supported}, which cannot be imported: {error}"
        ) from error
    if version not in TESTED_VERSIONS:
        raise RuntimeError(
            f"sotguard.paddle patches SOT's internals and is tested on Paddle {supported} only; "
            f"this is Paddle {version}. Nothing was patched."
        )
