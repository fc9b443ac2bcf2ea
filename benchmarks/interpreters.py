"""sotguard against itself on several interpreters, whose processes take turns on each workload."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from platform import python_version

from . import workloads
from .engines import ours
from .harness import Case, Contender, Effort, Figures, collector_paused, race

AT_MOST = 1.5

NUMPY_ONLY = {
    f"{group}: {workload.name}": (group, workload)
    for group, members in workloads.GROUPS.items()
    for workload in members
    if not workload.needs and not workload.peers_start_at_hit
}


class Worker:
    """Another interpreter that runs this module, and answers one line for each line."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        self.version = self._ask("version")

    def contender(self, name: str, title: str) -> Contender:
        def check() -> None:
            self._ask("check")

        operations = int(self._ask(f"load {title}"))
        return Contender(name, lambda passes: float(self._ask(f"run {passes}")), check, operations)

    def _ask(self, request: str) -> str:
        assert self._process.stdout is not None
        print(request, file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise RuntimeError(f"{self._process.args!r} ended while it was asked to {request!r}")
        return reply.strip()


@contextmanager
def cases(executables: Sequence[str]) -> Iterator[list[Case]]:
    """A row per workload: the slowest of the other interpreters against the first."""
    with ExitStack() as stack:
        workers = []
        for executable in executables:
            process = subprocess.Popen(
                [executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=Path(__file__).parent.parent,
            )
            workers.append(Worker(stack.enter_context(process)))
        yield [
            Case(group, workload.name, partial(_compare, workers, title), at_most=AT_MOST)
            for title, (group, workload) in NUMPY_ONLY.items()
        ]


def _compare(workers: list[Worker], title: str, effort: Effort) -> Figures:
    baseline, *others = workers
    contenders = [baseline.contender(f"baseline {baseline.version}", title)]
    contenders += [worker.contender(worker.version, title) for worker in others]
    reference, *figures = race(contenders, effort).items()
    return dict([*sorted(figures, key=lambda figure: -figure[1]), reference])


def _serve() -> None:
    for line in sys.stdin:
        request, _, argument = line.strip().partition(" ")
        reply: object = "ok"
        if request == "version":
            reply = python_version()
        elif request == "load":
            contender = ours.lookup(NUMPY_ONLY[argument][1].scenario())
            reply = contender.operations
        elif request == "run":
            with collector_paused():
                reply = contender.seconds(int(argument))
        else:
            contender.check()
        print(reply, flush=True)


if __name__ == "__main__":
    _serve()
