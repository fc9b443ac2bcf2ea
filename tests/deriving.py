"""Shorthand for the tests of derived guards."""

from checking import warm_lookup

import sotguard as sg


def assert_derived(values, *, hits=(), misses=(), **options):
    """The chain for `values` gives these answers, both cold and just after a warm-up."""
    chain = sg.guards_for(values, **options)
    for frame, answer in [(values, 0), *((f, 0) for f in hits), *((f, None) for f in misses)]:
        tree = sg.GuardTree([chain])
        assert tree.lookup(frame) == answer, (frame, tree.explain(frame))
        assert warm_lookup(tree, values) == 0
        assert warm_lookup(tree, frame) == answer, frame
        assert len(tree.explain(frame)) == (answer is None)


def assert_value(value, *, hits=(), misses=(), **options):
    """As `assert_derived`, for the one local `x`."""
    hits, misses = [{"x": v} for v in hits], [{"x": v} for v in misses]
    assert_derived({"x": value}, hits=hits, misses=misses, **options)


def answer_after(value, change, **options):
    """The answer for `x` once `change(value)` has run, the same from a cold and a warm tree."""
    frame = {"x": value}
    chain = sg.guards_for(frame, **options)
    cold, warm = sg.GuardTree([chain]), sg.GuardTree([chain])
    assert warm_lookup(warm, frame) == 0, warm.explain(frame)
    change(value)
    answer = cold.lookup(frame)
    assert warm_lookup(warm, frame) == answer
    return answer


def assert_notices(value, change, **options):
    assert answer_after(value, change, **options) is None


def assert_ignores(value, change, **options):
    assert answer_after(value, change, **options) == 0
