"""Guards on a dict's keys, added only where the translated code depends on them."""

from collections.abc import Iterator
from typing import Any

from .._core import (
    GuardNode,
    GuardNodeBase,
    HasKeyGuard,
    KeysMatchGuard,
    LengthMatchGuard,
)
from ._host import trackers, variables
from ._patches import Patches
from ._trace import Variable, current_trace, path_of, require

patches = Patches()


@patches.before(variables.DictVariable, "keys", "values", "items", "popitem", "_reconstruct")
def _read_in_order(variable: Variable, /, *args: Any) -> None:
    for source in (variable, *_copied_from(variable)):
        if source.tracker.is_traceable():
            require(_same_keys_in_order, source)


def _copied_from(variable: Variable) -> Iterator[Variable]:
    """The dicts that passed their order on to this one, as through `**options`."""
    copied = current_trace().copied_dicts
    if not copied:
        return
    for item in variable.proxy.get_all().values():
        tracker = getattr(item, "tracker", None)
        if isinstance(tracker, trackers.GetItemTracker) and tracker.container.id in copied:
            yield tracker.container


def _same_keys_in_order(variable: Variable) -> Iterator[GuardNodeBase]:
    path = path_of(variable)
    yield GuardNode(LengthMatchGuard(len(variable.value)), [path])
    yield GuardNode(KeysMatchGuard(variable.value), [path])


@patches.before(variables.DictVariable, "update")
def _update(variable: Variable, source: Variable) -> None:
    _note_copy(source)


@patches.before(variables.DictVariable, "copy")
def _note_copy(source: Variable) -> None:
    if isinstance(source, variables.DictVariable) and source.tracker.is_traceable():
        # Items are tracked through the first variable that stood for this dict.
        current_trace().copied_dicts.add(source.proxy.getter.__self__.id)
        require(_same_keys_in_any_order, source)


def _same_keys_in_any_order(variable: Variable) -> Iterator[GuardNodeBase]:
    path = path_of(variable)
    yield GuardNode(LengthMatchGuard(len(variable.value)), [path])
    for key in variable.value:
        yield GuardNode(HasKeyGuard(key), [path])
