"""Reversible changes to Paddle's modules and classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_INHERITED = object()


@dataclass(frozen=True)
class Patch:
    owner: object
    name: str
    # Takes what Paddle has under that name, and gives what to put there.
    replacement_for: Callable[[Any], object]


class Patches(list[Patch]):
    """The patches that one module declares."""

    def replace(self, owner: object, name: str, value: object) -> None:
        self.append(Patch(owner, name, lambda _: value))

    def around(self, owner: object, *names: str) -> Callable[[_Function], _Function]:
        """Route these methods through a function that gets Paddle's own as its first argument."""

        def declare(wrapper: _Function) -> _Function:
            def replacement_for(original: Callable[..., object]) -> object:
                return lambda *args, **kwargs: wrapper(original, *args, **kwargs)

            self.extend(Patch(owner, name, replacement_for) for name in names)
            return wrapper

        return declare


class AppliedPatches:
    """Patches in force. Every replacement is made before the first is set."""

    def __init__(self, patches: Iterable[Patch]) -> None:
        changes: dict[tuple[object, str], object] = {}
        for patch in patches:
            place = (patch.owner, patch.name)
            # A second patch in one place wraps the first.
            changes[place] = patch.replacement_for(changes.get(place, getattr(*place)))
        self._originals = [
            (owner, name, vars(owner).get(name, _INHERITED)) for owner, name in changes
        ]
        for (owner, name), replacement in changes.items():
            setattr(owner, name, replacement)

    def revert(self) -> None:
        for owner, name, original in self._originals:
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
