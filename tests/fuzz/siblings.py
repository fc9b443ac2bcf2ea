"""Many entries that test the same two expressions, so that they share hash switches."""

import random
from collections import Counter, OrderedDict
from types import SimpleNamespace

import numpy as np

import sotguard as sg

from . import oracle
from .episodes import Cache, Tree
from .objects import Instance, clone
from .paths import Attribute, Local

STEPS_PER_EPISODE = 40
NAMES = ("a", "b")
# Enough repeats for a switch to bet on its last choice, and for a plan to pin its pointers again.
REPEATS, SETTLING_REPEATS = 5, 5000


def dynamic_tensor(value, rng):
    free = [axis for axis in range(value.ndim) if rng.random() < 0.4]

    def layout(array):
        sizes = [None if axis in free else size for axis, size in enumerate(array.shape)]
        return type(array), array.dtype, sizes

    expected = layout(value)
    return sg.TensorMatchGuard(value, free), lambda other: layout(other) == expected


KEYED_MAKERS = [
    *(oracle.same_value, oracle.exact_type, oracle.identity, oracle.length, oracle.keys),
    *(oracle.dtype, oracle.shape, oracle.shape, oracle.array_value, dynamic_tensor),
]


def random_array(rng):
    shape = [rng.randint(2, 3) for _ in range(rng.choice([1, 2, 2, 3]))]
    return np.full(shape, rng.randrange(2), rng.choice(["i4", "f4"]))


def random_plain_value(rng):
    items = rng.sample([0, 1, "a"], rng.randrange(3))
    containers = [items, tuple(items), dict.fromkeys(items), OrderedDict.fromkeys(items)]
    return rng.choice([*containers, Instance(), rng.choice([0, 1, True, 1.0, 300, "a", None])])


class Saboteur:
    """A node that always misses, and may first change what the nodes before it have passed."""

    def __init__(self):
        self.action = None
        self.node = sg.ExprGuardNode(sg.CallExprNode(self._run, []))

    def _run(self):
        if self.action:
            self.action()

    def holds(self, scope):
        return False


class Episode:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.counts = Counter()
        kinds = rng.choices([random_array, random_plain_value], k=2)
        self.values = [rng.choice(kinds)(rng) for _ in range(5)]
        self.makers = [oracle.exact_type, *rng.choices(KEYED_MAKERS, k=4)]
        self.holder = SimpleNamespace(a=self.values[0], b=self.values[1])
        self.scope = SimpleNamespace(locals={"x": self.holder})
        self.engine = rng.choice([Tree([]), Cache([], max_entries=6)])
        self.saboteur = Saboteur()

    def run(self):
        for _ in range(STEPS_PER_EPISODE):
            self._change_a_value()
            self.counts["mutated sibling lookups"] += 1
            if self._compare() is None or self.rng.random() < 0.15:
                self._add_a_chain()
                self._compare()
            settles = self.rng.random() < 0.005
            self._compare(SETTLING_REPEATS if settles else self.rng.randrange(REPEATS + 1))
            if self.rng.random() < 0.3:
                self._look_up_with_sabotage()

    def _change_a_value(self):
        value = self.rng.choice(self.values)
        setattr(self.holder, self.rng.choice(NAMES), self.rng.choice([value, clone(value)]))

    def _add_a_chain(self):
        rng = self.rng
        checks = [
            oracle.make_check(maker, [(Local("x"), Attribute(name))], self.scope, rng)
            for name in NAMES
            for maker in rng.sample(self.makers, 2)
        ]
        chain = [check for check in checks if check]
        if chain and rng.random() < 0.2:
            self.engine.add([*chain[: rng.randint(1, len(chain))], self.saboteur])
        if chain:
            self.engine.add(chain)

    def _compare(self, repeats=1):
        chains = self.engine.chains
        expected = next((i for i in chains if oracle.all_hold(chains[i], self.scope)), None)
        for _ in range(repeats):
            answer = self.engine.lookup(self.scope.locals)
            assert answer == expected, f"the engine gave {answer}, not {expected}"
        self.counts["hits on a later sibling"] += expected not in (None, min(chains, default=None))
        return expected

    def _look_up_with_sabotage(self):
        """A change may hide a chain that the search has passed, but a hit must hold after it."""
        self.saboteur.action = self._change_a_value
        answer = self.engine.lookup(self.scope.locals)
        self.saboteur.action = None
        if answer is not None:
            assert oracle.all_hold(self.engine.chains[answer], self.scope), f"{answer} is stale"


def run_episode(seed):
    episode = Episode(seed)
    episode.run()
    return episode.counts
