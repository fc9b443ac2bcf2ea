"""Notices a function that recompiles steadily, and works out the `dynamic=` that would stop it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._core import GuardNodeBase
from ._explain import Mismatch, explain

RECOMPILES_BEFORE_WARNING = 8

Freed = tuple[int, ...] | Literal[True]


class ChurnDetector:
    """Compares each build's inputs with the entry before it, until one path has changed often."""

    def __init__(self, dynamic: Mapping[str, Freed]) -> None:
        self._freed = dict(dynamic)
        self._previous: Sequence[GuardNodeBase] = ()
        self._changes: Counter[str] = Counter()
        self._has_reported = False

    def note_build(self, chain: Sequence[GuardNodeBase], arguments: dict[str, Any]) -> str | None:
        """Once, the end of a sentence that says what keeps changing and what to do about it."""
        if self._has_reported:
            return None
        previous, self._previous = self._previous, chain
        for cause in explain([(0, previous)] if previous else [], arguments):
            self._changes[cause.path] += 1
            if self._changes[cause.path] == RECOMPILES_BEFORE_WARNING:
                self._has_reported, self._previous = True, ()
                advice = self._advice(cause, previous, arguments)
                times = RECOMPILES_BEFORE_WARNING
                return f"{times} times because {cause.path} keeps changing; {advice}"
        return None

    def _advice(
        self, cause: Mismatch, previous: Sequence[GuardNodeBase], arguments: dict[str, Any]
    ) -> str:
        if cause.dynamic is None:
            return "no dynamic= can free it, so keep it constant or out of what the builder sees"
        # Other arguments may change in step, as a batch of labels does with its inputs.
        for mismatch in explain([(0, [node]) for node in previous], arguments):
            if mismatch.root is None or mismatch.dynamic is None:
                continue
            freed = self._freed.get(mismatch.root, ())
            if freed is True or mismatch.dynamic is True:
                self._freed[mismatch.root] = True
            else:
                self._freed[mismatch.root] = tuple(sorted({*freed, *mismatch.dynamic}))
        option = {name: dims is True or list(dims) for name, dims in self._freed.items()}
        return f"if the built code does not depend on it, pass dynamic={option}"
