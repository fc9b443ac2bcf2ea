"""Puts off work on a member or a field until some followed code uses its name."""

from collections import defaultdict
from collections.abc import Callable, Iterable

Task = Callable[[], object]


class Mentions:
    def __init__(self, schedule: Callable[[Task], object]) -> None:
        self._schedule = schedule
        self._mentioned: set[str] = set()
        self._waiting: dict[str, list[Task]] = defaultdict(list)

    def note(self, names: Iterable[str]) -> None:
        for name in names:
            self._mentioned.add(name)
            for task in self._waiting.pop(name, ()):
                self._schedule(task)

    def upon(self, name: str, task: Task) -> None:
        if name in self._mentioned:
            self._schedule(task)
        else:
            self._waiting[name].append(task)

    def clear(self) -> None:
        self._waiting.clear()
