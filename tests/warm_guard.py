"""Puts one question to a guard by every route, so that a test covers them all."""

import pickle

from frame_kinds import WARM_UP

import sotguard as sg


class WarmGuard:
    """A guard, and a tree of it that lookups have warmed up until it replays."""

    def __init__(self, guard):
        self.guard = guard
        self.tree = tree_of([guard])

    def __call__(self, value):
        """The answer for `value`. The first lookup meets the replay of the previous value."""
        frame = {"x": value}
        answers = {self.tree.lookup(frame) == 0 for _ in range(WARM_UP)}
        answers.add(self.guard.check(value))
        assert len(answers) == 1, "the routes disagree"
        return answers.pop()


def unpickled(value):
    return pickle.loads(pickle.dumps(value))


def like(tensor, dynamic_dims=()):
    return WarmGuard(sg.TensorMatchGuard(tensor, dynamic_dims))


def tree_of(guards):
    """One chain for each guard, on the local `x`."""
    return sg.GuardTree([[sg.GuardNode(guard, [sg.LocalVarExprNode("x")])] for guard in guards])


def assert_finds_first_hit(guards, values):
    """A tree of `guards`, which switches by hash, answers as trying each in turn does."""
    tree = tree_of(guards)
    for value in values:
        first = next((index for index, guard in enumerate(guards) if guard.check(value)), None)
        assert [tree.lookup({"x": value}) for _ in range(5)] == [first] * 5
