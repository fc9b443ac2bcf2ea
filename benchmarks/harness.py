"""How anything is timed, and what one row of the table is.

A suite is a module with a `cases()` function, listed in `suites.py`. Most cases build one
`Contender` per engine with `looped` and hand them to `race`.
"""

import gc
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from time import perf_counter
from typing import Any, Literal

Figures = dict[str, float]
"""Cost of one operation by name. The first is the subject, and the rest are held against it."""

Visit = Callable[[Any, Callable[[Any], Any]], Any]
"""`visit(input, action)` returns `action(frame)`, for frames that live only inside a hook."""

UNROLL = 8
WARM_UP_PASSES = 32
SLOW_SECONDS = 0.05


class WrongAnswerError(Exception):
    """An engine's answer was not the expected one, so its time means nothing."""


@dataclass(frozen=True)
class Effort:
    rounds: int
    batch_seconds: float
    slow_rounds: int
    """Rounds for a contender that takes `SLOW_SECONDS` or more for one pass."""


FULL = Effort(rounds=20, batch_seconds=0.008, slow_rounds=2)
QUICK = Effort(rounds=7, batch_seconds=0.002, slow_rounds=1)


@dataclass(frozen=True)
class Contender:
    name: str
    """Contenders of one name are set-ups of one engine, and the fastest counts."""
    seconds: Callable[[int], float]
    """Runs that many passes and returns the time that they took."""
    check: Callable[[], None]
    """Raises `WrongAnswerError` on a wrong answer. Runs before and after the timing."""
    operations: int = 1
    """Operations in one pass."""


@dataclass(frozen=True)
class Case:
    """One row. Nothing is built or imported until `measure` is called."""

    group: str
    name: str
    measure: Callable[[Effort], Figures]
    at_least: float | None = None
    """Target for the speed-up: the best other figure over the subject's."""
    at_most: float | None = None
    """Target for the cost: the subject's figure over the best other."""
    needs: tuple[str, ...] = ()
    """Packages without which the case is skipped."""
    unit: Literal["seconds", "bytes"] = "seconds"

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"


@dataclass(frozen=True)
class Result:
    case: Case
    figures: Figures

    @property
    def ratio(self) -> float:
        subject, *others = self.figures.values()
        return min(others) / subject if self.case.at_most is None else subject / min(others)

    @property
    def met(self) -> bool:
        if self.case.at_most is not None:
            return self.ratio <= self.case.at_most
        return self.ratio >= (self.case.at_least or 0)


def installed(package: str) -> bool:
    return find_spec(package) is not None


def expect(name: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise WrongAnswerError(f"{name} answered {actual!r}, not {expected!r}")


def looped(
    name: str,
    expression: str,
    names: Mapping[str, object],
    timed: Sequence[tuple[Any, object]],
    untimed: Sequence[tuple[Any, object]] = (),
    visit: Visit | None = None,
) -> Contender:
    """Times `expression` with `{0}` standing for each input in turn and `names` as locals.

    `timed` and `untimed` hold (input, expected answer). The untimed ones are only checked: near
    misses, which show that the engine really looks.
    """
    loop, evaluate = _compile(expression, names)
    inputs = [value for value, _ in timed]

    def seconds(passes: int) -> float:
        if visit is None:
            return loop(inputs * passes)
        return sum(visit(value, lambda frame: loop([frame] * passes)) for value in inputs)

    def check() -> None:
        for value, expected in (*untimed, *timed):
            expect(name, evaluate(value) if visit is None else visit(value, evaluate), expected)

    return Contender(name, seconds, check, len(inputs))


def one_by_one(name: str, action: Callable[[], Any], check: Callable[[Any], None]) -> Contender:
    """Times a slow `action`, leaving out the freeing of its result, which `check` is given."""

    def once() -> float:
        start = perf_counter()
        result = action()
        elapsed = perf_counter() - start
        check(result)
        return elapsed

    return Contender(name, lambda passes: sum(once() for _ in range(passes)), lambda: None)


def race(contenders: Sequence[Contender], effort: Effort) -> Figures:
    """Each contender's best seconds per operation, over rounds in which they take turns."""
    best = dict.fromkeys((contender.name for contender in contenders), math.inf)
    for contender in contenders:
        contender.check()
    with collector_paused():
        plans = [_plan(contender, effort) for contender in contenders]
        for round_number in range(effort.rounds):
            for contender, (passes, rounds) in zip(contenders, plans, strict=True):
                if round_number < rounds:
                    cost = contender.seconds(passes) / (passes * contender.operations)
                    best[contender.name] = min(best[contender.name], cost)
    for contender in contenders:
        contender.check()
    return best


def _plan(contender: Contender, effort: Effort) -> tuple[int, int]:
    """Warms the contender up, and returns the passes in a batch and the number of rounds."""
    warm_up: list[float] = []
    while len(warm_up) < WARM_UP_PASSES and sum(warm_up) < SLOW_SECONDS:
        warm_up.append(contender.seconds(1))
    if min(warm_up) >= SLOW_SECONDS:
        return 1, effort.slow_rounds
    # One pass of a fast contender is mostly the clock's own time, so estimate again on many.
    passes = math.ceil(effort.batch_seconds / 4 / min(warm_up)) or 1
    per_pass = min(*warm_up, contender.seconds(passes) / passes)
    return math.ceil(effort.batch_seconds / per_pass) or 1, effort.rounds


@contextmanager
def collector_paused() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _compile(
    expression: str, names: Mapping[str, object]
) -> tuple[Callable[[list[Any]], float], Callable[[Any], object]]:
    # Each contender gets its own code, so that CPython specialises the call for it alone. The
    # loop is unrolled to make its cost small, because subtracting it would flatter fast engines.
    slots = [f"_input{index}" for index in range(UNROLL)]
    defaults = "".join(f", {name}={name}" for name in names)
    source = f"""
def _loop(_inputs{defaults}):
    _groups = list(zip(*[iter(_inputs)] * {UNROLL}))
    _rest = _inputs[len(_groups) * {UNROLL}:]
    _start = _clock()
    for {", ".join(slots)} in _groups:
        {"; ".join(expression.format(slot) for slot in slots)}
    for _input in _rest:
        {expression.format("_input")}
    return _clock() - _start

def _evaluate(_input):
    return {expression.format("_input")}
"""
    scope: dict[str, Any] = {**names, "_clock": perf_counter}
    exec(source, scope)
    return scope["_loop"], scope["_evaluate"]
