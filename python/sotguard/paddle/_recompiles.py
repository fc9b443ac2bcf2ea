"""The answer to "why did it recompile?". It holds text only, so it keeps no argument alive."""

from dataclasses import dataclass
from textwrap import indent
from types import CodeType


@dataclass(frozen=True)
class Recompile:
    """One miss on a frame that SOT had translated before."""

    code: CodeType
    """The frame's code: the function itself, one it calls, or a part after a graph break."""
    reasons: tuple[str, ...]
    """For each earlier translation, the first guard that failed."""
    limit: str | None = None
    """The limit of Paddle's that made the frame run eagerly instead, if any."""

    def __str__(self) -> str:
        code = self.code
        outcome = "was translated again" if self.limit is None else f"ran eagerly ({self.limit})"
        heading = f"{code.co_name} ({code.co_filename}:{code.co_firstlineno}) {outcome}:"
        return "\n".join([heading, *(indent(reason, "  ") for reason in self.reasons)])


class Recompiles(tuple[Recompile, ...]):
    """A tuple of `Recompile` that prints as a report."""

    __slots__ = ()

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "no recompiles"
