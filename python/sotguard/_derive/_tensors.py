"""The rule for tensors of any framework."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ._layout import Layout, defining_class
from ._objects import guard_instance
from ._walk import Site, Walk


def guard_tensor(walk: Walk, site: Site, layout: Layout) -> None:
    dims = _dynamic_dims(site)
    guard = _core.TensorMatchGuard(site.value, dims)
    if not walk.enter(site, mark=None if dims else guard.expected["shape"]):
        return
    if _has_own_fields(layout):
        guard_instance(walk, site, layout, layout.type_guard)
    walk.guard_leaf(site, guard)
    if site.mode.static:
        elements = _elements(site)
        elements.depth = site.depth
        walk.guard_leaf(elements, _core.NumPyArrayValueMatchGuard(elements.value))


def _dynamic_dims(site: Site) -> tuple[int, ...] | Literal[True]:
    dims = () if site.mode.static else site.mode.dynamic
    if dims is True or not dims or site.depth == 0:
        return dims
    # The tensors inside one argument may differ in rank.
    rank = len(site.value.shape)
    return tuple(dim for dim in dims if -rank <= dim < rank)


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _has_own_fields(layout: Layout) -> bool:
    """False for a framework's own tensors and parameters, whose fields are its bookkeeping."""
    if issubclass(layout.cls, np.ndarray):
        return layout.cls is not np.ndarray
    owner = defining_class(layout.cls, "__dlpack__") or layout.cls
    return layout.is_mutable and _package(layout.cls) != _package(owner)


def elements_of(tensor: Any) -> NDArray[Any]:
    if hasattr(tensor, "detach"):
        # The copy applies any pending negation or conjugation, which DLPack cannot express.
        tensor = tensor.detach().cpu().clone()
    return np.from_dlpack(tensor)


def listed_elements_of(tensor: Any) -> NDArray[Any]:
    """Slower than `elements_of`, but also right for dtypes that NumPy lacks, such as bfloat16."""
    return np.array(tensor.tolist())


def _elements(site: Site) -> Site:
    if issubclass(type(site.value), np.ndarray):
        return site
    for reader in elements_of, listed_elements_of:
        try:
            return site.apply(reader)
        except (BufferError, RuntimeError, TypeError, ValueError, AttributeError) as error:
            reason = str(error)
    raise ValueError(f"it is static, but its elements cannot be read: {reason}")
