"""One episode: new classes, variables and chains, then many mutations with a lookup after each."""

import random
from collections import Counter

from frame_kinds import FRAME_KINDS, Proxy, on_frame

import sotguard as sg

from . import oracle
from .mutations import mutate
from .objects import Factory, clone
from .paths import Scope

MUTATIONS_PER_EPISODE = 60
# The engine stops replaying a run whose words keep changing, so each tree gets only a few changes.
MUTATIONS_PER_ENGINE = 4
WARM_UP = 4


class Tree:
    def __init__(self, chains):
        self.chains = dict(enumerate(chains))
        self.tree = sg.GuardTree(map(_nodes, chains))
        self.lookup = self.tree.lookup

    def add(self, chain):
        self.chains[len(self.chains)] = chain
        self.tree.add_guard_chain(_nodes(chain))

    def statistics(self):
        return self.tree._replay_stats()


class Cache:
    """Small enough to evict. Each payload is its entry's index."""

    def __init__(self, chains, max_entries=3):
        self.chains = {}
        self._added = 0
        self.cache = sg.GuardedCache(max_entries)
        self.lookup = self.cache.get
        for chain in chains:
            self.add(chain)

    def add(self, chain):
        self.chains[self.cache.add(_nodes(chain), self._added)] = chain
        self._added += 1
        self.chains = {index: self.chains[index] for index, _, _ in self.cache.entries()}

    def statistics(self):
        return {"evictions": self.cache.evictions}


def _nodes(chain):
    return [check.node for check in chain] or [sg.DummyGuardNode()]


class Trap:
    """A node that always hits, and runs `action` once from inside a lookup."""

    paths = ()

    def __init__(self, rng):
        self._action = None
        methods = {"p": property(self._spring), "__bool__": self._spring}
        self._actor = type("Actor", (), methods)()
        expr = sg.ExternVarExprNode("actor", self._actor)
        # No trace follows a computed index, so `box[+0]` runs no user code until the trap is set.
        self._box = [True]
        index = sg.UnaryExprNode(sg.ConstantExprNode(0), "+")
        self.node = rng.choice(
            [
                sg.GuardNode(sg.LambdaGuard(self._spring), [expr]),
                sg.ExprGuardNode(sg.CallExprNode(self._spring, [])),
                sg.ExprGuardNode(sg.AttributeExprNode(expr, "p")),
                sg.ExprGuardNode(expr),
                *[sg.ExprGuardNode(sg.ItemExprNode(sg.ConstantExprNode(self._box), index))] * 2,
            ]
        )

    def set(self, action):
        self._action, self._box[0] = action, self._actor

    def _spring(self, *args):
        action, self._action, self._box[0] = self._action, None, True
        if action:
            action()
        return True

    def holds(self, scope):
        return True


class Episode:
    def __init__(self, seed):
        self.counts = Counter()
        self.log = []
        self.rng = rng = random.Random(seed)
        self.factory = Factory(rng)
        self.scope = Scope(self.factory)
        self.kinds = rng.choice([*([kind] for kind in FRAME_KINDS), FRAME_KINDS])
        self.proxy = Proxy(self.scope.locals, self.scope.globals)
        self._choose_frame()
        self.fresh = rng.random() < 0.15
        self.engine_class = rng.choice([Tree, Tree, Cache])
        # Every chain starts with the head. A trap is the head's last check.
        self.trap = Trap(rng) if rng.random() < 0.2 else None
        self.head = [*self._random_chain(2), self.trap] if self.trap else []
        self.engine = self.engine_class([self.head + self._random_chain(6)])

    def run(self):
        for step in range(MUTATIONS_PER_EPISODE):
            if step % MUTATIONS_PER_ENGINE == 0 and self.rng.random() < 0.8:
                self._restart_engine()
            chain = self._warm_up()
            candidates = [path for check in chain for path in check.paths]
            if not candidates:
                self.engine = self.engine_class([self.head + self._random_chain(6)])
            elif self.trap and self.rng.random() < 0.5:
                self._mutate_during_lookup(candidates)
            else:
                self._mutate_between_lookups(chain, candidates)
        self._restart_engine()

    def _random_chain(self, most):
        return oracle.random_chain(self.scope, self.rng, self.rng.randint(1, most))

    def _choose_frame(self):
        self.kind = self.rng.choice(self.kinds)
        self.scope.has_globals = self.kind != "dict"

    def _restart_engine(self):
        self.counts.update(self.engine.statistics())
        self.engine = self.engine_class(list(self.engine.chains.values())[-6:])
        self._choose_frame()

    def _lookup(self):
        self.counts["lookups"] += 1
        if self.kind != "proxy":
            return on_frame(self.kind, self.engine.lookup, self.scope.locals, self.scope.globals)
        self.proxy.f_globals = self.scope.globals
        return self.engine.lookup(self.proxy)

    def _expected(self):
        for index, chain in self.engine.chains.items():
            if oracle.all_hold(chain, self.scope):
                return index
        return None

    def _compare(self):
        # The engine goes first, as the oracle's reads may refresh CPython's own caches.
        answer = self._lookup()
        self._require(answer, [self._expected()])
        return answer

    def _require(self, answer, allowed):
        if answer in allowed:
            return
        lines = [f"on a {self.kind} frame the engine gave {answer}, not {allowed}", *self.log[-4:]]
        for index, chain in self.engine.chains.items():
            lines += [f"{index} {c.holds(self.scope)}: {c.node.stringify()}" for c in chain]
        raise AssertionError("\n".join(lines))

    def _warm_up(self):
        """Makes sure that a chain hits, as a compiler would, and repeats the hit."""
        answer = self._compare()
        if answer is None:
            if self.trap and not oracle.all_hold(self.head, self.scope):
                self.head = oracle.recompiled(self.head, self.scope, self.rng)
                self.engine = self.engine_class([self.head + self._random_chain(6)])
            else:
                chains = list(self.engine.chains.values()) or [self.head]
                self._recompile(self.rng.choice(chains))
            answer = self._compare()
        for _ in range(WARM_UP - 1):
            if self.fresh:
                name = self.rng.choice(list(self.scope.locals))
                self.scope.locals[name] = clone(self.scope.locals[name])
                answer = self._compare()
            else:
                self._require(self._lookup(), [answer])
        return self.engine.chains.get(answer, [])

    def _recompile(self, chain):
        tail = oracle.recompiled(chain[len(self.head) :], self.scope, self.rng)
        self.engine.add(self.head + tail + (self._random_chain(3) if len(tail) < 2 else []))

    def _mutate_between_lookups(self, chain, candidates):
        mutation = mutate(self.factory, self.scope, candidates)
        if mutation is None:
            return
        self.log.append(mutation.description)
        self.counts["mutated lookups"] += 1
        if self._compare() is None:
            self.counts["mutations that missed"] += 1
            if self.rng.random() < 0.15:
                self._recompile(chain)
        if self.rng.random() < 0.9:
            self.log.append("undo")
            mutation.undo()

    def _mutate_during_lookup(self, candidates):
        """Checks after the trap must see the change. Those before it may or may not."""
        mutations, inner = [], []

        def action():
            # A call's variables are its own, so rebinding them in the scope would not reach it.
            mutations.append(mutate(self.factory, self.scope, candidates, keep_variables=True))
            # The hook does not see the calls that its own callback makes.
            if self.kind != "hook" and self.rng.random() < 0.3:
                inner.append((self._lookup(), [self._expected()]))
            if self.engine_class is Tree and self.rng.random() < 0.2:
                self.engine.add(self.rng.choice(list(self.engine.chains.values())))

        self.trap.set(action)
        answer = self._lookup()
        for inner_answer, expected in inner:
            self._require(inner_answer, expected)
        (mutation,) = mutations
        if mutation is None:
            return
        self.log.append(f"during the lookup, {mutation.description}")
        self.counts.update(["mutated lookups", "mutations during a lookup"])
        allowed = [
            index
            for index, chain in self.engine.chains.items()
            if oracle.all_hold(chain[len(self.head) :], self.scope)
        ][:1]
        if not allowed or not oracle.all_hold(self.head, self.scope):
            allowed.append(None)
        self._require(answer, allowed)
        mutation.undo()


def run_episode(seed):
    episode = Episode(seed)
    episode.run()
    return episode.counts
