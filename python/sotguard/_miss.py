"""What `@specialize` and `FrameCache` both do on a miss: say why, and store the new entry."""

import logging
import warnings
from collections.abc import Sequence

from ._core import GuardedCache, GuardNodeBase, GuardTree

logger = logging.getLogger("sotguard")
# Importing Paddle sets the root logger to INFO, which would explain and print every recompile.
logger.setLevel(logger.level or logging.WARNING)

# _warn_once <- a reporting method <- the miss handler <- the user's call, through native code.
_CALLER_STACKLEVEL = 4


class RecompileWarning(UserWarning):
    """A cache keeps missing, so its function is compiled again and again."""


def holds(chain: Sequence[GuardNodeBase], frame: object) -> bool:
    """Whether every node of `chain` hits `frame`."""
    return GuardTree([chain]).lookup(frame) is not None


class MissReporter:
    """Logs the misses of one `FrameCache` or specialised function, and warns once per fault."""

    def __init__(self) -> None:
        self._warned: dict[tuple[str, str], object] = {}

    def log(self, name: str, cache: GuardedCache, frame: object) -> None:
        """Log a first compile at DEBUG, and a recompile with its reasons at INFO."""
        if len(cache) == 0:
            logger.debug("compiling %s", name)
        elif logger.isEnabledFor(logging.INFO):
            logger.info("recompiling %s\n%s", name, str(cache.explain(frame)))

    def store(
        self,
        name: str,
        cache: GuardedCache,
        frame: object,
        chain: Sequence[GuardNodeBase],
        payload: object,
    ) -> bool:
        """Add an entry, unless it misses the frame that it was built for. Say whether it was.

        Such a chain does not describe what the payload was compiled from, so any hit on it could
        be wrong.
        """
        tree = GuardTree([chain])
        if tree.lookup(frame) is not None:
            cache.add(chain, payload)
            return True
        reason = str(tree.explain(frame)).removeprefix("entry 0: ")
        message = (
            f"the new entry for {name} misses the inputs it was built for and was not stored: "
            f"{reason}"
        )
        logger.info("%s", message)
        self._warn_once(name, "misses its own inputs", message)
        return False

    def warn_of_churn(self, name: str, details: str) -> None:
        self._warn_once(name, "recompiles steadily", f"{name} has recompiled {details}")

    def _warn_once(self, name: str, fault: str, message: str) -> None:
        """Issue a `RecompileWarning` at the user's call, the first time `name` has this fault."""
        claim = object()
        if self._warned.setdefault((name, fault), claim) is claim:  # atomic between threads
            warnings.warn(message, RecompileWarning, stacklevel=_CALLER_STACKLEVEL)
