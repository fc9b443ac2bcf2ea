"""Lookups against the three peers: every workload, then every kind of frame and interface."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from . import workloads
from .engines import ours, plain_python
from .harness import Case, Contender, Effort, Figures, installed, race
from .neutral import Scenario
from .workloads import Workload

Interface = Callable[[Scenario], Contender]


def cases() -> Iterator[Case]:
    for group, members in workloads.GROUPS.items():
        for workload in members:
            measure = partial(_against_peers, workload, ours.lookup)
            yield Case(group, workload.name, measure, workload.at_least, needs=workload.needs)
    yield Case("Many entries", "512 entries against our own 8", _many_against_few, at_most=1.5)

    small_and_large = [workloads.FIVE_GUARDS, workloads.TREE_700]
    cache_traffic = [*small_and_large, workloads.ROTATION_64]
    with_a_miss = [*small_and_large, workloads.FIRST_FAILS]
    interfaces: list[tuple[str, Interface, list[Workload]]] = [
        ("the hook's frame", ours.on_hook_frame, with_a_miss),
        ("a real frame", ours.on_real_frame, with_a_miss),
        ("an object with f_locals", ours.on_proxy_frame, with_a_miss),
        (
            "GuardedCache.get",
            ours.guarded_cache,
            [*cache_traffic, workloads.FIRST_FAILS, workloads.NO_ENTRY_HITS],
        ),
        ("make_guard", ours.string_guard, with_a_miss),
    ]
    group = "Frames and interfaces"
    for name, interface, members in interfaces:
        for workload in members:
            measure = partial(_against_peers, workload, interface)
            yield Case(group, f"{name}, {workload.name}", measure, at_least=2)
    yield Case(group, "make_guard against its string mode, 100 guards", _native_against_string, 3)
    for workload in cache_traffic:
        measure = partial(_hook_against_hook, workload)
        yield Case("Whole call under FrameCache", workload.name, measure, 2, needs=("torch",))


def peers(make_scenario: Callable[[], Scenario]) -> list[Contender]:
    """Every set-up of every peer that is installed."""
    contenders = [plain_python.lookup(make_scenario())]
    if installed("torch"):
        from .engines import dynamo

        contenders += dynamo.lookups(make_scenario)
    if installed("paddle"):
        from .engines import paddle_tree

        contenders.append(paddle_tree.lookup(make_scenario()))
    return contenders


def _against_peers(workload: Workload, interface: Interface, effort: Effort) -> Figures:
    others = peers(partial(workload.scenario, for_peer=True))
    return race([interface(workload.scenario()), *others], effort)


def _many_against_few(effort: Effort) -> Figures:
    sizes = [workloads.ENTRIES_512, workloads.ENTRIES_8]
    return race([replace(ours.lookup(size.scenario()), name=size.name) for size in sizes], effort)


def _native_against_string(effort: Effort) -> Figures:
    workload = workloads.tree_of(100)
    string = replace(ours.string_guard(workload.scenario(), "string"), name="string mode")
    return race([ours.string_guard(workload.scenario()), string], effort)


def _hook_against_hook(workload: Workload, effort: Effort) -> Figures:
    from .engines import dynamo

    return race(
        [ours.frame_cache(workload.scenario()), dynamo.from_hook(workload.scenario())], effort
    )
