"""The cache that takes the place of SOT's, with Paddle's limits on translating."""

from dataclasses import dataclass
from types import CodeType
from typing import Any

from .._frame_cache import FrameCache
from . import (
    _aliasing,
    _builtin_layers,
    _calls,
    _contents,
    _defaults,
    _dicts,
    _gradients,
    _guard_classes,
    _layers,
    _negative_zero,
    _presence,
    _sequences,
    _translation,
)
from ._host import executor_cache, nn, translate, utils
from ._patches import AppliedPatches, Patches
from ._recompiles import Recompile, Recompiles
from ._strict import check_lookup
from ._trace import Chain
from ._translation import Translation

_PaddleCache = executor_cache.OpcodeExecutorCache
_RUN_EAGERLY = Translation(None, False)
_NO_ENTRY = "no entry: an object that the last one guarded was freed, or it could not be stored"
_PATCHING_MODULES = (
    _guard_classes,
    _layers,
    _builtin_layers,
    _dicts,
    _sequences,
    _defaults,
    _aliasing,
    _calls,
    _presence,
    _contents,
    _negative_zero,
    _gradients,
    _translation,
)


@dataclass
class _History:
    """What became of one code object's translations."""

    code: CodeType
    # Counts towards Paddle's entry limit even after the objects that an entry guards have died.
    entries: int = 0
    limit_reported: bool = False


class Adapter:
    """Patches Paddle when it is made, until `remove` is called."""

    def __init__(self) -> None:
        self._cache = FrameCache(self._translate)
        # By id, because equal code objects have separate entries.
        self._histories: dict[int, _History] = {}
        # Each with the code of the `to_static` function that was running.
        self._recompiles: list[tuple[CodeType | None, Recompile]] = []
        declared = [patch for module in _PATCHING_MODULES for patch in module.patches]
        self._applied = AppliedPatches([*declared, *self._cache_patches()])
        _PaddleCache().clear()

    def remove(self) -> None:
        _PaddleCache().clear()
        self._applied.revert()

    def explain(self, target: object) -> Recompiles:
        if target is None:
            return Recompiles(recompile for _, recompile in self._recompiles)
        code = _code_of(target)
        return Recompiles(
            recompile
            for caller, recompile in self._recompiles
            if caller is code or recompile.code is code
        )

    def _cache_patches(self) -> Patches:
        patches = Patches()
        patches.replace(translate, "eval_frame_callback", self._cache)
        patches.replace(_PaddleCache, "__call__", staticmethod(self._checked_lookup))

        @patches.after(_PaddleCache, "clear", "load_state")
        def forget(*args: object, **kwargs: object) -> None:
            self._cache.clear()
            self._histories.clear()
            self._recompiles.clear()

        return patches

    def _checked_lookup(self, frame: Any, **options: object) -> object:
        if utils.ENV_SOT_ENABLE_STRICT_GUARD_CHECK.get():
            check_lookup(self._cache.cache_for(frame.f_code), frame)
        else:
            translate.eval_frame_callback = self._cache
        return self._cache(frame, **options)

    def _translate(self, frame: Any, **options: object) -> tuple[Translation, Chain | None]:
        code = frame.f_code
        seen_before = id(code) in self._histories
        history = self._histories.setdefault(id(code), _History(code))
        if seen_before:
            limit = _limit_reached(history)
            if limit is None or not history.limit_reported:
                history.limit_reported = limit is not None
                self._record(frame, limit)
            if limit is not None:
                return _RUN_EAGERLY, None

        translation, chain = _translation.translate(frame, **options)
        if chain is not None:
            history.entries += 1
        if translation.string_guard is not None:
            translate.eval_frame_callback = self._checked_lookup
        return translation, chain

    def _record(self, frame: Any, limit: str | None) -> None:
        reasons = tuple(map(str, self._cache.explain(frame))) or (_NO_ENTRY,)
        caller = utils.StepInfoManager().current_code
        self._recompiles.append((caller, Recompile(frame.f_code, reasons, limit)))


def _limit_reached(history: _History) -> str | None:
    cache = _PaddleCache()
    if history.entries >= cache.MAX_CACHE_SIZE:
        return f"limit of {cache.MAX_CACHE_SIZE} entries"
    if utils.ENV_SOT_ENABLE_COMPILE_TIME_LIMIT.get():
        if cache.compile_time_stats.get(history.code, 0) >= cache.MAX_COMPILE_TIME_PER_CODE:
            return f"limit of {cache.MAX_COMPILE_TIME_PER_CODE} s of compiling for one function"
        if sum(cache.compile_time_stats.values()) >= cache.MAX_COMPILE_TIME_TOTAL:
            return f"limit of {cache.MAX_COMPILE_TIME_TOTAL} s of compiling in all"
    return None


def _code_of(target: object) -> object:
    function: Any = target.forward if isinstance(target, nn.Layer) else target
    function = getattr(function, "dygraph_function", function)
    if not hasattr(function, "__code__"):
        raise TypeError(
            f"target must be a function, a method or a layer, not {type(target).__name__}"
        )
    return function.__code__
