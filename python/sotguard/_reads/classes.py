"""Lists the members of a class that code may use, and guards against one that is added later."""

from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from .._derive import is_mutable_class
from .kinds import is_called_unseen
from .places import Place
from .requirements import Requirements
from .roots import Roots
from .scopes import Start


class Member(NamedTuple):
    owner: Place
    name: str
    # Python or a base class may call it, though no followed code mentions its name.
    is_called_unseen: bool


class Classes:
    def __init__(
        self, start: Start, roots: Roots, requirements: Requirements, ignored: Container[Hashable]
    ) -> None:
        self._start = start
        self._roots = roots
        self._requirements = requirements
        self._ignored = ignored

    def members(self, cls: type, *, of_large_package: bool) -> Iterator[Member]:
        """The members that `cls` has from the package. Requires that it gains no others."""
        own = [base for base in cls.__mro__ if base in self._start.package]
        if not own:
            return
        foreign = [base for base in cls.__mro__ if base not in self._start.package]
        in_front = cls.__mro__[: cls.__mro__.index(own[-1]) + 1]
        names_are_fixed = all([self._fix_names(base) for base in in_front])
        # Reading each inherited member through `cls` too would multiply a large package's guards.
        bases_suffice = of_large_package and names_are_fixed
        for base in own:
            for name, member in list(vars(base).items()):
                for owner in (base,) if bases_suffice else (base, cls):
                    unseen = is_called_unseen(name, member, foreign)
                    yield Member(self._roots.of_class(owner), name, unseen)

    def _fix_names(self, cls: type) -> bool:
        """False for a class that builds add names to."""
        if not is_mutable_class(cls) or id(cls) in self._start.guarded_classes:
            return True
        place = self._roots.of_class(cls)
        self._requirements.structure(place.namespace())
        self._requirements.identity(place.attribute("__bases__"))
        return place.namespace().key not in self._ignored
