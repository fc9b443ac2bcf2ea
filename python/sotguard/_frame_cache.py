"""`FrameCache`: a frame-hook callback that translates a frame only when no entry fits it."""

from collections.abc import Callable, Iterable
from typing import Any

from ._core import FrameDispatcher, GuardNodeBase
from ._explain import Explanation
from ._miss import MissReporter

Translator = Callable[..., tuple[Any, Iterable[GuardNodeBase] | None]]


class FrameCache(FrameDispatcher):
    """A callback for `set_eval_frame` with one `GuardedCache` of `max_entries` per code object.

    On a miss it calls `translate(frame, **kwargs)`, with the keyword arguments of its own call,
    for a pair `(custom_code, chain)`. It answers `custom_code` for this frame and for every later
    one that hits `chain`; a chain of `None` means "do not cache". A hit runs no Python.
    """

    def __init__(self, translate: Translator, max_entries: int = 256) -> None:
        if not callable(translate):
            raise TypeError(f"translate must be callable, not {type(translate).__name__}")
        super().__init__(self._on_miss, max_entries)
        self._translate = translate
        self._reporter = MissReporter()

    def __repr__(self) -> str:
        caches = self.caches()
        entries = sum(len(cache) for _, cache in caches)
        return f"<{type(self).__name__}: {entries} entries for {len(caches)} code objects>"

    def explain(self, frame: Any) -> Explanation:
        """For each entry of the frame's code object, the first guard that the frame fails."""
        return self.cache_for(frame.f_code).explain(frame)

    def _on_miss(self, frame: Any, /, **kwargs: object) -> Any:
        code = frame.f_code
        name = f"{code.co_qualname} ({code.co_filename}:{code.co_firstlineno})"
        cache = self.cache_for(code)
        self._reporter.log(name, cache, frame)
        translation = self._translate(frame, **kwargs)
        # A CustomCode is itself a pair, so returning it alone would otherwise unpack.
        if (
            not isinstance(translation, tuple)
            or len(translation) != 2
            or hasattr(translation, "code")
        ):
            kind = type(translation).__name__
            raise TypeError(f"translate must return a pair (custom_code, chain), not {kind}")
        custom_code, chain = translation
        if getattr(custom_code, "code", None) is code and hasattr(custom_code, "_replace"):
            # This means the same, and does not keep the code, and so its cache, alive for ever.
            custom_code = custom_code._replace(code=None)
        if chain is not None:
            self._reporter.store(name, cache, frame, tuple(chain), custom_code)
        return custom_code
