"""A check keeps nothing, cycles are collected, and user code may do anything in mid-lookup."""

import gc
import itertools
import sys
import weakref
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pytest
from checking import Object, equals, has_type, local, raising, runs, warm_lookup
from frame_kinds import WARM_UP, on_frame

import sotguard as sg

X = local("x")


def guards_and_values():
    layer, array = Object(training=True, a=[1.5]), np.arange(4.0)
    return [
        (sg.LambdaGuard(lambda value: value.a), layer),
        (sg.TypeMatchGuard(Object), layer),
        (sg.InstanceCheckGuard((int, Object)), layer),
        (sg.IdMatchGuard(layer), layer),
        (sg.WeakRefMatchGuard(layer.__init__), layer.__init__),
        (sg.ValueMatchGuard({"k": [2.5, {3.5}, Decimal(1)]}), {"k": [2.5, {3.5}, Decimal(1)]}),
        (sg.FloatCloseGuard(1.0, 0.5), 1.25),
        (sg.LengthMatchGuard(4), array),
        (sg.RangeMatchGuard(range(1000)), range(1000)),
        (sg.AttributeMatchGuard(layer, "a"), layer),
        (sg.LayerMatchGuard(layer), layer),
        (sg.DtypeMatchGuard(array.dtype), array),
        (sg.ShapeMatchGuard([None]), array),
        (sg.NumPyArrayShapeMatchGuard([]), np.float32(1)),
        (sg.NumPyDtypeMatchGuard(np.dtype("f4")), np.float32(1)),
        (sg.NumPyArrayValueMatchGuard(np.arange(4)), array),
        (sg.TensorMatchGuard(array), array),
        (sg.KeysMatchGuard(["k"]), OrderedDict(k=1)),
        (sg.GuardGroup([sg.HasKeyGuard("k"), sg.LacksKeyGuard("j")]), {"k": 1}),
        (sg.GuardGroup([sg.LacksAttributeGuard("b"), sg.FieldsMatchGuard(["a"])]), Object(a=1)),
        (sg.ClassMatchGuard(Object), Object),
    ]


def assert_moves_nothing(run, times, watched):
    """`run(times)` leaves the reference counts and the allocated blocks as they were."""

    def measure():
        gc.collect()
        return [sys.getrefcount(value) for value in watched], sys.getallocatedblocks()

    run(1000)
    counts, blocks = measure()
    run(times)
    counts_after, blocks_after = measure()
    assert counts_after == counts
    # Free lists and the measurement itself account for a few blocks.
    assert blocks_after - blocks < 100


def test_a_million_checks_move_nothing():
    cases, stranger = guards_and_values(), object()

    def run(times):
        for guard, value in cases:
            for _ in range(times // (2 * len(cases)) + 1):
                assert guard.check(value)
                assert not guard.check(stranger)

    watched = [stranger, *itertools.chain(*cases), np.dtype("f4"), np.dtype("f8")]
    assert_moves_nothing(run, 1_000_000, watched)


def test_a_million_lookups_move_nothing():
    cases = guards_and_values()
    values = [value for _, value in cases]
    tree = sg.GuardTree(
        [equals(local("n"), n), sg.GuardNode(guard, [local("x", [n])])]
        for n, (guard, _) in enumerate(cases)
    )
    hits = [{"n": n, "x": values} for n in range(len(cases))]
    misses = [{"n": n, "x": []} for n in range(len(cases))]

    def run(times):
        for n in range(len(cases)):
            for _ in range(times // (10 * len(cases)) + 1):
                for _ in range(9):
                    assert tree.lookup(hits[n]) == n
                assert tree.lookup(misses[n]) is None

    assert_moves_nothing(run, 1_000_000, [tree, values, *values, *hits, *misses])


def test_temporaries_and_errors_move_nothing(frame_kind):
    big, owner = 2**70, Object(a=np.ones((300, 2)))
    failure = type("Failure", (Exception,), {})
    total = sg.BinaryExprNode(local("y"), local("x", "a", "shape", [0]), "+")
    tree = sg.GuardTree(
        [
            [runs(raising(failure), X)],
            [equals(sg.GlobalVarExprNode("missing"), 1)],
            [has_type(sg.AttributeExprNode(sg.FrameExprNode(), "f_locals"), int)],
            [equals(total, big + 300), has_type(local("x", "__init__", "__self__"), Object)],
        ]
    )
    variables, global_vars = {"x": owner, "y": big}, {}

    def run(times):
        for _ in range(times):
            assert on_frame(frame_kind, tree.lookup, variables, global_vars) == 3
            assert on_frame(frame_kind, total.eval, variables, global_vars) == big + 300

    assert_moves_nothing(run, 10_000, [big, owner, owner.a, failure, variables, global_vars])


def test_no_argument_outlives_a_lookup(frame_kind):
    tree = sg.GuardTree(
        [
            [equals(local("x", "a", "missing"), 1)],
            [runs(raising(ValueError), X)],
            [has_type(local("x", "a"), np.ndarray), equals(local("x", "a", "shape"), (2,))],
        ]
    )
    for repeats in (1, 1, 1, 1, WARM_UP):
        value = Object(a=np.ones(2))
        references = [weakref.ref(value), weakref.ref(value.a)]
        for _ in range(repeats):
            assert on_frame(frame_kind, tree.lookup, {"x": value}) == 2
        del value
        assert [reference() for reference in references] == [None, None]


def test_the_class_of_an_argument_is_not_kept():
    tree = sg.GuardTree([[equals(local("x", "a"), 1)]])
    cls = type("Passing", (), {"a": 1})
    assert warm_lookup(tree, {"x": cls()}) == 0
    alive = weakref.ref(cls)
    del cls
    gc.collect()
    assert alive() is None
    assert tree.lookup({"x": type("Passing", (), {"a": 2})()}) is None


class Link:
    """Closes a cycle. Its weak references die before it is freed, so the test counts instances."""

    def __call__(self, value):
        return True


def live_links():
    gc.collect()
    return sum(type(value) is Link for value in gc.get_objects())


HOLDERS = {
    "lambda": sg.LambdaGuard,
    "group": lambda link: sg.GuardGroup([sg.GuardGroup([sg.LambdaGuard(link)])]),
    "value": lambda link: sg.ValueMatchGuard([{"k": link}]),
    "id": lambda link: sg.IdMatchGuard([link]),
    "type": lambda link: sg.TypeMatchGuard(type("T", (), {"link": link})),
    "instance": lambda link: sg.InstanceCheckGuard((type("T", (), {"link": link}),)),
    "class": lambda link: sg.ClassMatchGuard(type("T", (), {"link": link})),
    "attribute": lambda link: sg.AttributeMatchGuard(Object(a=link), "a"),
    "keys": lambda link: sg.KeysMatchGuard([link]),
    "has key": sg.HasKeyGuard,
    "constant": lambda link: sg.UnaryExprNode(sg.ConstantExprNode(link), "bool"),
    "item": lambda link: sg.ItemExprNode(X, sg.ConstantExprNode(link)),
    "extern": lambda link: sg.ExternVarExprNode("link", link),
    "call": lambda link: sg.CallExprNode(link, [X]),
    "child": lambda link: sg.DummyGuardNode(True, [runs(link)]),
}


@pytest.mark.parametrize("make_holder", HOLDERS.values(), ids=HOLDERS)
def test_cycles_are_collected(make_holder):
    link = Link()
    node = holder = make_holder(link)
    if isinstance(holder, sg.GuardBase):
        node = sg.GuardNode(holder, [X])
    elif isinstance(holder, sg.ExprNodeBase):
        node = sg.ExprGuardNode(holder)
    tree = sg.GuardTree([[node], [node, node]])
    warm_lookup(tree, {"x": {link: 1}})
    node.lookup({"x": {link: 1}})
    link.holders = [holder, node, tree, sg._core.CompiledGuard(tree)]
    del link, holder, node, tree
    assert live_links() == 0


def test_a_shared_node_survives_the_collection_of_one_owner():
    link = Link()
    link.payload = "kept"
    node = runs(link)
    survivor = sg.GuardTree([[node]])
    for _ in range(3):
        garbage = [sg.GuardTree([[node], [node]]), sg.DummyGuardNode(True, [node, node])]
        garbage.append(garbage)
    alive = weakref.ref(link)
    del link, node, garbage
    gc.collect()
    assert alive().payload == "kept"
    assert warm_lookup(survivor, {}) == 0


def test_user_code_may_look_up_the_same_tree():
    def inner_lookup_hits(value):
        return value.inner is None or tree.lookup({"x": value.inner}) is not None

    head = [has_type(local("x", "n"), int), runs(inner_lookup_hits, X)]
    tree = sg.GuardTree([[*head, equals(local("x", "n"), n)] for n in range(3)])
    nested = Object(n=2, inner=Object(n=0, inner=Object(n=1, inner=None)))
    assert warm_lookup(tree, {"x": nested}) == 2
    nested.inner.inner.n = 7
    assert warm_lookup(tree, {"x": nested}) is None


def test_endless_re_entry_is_a_miss():
    tree = sg.GuardTree([[runs(lambda _: tree.lookup({}) is not None)]])
    assert tree.lookup({}) is None


def test_user_code_may_add_chains():
    def grow(_):
        for _ in range(50):
            tree.add_guard_chain([equals(X, 1), equals(local("x", f"a{len(tree)}"), 0)])
            tree.add_guard_chain([equals(X, len(tree))])
        return True

    tree = sg.GuardTree([[equals(X, 1), runs(grow), equals(X, 2)], [equals(X, 1)]])
    assert warm_lookup(tree, {"x": 1}) == 1
    assert len(tree) == 2 + 100 * WARM_UP
    assert tree.lookup({"x": len(tree) - 1}) == len(tree) - 1


def test_user_code_may_drop_the_last_reference_to_the_tree():
    def drop(_):
        owners.clear()
        gc.collect()
        return True

    owners = [sg.GuardTree([[runs(drop), equals(X, [1])]])]
    assert owners[0].lookup({"x": [1]}) == 0


def user_code_nodes(action):
    """Nodes that hit, each of which runs `action()` through another special method."""

    def run(*args):
        action()
        return True

    class Actor:
        __eq__ = __bool__ = __len__ = __getitem__ = __contains__ = __neg__ = __getattr__ = run
        __hash__ = object.__hash__
        p = property(run)

    actor = sg.ExternVarExprNode("actor", Actor())
    meta = type("Meta", (type,), {"__instancecheck__": run})
    return {
        "lambda": runs(run),
        "call": sg.ExprGuardNode(sg.CallExprNode(run, [])),
        "property": sg.ExprGuardNode(sg.AttributeExprNode(actor, "p")),
        "getattr": sg.ExprGuardNode(sg.AttributeExprNode(actor, "missing")),
        "getitem": sg.ExprGuardNode(sg.ItemExprNode(actor, sg.ConstantExprNode(0))),
        "neg": sg.ExprGuardNode(sg.UnaryExprNode(actor, "-")),
        "bool": sg.ExprGuardNode(actor),
        "eq": equals(actor, Actor()),
        "len": sg.GuardNode(sg.LengthMatchGuard(1), [actor]),
        "contains": sg.GuardNode(sg.HasKeyGuard(0), [actor]),
        "instancecheck": sg.GuardNode(sg.InstanceCheckGuard(meta("C", (), {})), [actor]),
    }


@pytest.mark.parametrize("via", user_code_nodes(lambda: None))
def test_guards_after_user_code_see_what_it_changed(via):
    changes = []
    node = user_code_nodes(lambda: changes and changes.pop()())[via]
    owner = Object(items=[1.5, 2.5])
    chain = [equals(local("x", "items", [0]), 1.5), node, equals(local("x", "items", [1]), 2.5)]
    tree = sg.GuardTree([chain])
    assert warm_lookup(tree, {"x": owner}) == 0
    changes.append(lambda: setattr(owner, "items", [1.5, 3.5]))
    assert tree.lookup({"x": owner}) is None
    assert not changes


def test_a_finalizer_may_re_enter():
    answers = []

    class Temporary:
        def __del__(self):
            answers.append(tree.lookup({"x": None}))
            tree.add_guard_chain([equals(X, len(tree))])

    owner = type("Owner", (), {"p": property(lambda _: Temporary())})()
    tree = sg.GuardTree([[equals(X, None)], [has_type(local("x", "p"), Temporary)]])
    assert warm_lookup(tree, {"x": owner}) == 1
    assert answers == [0] * WARM_UP


@pytest.mark.parametrize("wrap", [list, OrderedDict.fromkeys, dict.fromkeys, set])
def test_eq_may_empty_the_container_that_is_being_compared(wrap):
    victims = []

    class Emptier:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            for victim in victims:
                victim.clear()
            return True

    guard = sg.ValueMatchGuard(wrap([Emptier(), *map(str, range(100, 150))]))
    victims.append(wrap([Emptier(), *map(str, range(100, 149)), "other"]))
    assert not guard.check(victims[0])
