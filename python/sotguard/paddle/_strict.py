"""`SOT_ENABLE_STRICT_GUARD_CHECK`: every lookup is held against Paddle's string guards."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from typing import Any

from .._core import GuardedCache, GuardNodeBase, ValueMatchGuard
from .._make_guard import GuardMismatchError


@dataclass(frozen=True)
class StringGuard:
    """Paddle's guard for one entry, and the nodes by which the entry means to be stricter."""

    function: Callable[[Any], object]
    stricter_nodes: tuple[GuardNodeBase, ...]

    def hits(self, frame: object) -> bool:
        try:
            return bool(self.function(frame))
        except Exception:
            return False

    def excuses(self, node: GuardNodeBase) -> bool:
        if any(node is stricter for stricter in self.stricter_nodes):
            return True
        # Python's == cannot tell 0.0 from -0.0.
        expected: object = node.guard.expected if isinstance(node.guard, ValueMatchGuard) else None
        return isinstance(expected, Number) and not isinstance(expected, int) and not expected


def check_lookup(cache: GuardedCache, frame: Any) -> None:
    """Raise `GuardMismatchError` unless the string guards would pick the same entry."""
    served = cache.peek(frame)
    for index, chain, translation in cache.entries():
        guard: StringGuard | None = translation.string_guard
        where = f"entry {index} of {frame.f_code.co_name}"
        if translation is served:
            if guard is not None and not guard.hits(frame):
                source = getattr(guard.function, "inlined_expr", guard.function)
                raise GuardMismatchError(
                    f"sotguard hits {where}, but Paddle's string guard misses: {source}"
                )
            return
        if guard is not None and guard.hits(frame):
            failed = [node for node in chain if not node.check(frame)]
            if not any(map(guard.excuses, failed)):
                culprit = failed[0].stringify() if failed else "none of its guards fails alone"
                raise GuardMismatchError(
                    f"Paddle's string guard hits {where}, but sotguard misses: {culprit}"
                )
