"""Reversible changes to Paddle's modules and classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

_Callable = Callable[..., Any]
_Function = TypeVar("_Function", bound=_Callable)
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
        """Route these methods through a function that gets Paddle's own as its first argument.

        Prefer `before` and `after`, whose functions are not on the stack while Paddle's runs:
        Paddle copies the stack, and looks at each file in it, for every operation that it makes.
        """
        return self._hook(_around, owner, names)

    def before(self, owner: object, *names: str) -> Callable[[_Function], _Function]:
        """Call a function first. If it returns a tuple, that replaces the positional arguments."""
        return self._hook(_before, owner, names)

    def after(self, owner: object, *names: str) -> Callable[[_Function], _Function]:
        """Call a function last, with the result and then the arguments."""
        return self._hook(_after, owner, names)

    def _hook(
        self,
        combine: Callable[[_Callable, _Callable], _Callable],
        owner: object,
        names: tuple[str, ...],
    ) -> Callable[[_Function], _Function]:
        def declare(hook: _Function) -> _Function:
            self.extend(Patch(owner, name, partial(combine, hook)) for name in names)
            return hook

        return declare


def _around(hook: _Callable, original: _Callable) -> _Callable:
    return lambda *args, **kwargs: hook(original, *args, **kwargs)


def _before(hook: _Callable, original: _Callable) -> _Callable:
    return lambda *args, **kwargs: original(*(hook(*args, **kwargs) or args), **kwargs)


def _after(hook: _Callable, original: _Callable) -> _Callable:
    def method(*args: object, **kwargs: object) -> object:
        result = original(*args, **kwargs)
        hook(result, *args, **kwargs)
        return result

    return method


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
