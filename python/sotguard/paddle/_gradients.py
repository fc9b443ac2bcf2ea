"""Keeps accumulated gradients through a recompile, which the adapter's own guards can cause.

Paddle gives the parameters of each new program an empty gradient of the kind that it will produce.
"""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from ._host import partial_program
from ._patches import Patches

patches = Patches()

_LEFT_ALONE = SimpleNamespace(_set_grad_type=lambda kind: None)


@patches.around(partial_program.PartialProgramLayer, "_set_grad_type")
def _prepare_gradients(
    original: Callable[..., None], layer: object, parameters: Iterable[Any], program: object
) -> None:
    unset = [p if p._grad_ivar() is None else _LEFT_ALONE for p in parameters]
    original(layer, unset, program)
