"""GuardedCache: eviction, lifetimes, re-entrancy and bad input."""

import gc
import sys
import weakref

import pytest
from checking import Object, equals, has_type, local, raising, runs
from frame_kinds import WARM_UP, on_frame
from hypothesis import given, settings
from hypothesis import strategies as st

import sotguard as sg


def when(n):
    return [equals(local("x"), n)]


def when_it_is(value):
    return [sg.GuardNode(sg.IdMatchGuard(value), [local("x")])]


def payloads(cache):
    return [payload for _, _, payload in cache.entries()]


class OnFree:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


def test_get_gives_the_payload_or_the_default(frame_kind):
    cache = sg.GuardedCache()
    assert (cache.add(when(1), "one"), cache.add(when(2), None)) == (0, 1)
    assert on_frame(frame_kind, cache.get, {"x": 1}) == "one"
    assert on_frame(frame_kind, cache.get, {"x": 3}) is None
    assert cache.get({"x": 2}, "default") is None
    assert cache.get({"x": 3}, default="default") == "default"
    assert (len(cache), cache.max_entries, cache.hits, cache.misses) == (2, 256, 2, 2)


def test_the_oldest_matching_entry_wins():
    cache = sg.GuardedCache()
    cache.add(when(1), "one")
    cache.add([has_type(local("x"), int)], "int")
    cache.add(when(2), "two")
    assert [cache.get({"x": n}) for n in (2, 1) * WARM_UP] == ["int", "one"] * WARM_UP


def test_the_least_recently_used_entry_is_evicted():
    cache = sg.GuardedCache(max_entries=2)
    cache.add(when(0), 0)
    cache.add(when(1), 1)
    cache.get({"x": 0})
    cache.peek({"x": 1})
    assert cache.add(when(2), 2) == 2
    assert (payloads(cache), cache.evictions, cache.hits) == ([0, 2], 1, 1)
    assert cache.get({"x": 1}) is None


def test_clear_resets_everything():
    cache, payload = sg.GuardedCache(1), Object()
    alive = weakref.ref(payload)
    cache.add(when(0), 0)
    cache.add(when(1), payload)
    for n in (0, 1) * WARM_UP:
        cache.get({"x": n})
    del payload
    cache.clear()
    assert (len(cache), cache.hits, cache.misses, cache.evictions, alive()) == (0, 0, 0, 0, None)
    assert cache.get({"x": 1}) is None
    assert cache.add(when(1), 1) == 0


@settings(max_examples=100)
@given(st.integers(1, 4), st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=60))
def test_it_agrees_with_a_plain_lru_cache(capacity, calls):
    cache, recent = sg.GuardedCache(capacity), []
    for call in calls:
        frame = dict(zip("xy", call, strict=True))
        assert {cache.get(frame) for _ in range(4)} == {call if call in recent else None}
        if call not in recent:
            cache.add(sg.guards_for(frame), call)
        recent = [*(each for each in recent if each != call), call][-capacity:]
        assert sorted(payloads(cache)) == sorted(recent)


# Lifetimes


def test_eviction_frees_the_payload_and_what_the_chain_holds():
    cache, payload, constant = sg.GuardedCache(1), Object(), Object()
    alive = [weakref.ref(payload), weakref.ref(constant)]
    cache.add([has_type(sg.ConstantExprNode(constant), Object)], payload)
    assert all(cache.get({}) is payload for _ in range(WARM_UP))
    del payload, constant
    cache.add(when(1), 1)
    assert [each() for each in alive] == [None, None]


@pytest.mark.parametrize(
    "guard",
    [
        sg.IdMatchGuard,
        sg.WeakRefMatchGuard,
        sg.LayerMatchGuard,
        lambda value: sg.GuardGroup([sg.TypeMatchGuard(Object), sg.IdMatchGuard(value)]),
    ],
)
def test_a_death_drops_the_entries_with_their_payloads(guard):
    cache, value, payload = sg.GuardedCache(), Object(training=True), Object()
    alive = weakref.ref(payload)
    cache.add([sg.GuardNode(guard(value), [local("x")])], payload)
    cache.add([sg.GuardNode(guard(value), [local("y")])], payload)
    cache.add(when(1), "kept")
    assert all(cache.get({"x": value}) is payload for _ in range(WARM_UP))
    del value, payload
    assert alive() is None
    assert (len(cache), payloads(cache), cache.evictions) == (1, ["kept"], 0)


def test_an_entry_that_is_dead_on_arrival_takes_no_room():
    cache = sg.GuardedCache(1)
    cache.add(when(1), "kept")
    cache.add(when_it_is(Object()), "dead")
    assert payloads(cache) == ["kept"]


def test_a_death_after_the_entry_or_the_cache_has_gone_is_harmless():
    value = Object()
    cleared, evicted, freed = (sg.GuardedCache(1) for _ in range(3))
    for cache in cleared, evicted, freed:
        cache.add(when_it_is(value), "old")
    cleared.clear()
    cleared.add(when(1), "new")
    evicted.add(when(1), "new")
    del cache, freed, value
    assert payloads(cleared) == payloads(evicted) == ["new"]


@pytest.mark.parametrize("through", ["payload", "guard", "constant"])
def test_a_cycle_through_the_cache_is_collected(through):
    owner, watched = Object(cache=sg.GuardedCache()), Object()
    chain = when_it_is(watched)
    if through == "guard":
        chain.append(runs(lambda _, owner=owner: True))
    if through == "constant":
        chain.append(has_type(sg.ConstantExprNode(owner), Object))
    owner.cache.add(chain, owner if through == "payload" else 1)
    for _ in range(WARM_UP):
        assert owner.cache.get({"x": watched})
    alive = weakref.ref(owner)
    del owner, chain
    gc.collect()
    assert alive() is None


def test_lookups_move_no_reference_count():
    cache, payload, default, value = sg.GuardedCache(), Object(), Object(), Object()
    cache.add(when_it_is(value), payload)
    before = list(map(sys.getrefcount, (payload, default, value)))
    for _ in range(1000):
        cache.get({"x": value}, default)
        cache.get({"y": value}, default)
    assert list(map(sys.getrefcount, (payload, default, value))) == before


# Re-entrancy


@pytest.mark.parametrize("action", ["clear", "evict", "replace"])
def test_an_entry_removed_during_its_own_check_never_gives_anothers_payload(action):
    cache, armed = sg.GuardedCache(2), []

    def meddle(_):
        if armed:
            if action != "evict":
                cache.clear()
            if action != "clear":
                cache.add(when(2), "two")
                cache.add(when(3), "three")
        return True

    cache.add([runs(meddle), *when(1)], "one")
    assert {cache.get({"x": 1}) for _ in range(WARM_UP)} == {"one"}
    armed.append(True)
    assert cache.get({"x": 1}) in ("one", None)
    assert payloads(cache) == ([] if action == "clear" else ["two", "three"])
    assert cache.get({"x": 1}) is None


def test_a_guard_may_look_up_in_the_same_cache():
    cache = sg.GuardedCache()
    cache.add(when(0), "zero")
    cache.add([runs(lambda n: cache.get({"x": n - 1}), local("x"))], "more")
    assert {cache.get({"x": 5}) for _ in range(WARM_UP)} == {"more"}


@pytest.mark.parametrize("cause", ["eviction", "clear", "death"])
def test_a_payloads_finalizer_may_use_the_cache(cause):
    cache, values = sg.GuardedCache(1), [Object()]
    cache.add(when_it_is(values[0]), OnFree(lambda: cache.add(when(7), "seven")))
    causes = {"eviction": lambda: cache.add(when(1), 1), "clear": cache.clear, "death": values.pop}
    causes[cause]()
    assert (len(cache), cache.get({"x": 7})) == (1, "seven")


def test_errors_in_guards():
    cache = sg.GuardedCache()
    cache.add([runs(raising(RuntimeError()))], "broken")
    cache.add(when(1), "one")
    cache.add([runs(raising(KeyboardInterrupt()))], "interrupted")
    assert cache.get({"x": 1}) == "one"
    with pytest.raises(KeyboardInterrupt):
        cache.get({"x": 2})


# Bad input


@pytest.mark.parametrize(
    ("size", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError), (None, TypeError)]
)
def test_bad_sizes(size, error):
    with pytest.raises(error, match="max_entries"):
        sg.GuardedCache(size)


@pytest.mark.parametrize(
    ("chain", "error"),
    [([], ValueError), (None, TypeError), ([*when(2), None], TypeError), ([local("x")], TypeError)],
)
def test_a_bad_chain_leaves_the_cache_as_it_was(chain, error):
    cache = sg.GuardedCache(1)
    cache.add(when(1), "one")
    with pytest.raises(error, match="chain"):
        cache.add(chain, "bad")
    assert (payloads(cache), cache.evictions, cache.get({"x": 1})) == (["one"], 0, "one")


def test_bad_calls():
    cache = sg.GuardedCache()
    cache.add(when(1), "one")
    for call in cache.get, cache.peek, cache.explain:
        with pytest.raises(TypeError, match="frame"):
            call(1)
    for call in cache.get, lambda: cache.get({}, 1, 2), lambda: cache.get({}, other=1):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(TypeError):
        sg.GuardedCache.__new__(sg.GuardedCache).get({})
