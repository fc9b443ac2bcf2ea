"""Each lookup workload, described once for all engines."""

import random
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from . import subjects
from .neutral import Chain, Match, Operation, Path, Scenario, describe, spoil
from .subjects import Values

ROTATION_LIMIT = 512
RANDOM_CALLS = 2048

Traffic = Literal[
    "same", "fresh", "settled", "rotation", "random", "early miss", "late miss", "any miss"
]


@dataclass(frozen=True)
class Workload:
    name: str
    values: Callable[[int], Values]
    """New locals that match the given entry."""
    at_least: float = 2
    entries: int = 1
    traffic: Traffic = "same"
    """Except in rotation and at random, the locals are those of the middle entry."""
    kept: tuple[str, ...] = ()
    """Locals that stay the same objects in fresh traffic."""
    globals: Callable[[], Values] = dict
    describe: Callable[[Values], Chain] = describe
    peers_start_at_hit: bool = False
    """Peers get the matching entry first, as after moving their last hit to the front."""
    needs: tuple[str, ...] = ()

    def scenario(self, for_peer: bool = False) -> Scenario:
        """Every engine takes its own, as one engine's reads can change how objects are stored."""
        order = list(range(self.entries))
        middle = self.entries // 2
        if for_peer and self.peers_start_at_hit:
            order.insert(0, order.pop(middle))
        namespace = self.globals()
        examples = [self.values(entry) for entry in order]
        chains = [describe(namespace, "global") + self.describe(example) for example in examples]
        hit = order.index(middle)
        matches = [test for test in chains[hit] if isinstance(test, Match)]
        near_miss = spoil(self.values(middle), matches[-1])

        timed: list[tuple[Values, int | None]]
        untimed: list[tuple[Values, int | None]] = [(near_miss, None)]
        if self.traffic == "same":
            timed = [(examples[hit], hit)]
        elif self.traffic == "settled":
            timed = [(examples[hit], hit)]
            untimed += [(self.values(middle), hit) for _ in range(32)]
        elif self.traffic == "fresh":
            kept = {name: examples[hit][name] for name in self.kept}
            pool_size = 256 if len(matches) < 200 else 32
            timed = [(self.values(middle) | kept, hit) for _ in range(pool_size)]
        elif self.traffic == "rotation":
            visited = random.Random(0).sample(order, min(self.entries, ROTATION_LIMIT))
            timed = [(examples[entry], entry) for entry in visited]
        elif self.traffic == "random":
            visited = random.Random(0).choices(order, k=RANDOM_CALLS)
            timed = [(examples[entry], entry) for entry in visited]
        elif self.traffic == "early miss":
            timed = [(spoil(self.values(middle), matches[0]), None)]
        elif self.traffic == "any miss":
            failing = random.Random(0).choices(matches, k=256)
            timed = [(spoil(self.values(middle), test), None) for test in failing]
        else:
            timed = [(near_miss, None)]
        return Scenario(examples, chains, namespace, timed, untimed)


def symbolic_shapes(values: Values) -> Chain:
    """What a compiler keeps of attention with dynamic batch and sequence lengths."""
    arrays = [Path("local", name, values[name]) for name in ("query", "key", "mask")]
    shapes = [array.attribute("shape") for array in arrays]
    query, key, mask = ([shape.item(dim) for dim in range(len(shape.example))] for shape in shapes)
    heads = Path("local", "heads", values["heads"])
    return [
        *(Match("type", array) for array in arrays),
        Operation(query[0], ">=", 2),
        Operation(query[0], "==", key[0]),
        Operation(query[2], "==", key[2]),
        Operation(Operation(key[1], "%", 8), "==", 0),
        Operation(Operation(query[0], "*", query[1]), "==", mask[0]),
        Operation(Operation(query[1], "+", key[1]), "<=", 4096),
        Operation(mask[1], "==", key[1]),
        Match("value", heads),
    ]


def size_bucket(values: Values) -> Chain:
    """A bound on the size, which no hash can choose among."""
    *others, _ = describe(values)
    return [*others, Operation(Path("local", "size", values["size"]), "<=", values["size"])]


def tree_of(guards: int, at_least: float = 2) -> Workload:
    return Workload(
        f"object tree, {guards:,} guards", lambda _: subjects.object_tree(guards), at_least
    )


def _entries(count: int, at_least: float = 2) -> Workload:
    return Workload(f"{count} entries", lambda entry: subjects.call(last=entry), at_least, count)


def _rotation(count: int, place: str, differing: str) -> Workload:
    return Workload(
        f"{count} entries in rotation, differing in {differing}",
        lambda entry: subjects.call(**{place: entry}),
        entries=count,
        traffic="rotation",
    )


FIVE_GUARDS = Workload("5 guards", subjects.five_scalars, 5)
FIRST_FAILS = replace(
    FIVE_GUARDS, name="5 guards, the first fails", traffic="early miss", at_least=2
)
TREE_700 = tree_of(700, 10)
TREE_5000 = tree_of(5000, 10)
ENTRIES_8 = _entries(8)
ENTRIES_64 = _entries(64, 10)
ENTRIES_512 = _entries(512, 10)
ROTATION_64 = _rotation(64, "rows", "a shape")
NO_ENTRY_HITS = replace(ENTRIES_64, name="64 entries, none hits", traffic="late miss", at_least=2)

SAME = [
    FIVE_GUARDS,
    Workload("nested option dicts", lambda _: subjects.options(), 5),
    Workload("16 NumPy arrays", lambda _: subjects.arrays(16), 10),
    TREE_700,
    TREE_5000,
    Workload("paddle.nn.Layer", lambda _: subjects.paddle_encoder(), needs=("paddle",)),
    Workload("torch.nn.Module", lambda _: subjects.torch_encoder(), needs=("torch",)),
    ENTRIES_8,
    ENTRIES_64,
    ENTRIES_512,
]

FRESH = [replace(same, traffic="fresh", at_least=min(same.at_least, 3)) for same in SAME]

LAYOUTS = [
    Workload(
        "the same 700-guard model with 4 fresh arrays",
        lambda _: subjects.arrays(4) | subjects.object_tree(700),
        traffic="fresh",
        kept=("model",),
    ),
    replace(TREE_700, name="700 guards, settled after fresh copies", traffic="settled", at_least=2),
    Workload("700 guards on __slots__", lambda _: subjects.object_tree(700, subjects.SlottedBlock)),
    Workload(
        "700 guards on materialised __dict__",
        lambda _: subjects.object_tree(700, subjects.block_with_dict),
    ),
    Workload("nested OrderedDict", lambda _: subjects.options(OrderedDict)),
    Workload(
        "nested dicts with int and tuple keys",
        lambda _: subjects.options(keys=(0, 1000, (0, 1), (1, "a"), 2, 3, (2, 2))),
    ),
    Workload(
        "globals",
        lambda _: {"size": 64},
        globals=lambda: {"MODE": "train", "CONFIG": subjects.Config(1e-5, True), "AXES": [0, 1]},
    ),
    Workload(
        "symbolic-shape arithmetic", lambda _: subjects.attention_inputs(), describe=symbolic_shapes
    ),
]

MISSES = [
    FIRST_FAILS,
    replace(FIVE_GUARDS, name="5 guards, the last fails", traffic="late miss", at_least=2),
    replace(TREE_700, name="700 guards, the first fails", traffic="early miss", at_least=2),
    replace(TREE_700, name="700 guards, the last fails", traffic="late miss", at_least=2),
    replace(FIVE_GUARDS, name="5 guards, any one fails", traffic="any miss", at_least=2),
    replace(TREE_700, name="700 guards, any one fails", traffic="any miss", at_least=2),
    NO_ENTRY_HITS,
]

ENTRIES = [
    _rotation(8, "last", "the last guard"),
    _rotation(64, "first", "the first guard"),
    _rotation(64, "last", "the last guard"),
    ROTATION_64,
    _rotation(512, "last", "the last guard"),
    Workload(
        "8 entries differing in a bound", subjects.five_scalars, entries=8, describe=size_bucket
    ),
    replace(ENTRIES_8, name="8 entries at random", traffic="random"),
    replace(ENTRIES_512, name="512 entries at random", traffic="random", at_least=2),
    replace(_entries(512), name="512 entries, peers try the hit first", peers_start_at_hit=True),
]

GROUPS = {
    "Same objects": SAME,
    "Fresh equal objects": FRESH,
    "Other values": LAYOUTS,
    "Misses": MISSES,
    "Many entries": ENTRIES,
}
