"""Shorthand for the contract's tests."""

from frame_kinds import WARM_UP

import sotguard as sg


def local(name, *steps):
    """`local("x", "a", [0])` is `x.a[0]`."""
    node = sg.LocalVarExprNode(name)
    for step in steps:
        if isinstance(step, str):
            node = sg.AttributeExprNode(node, step)
        else:
            node = sg.ItemExprNode(node, sg.ConstantExprNode(step[0]))
    return node


def equals(expr, value):
    return sg.GuardNode(sg.ValueMatchGuard(value), [expr])


def has_type(expr, cls):
    return sg.GuardNode(sg.TypeMatchGuard(cls), [expr])


def runs(function, expr=None):
    """A node that calls `function(value)` and hits if that is truthy."""
    return sg.GuardNode(sg.LambdaGuard(function), [expr or sg.ConstantExprNode(None)])


def warm_lookup(tree, frame):
    """The tree's answer, which must be the same from the first lookup to the replayed ones."""
    (answer,) = {tree.lookup(frame) for _ in range(WARM_UP)}
    return answer


def assert_guard(guard, hits=(), misses=()):
    """`check` gives these answers, and so does a tree that has just warmed up on each hit."""
    for value in hits:
        assert guard.check(value) is True, value
    for value in misses:
        assert guard.check(value) is False, value
    node = sg.GuardNode(guard, [local("x")])
    for value in misses:
        assert warm_lookup(sg.GuardTree([[node]]), {"x": value}) is None, value
    for hit in hits:
        for value, answer in [*((v, 0) for v in hits), *((v, None) for v in misses)]:
            tree = sg.GuardTree([[node]])
            assert warm_lookup(tree, {"x": hit}) == 0, hit
            assert tree.lookup({"x": value}) == answer, (hit, value)


def assert_notices(guard, value, change):
    """The guard hits `value` until `change()`, also in a tree that has warmed up on it."""
    tree = sg.GuardTree([[sg.GuardNode(guard, [local("x")])]])
    frame = {"x": value}
    assert guard.check(value)
    assert warm_lookup(tree, frame) == 0
    change()
    assert tree.lookup(frame) is None
    assert not guard.check(value)


def raising(error):
    def function(*args):
        raise error

    return function


class Object:
    """Compares by identity, and takes attributes and weak references."""

    def __init__(self, **fields):
        for name, value in fields.items():
            setattr(self, name, value)
