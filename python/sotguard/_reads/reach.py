"""Bounds how much of a large package is followed.

The code nearest to the builder is followed whether it runs or not. Through calls that are never
made, that would take in most of a large package, so the rest is followed only once it has run.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any
from weakref import WeakSet

NEAREST_FUNCTIONS = 300


class CodeThatRan:
    """The code that has run in the watched builds of one builder."""

    def __init__(self) -> None:
        self._codes: WeakSet[CodeType] = WeakSet()
        self._may_be_any = False

    def __contains__(self, code: CodeType) -> bool:
        return self._may_be_any or code in self._codes

    @contextmanager
    def watch(self) -> Iterator[None]:
        previous, ran = sys.getprofile(), {}
        if previous is not None and not callable(previous):
            # A profiler written in C could not be put back.
            self._may_be_any = True
            yield
            return

        def note(frame: FrameType, event: Any, argument: object) -> None:
            if event == "call":
                code = frame.f_code
                ran[id(code)] = code
            if previous is not None:
                previous(frame, event, argument)

        sys.setprofile(note)
        try:
            yield
        finally:
            if sys.getprofile() is note:
                sys.setprofile(previous)
            else:  # the builder installed its own
                self._may_be_any = True
            # Within a debugger or a profiler Python reports no calls, not even the builder's.
            self._may_be_any |= not ran
            self._codes.update(ran.values())


class Reach:
    """The code that one trace has followed, and the code that it has passed over."""

    def __init__(self, ran: CodeThatRan) -> None:
        self._ran = ran
        self.followed: dict[int, CodeType] = {}
        self.passed_over: dict[int, CodeType] = {}

    def admits(self, code: CodeType) -> bool:
        if id(code) in self.passed_over:
            return False
        if id(code) in self.followed or len(self.followed) < NEAREST_FUNCTIONS or code in self._ran:
            self.followed[id(code)] = code
            return True
        self.passed_over[id(code)] = code
        return False

    def is_current(self) -> bool:
        return not any(code in self._ran for code in self.passed_over.values())
