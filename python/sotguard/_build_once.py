"""Lets threads that miss on the same arguments share one build.

There is no lock per function: builds for different arguments run side by side, so a builder may
hand work to other threads that call the same function.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Arguments = dict[str, Any]


class _Build:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.thread = threading.get_ident()
        self.process = os.getpid()
        self.running = threading.Lock()


# The thread that each waiting thread waits for, across all specialised functions.
_waits_for: dict[int, int] = {}


def _leads_to(thread: int | None, goal: int) -> bool:
    seen = set()
    while thread is not None and thread != goal and thread not in seen:
        seen.add(thread)
        thread = _waits_for.get(thread)
    return thread == goal


def _wait_unless_deadlocked(build: _Build) -> None:
    me = threading.get_ident()
    try:
        # Announced before the search, so that the thread that closes a cycle always finds it.
        _waits_for[me] = build.thread
        if not _leads_to(build.thread, me):
            with build.running:
                pass
    finally:
        _waits_for.pop(me, None)


class BuildQueue:
    """The builds of one function that are under way, oldest first."""

    def __init__(self, same_entry: Callable[[Arguments, Arguments], bool]) -> None:
        self._same_entry = same_entry
        self._builds: list[_Build] = []

    @contextmanager
    def turn(self, arguments: Arguments) -> Iterator[None]:
        """Enter once the earlier builds for these arguments have ended, well or badly."""
        mine = _Build(arguments)
        with mine.running:
            try:
                self._builds.append(mine)
                builds = self._builds.copy()
                for build in builds[: builds.index(mine)]:
                    # A build inherited through fork() has no thread left to finish it.
                    elsewhere = build.thread != mine.thread and build.process == mine.process
                    if elsewhere and self._same_entry(arguments, build.arguments):
                        _wait_unless_deadlocked(build)
                yield
            finally:
                if mine in self._builds:
                    self._builds.remove(mine)
