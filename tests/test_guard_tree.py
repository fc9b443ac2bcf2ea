"""The facts that Paddle's own tree test establishes, then the rules for nodes and trees."""

import itertools
import sys

import pytest
from checking import Object, equals, has_type, local, raising, runs, warm_lookup
from frame_kinds import WARM_UP, on_frame

import sotguard as sg

z = None
X, Y = local("x"), local("y")


def foo(x, y):
    return x, y, z


def test_upstream_case_under_the_hook(make_tensor, monkeypatch):
    tensor = make_tensor([1])
    monkeypatch.setitem(globals(), "z", make_tensor([3]))
    x_is_int = has_type(X, int)
    tree = sg.GuardTree(
        [
            [equals(X, 1)],
            [x_is_int, has_type(Y, int)],
            [x_is_int, has_type(Y, type(tensor)), equals(local("y", "shape"), tensor.shape)],
            [has_type(sg.GlobalVarExprNode("z"), type(tensor))],
            [equals(sg.ConstantExprNode(1), 1)],
        ]
    )

    def chain_for(x, y):
        answers = []

        def callback(frame):
            answers.append(tree.lookup(frame))
            return sg.CustomCode(frame.f_code, False)

        previous = sg.set_eval_frame(callback)
        try:
            result = foo(x, y)
        finally:
            sg.set_eval_frame(previous)
        assert result[0] is x
        assert result[1] is y
        return answers

    for _ in range(WARM_UP):
        assert chain_for(1, 1) == [0]
        assert chain_for(2, 2) == [1]
        assert chain_for(2, make_tensor([1])) == [2]
        assert chain_for(2, 1.0) == [3]
    monkeypatch.setitem(globals(), "z", 1)
    assert chain_for(2, 1.0) == [4]


def test_empty_tree_misses():
    assert len(sg.GuardTree([])) == 0
    assert sg.GuardTree([]).lookup({}) is None


def test_lowest_index_wins_in_every_order():
    chains = [
        ([has_type(X, int), equals(Y, 1)], lambda x, y: type(x) is int and y == 1),
        ([equals(Y, 1)], lambda x, y: y == 1),
        ([has_type(X, int)], lambda x, y: type(x) is int),
        ([has_type(X, int), equals(Y, 2)], lambda x, y: type(x) is int and y == 2),
        ([equals(Y, 2), equals(X, "s")], lambda x, y: y == 2 and x == "s"),
    ]
    for order in itertools.permutations(chains):
        tree = sg.GuardTree([chain for chain, _ in order])
        for x, y in itertools.product([0, "s"], [1, 2, 3]):
            expected = next((i for i, (_, holds) in enumerate(order) if holds(x, y)), None)
            assert warm_lookup(tree, {"x": x, "y": y}) == expected


def test_chains_added_between_lookups():
    tree = sg.GuardTree([])
    for index in range(100):
        assert warm_lookup(tree, {"x": index}) is None
        tree.add_guard_chain([equals(X, index)])
        assert len(tree) == index + 1
        assert warm_lookup(tree, {"x": index}) == index
    tree.add_guard_chain([equals(X, 5)])
    assert [tree.lookup({"x": x}) for x in (5, True, 5.0, None)] == [5, None, None, None]


def test_a_refused_chain_leaves_the_tree_as_it_was():
    tree = sg.GuardTree([[equals(X, 1)]])
    with pytest.raises(ValueError, match="chain"):
        tree.add_guard_chain([])
    with pytest.raises(TypeError, match="chain"):
        tree.add_guard_chain([equals(X, 2), None])
    assert len(tree) == 1
    assert tree.lookup({"x": 2}) is None
    tree.add_guard_chain([equals(X, 2)])
    assert tree.lookup({"x": 2}) == 1


def test_a_tree_keeps_its_own_copy_of_a_chain():
    chain = [equals(X, 1)]
    tree = sg.GuardTree([chain])
    (node,) = chain
    chain.append(sg.DummyGuardNode(False))
    tree.chains.clear()
    assert tree.lookup({"x": 1}) == 0
    assert tree.chains == [(node,)]


def test_one_node_anywhere_in_many_chains_and_trees():
    shared = equals(X, 1)
    first = sg.GuardTree([[equals(Y, 1), shared, equals(local("w"), 1)], [equals(Y, 2), shared]])
    second = sg.GuardTree([[shared, shared, equals(Y, 3)], [shared]])
    assert warm_lookup(first, {"x": 1, "y": 1, "w": 0}) is None
    assert warm_lookup(first, {"x": 1, "y": 2, "w": 1}) == 1
    assert warm_lookup(second, {"x": 1, "y": 3}) == 0
    assert warm_lookup(second, {"x": 1, "y": 1, "w": 1}) == 1
    assert shared.next_guard_nodes == []
    assert shared.return_cache_index is None


def test_nodes_are_immutable():
    node = sg.DummyGuardNode(True, [sg.DummyGuardNode(True, [], 4)])
    for name in ("guard", "exprs", "next_guard_nodes", "return_cache_index"):
        with pytest.raises(AttributeError):
            setattr(node, name, None)
    node.next_guard_nodes.clear()
    assert node.lookup({}) == 4


def test_node_lookup_gives_its_own_index_or_its_first_child_that_answers():
    def child(value, index):
        return sg.GuardNode(sg.ValueMatchGuard(value), [Y], return_cache_index=index)

    children = [equals(Y, 1), child(1, 0), child(1, 8), child(2, 9)]
    parent = sg.GuardNode(sg.TypeMatchGuard(int), [X], next_guard_nodes=children)
    assert [parent.lookup({"x": 0, "y": y}) for y in (1, 2, 3)] == [0, 9, None]
    assert parent.lookup({"x": "s", "y": 1}) is None
    assert parent.check({"x": 0})
    assert sg.DummyGuardNode(True, children, 3).lookup({"y": 1}) == 3


def test_a_tree_ignores_the_children_and_index_of_a_node():
    node = sg.DummyGuardNode(True, [sg.DummyGuardNode(False)], 7)
    assert sg.GuardTree([[node]]).lookup({}) == 0


def test_dummy_and_expression_guard_nodes():
    tree = sg.GuardTree([[sg.DummyGuardNode(False)], [sg.ExprGuardNode(X)], [sg.DummyGuardNode()]])
    for value in (1, 0, "", "s", [], [0], None, 0.0, -0.0, float("nan"), 2**70, Object(), {}):
        assert warm_lookup(tree, {"x": value}) == (1 if value else 2)


def test_alias_and_distinct_nodes():
    names = ["a", "b", "c"]
    alias = sg.GuardTree([[sg.AliasGuardNode(map(local, names))]])
    distinct = sg.GuardTree([[sg.DistinctGuardNode(map(local, names))]])
    for values in itertools.product([[], [], []], repeat=3):
        frame = dict(zip(names, values, strict=True))
        objects = len(set(map(id, values)))
        assert (warm_lookup(alias, frame) == 0) == (objects == 1)
        assert (warm_lookup(distinct, frame) == 0) == (objects == 3)
    assert alias.lookup({"a": 1, "b": 1}) is None
    assert distinct.lookup({"a": 1, "b": 2}) is None


def test_distinct_node_over_many_objects():
    items = [[] for _ in range(20_000)]
    tree = sg.GuardTree([[sg.DistinctGuardNode(local("x", [i]) for i in range(len(items)))]])
    assert warm_lookup(tree, {"x": items}) == 0
    items[-1] = items[123]
    assert tree.lookup({"x": items}) is None


def test_temporaries_at_one_address_are_not_aliases():
    fresh = type("Fresh", (), {"a": property(lambda _: []), "b": property(lambda _: [])})()
    exprs = [local("x", "a"), local("x", "b")]
    assert not sg.AliasGuardNode(exprs).check({"x": fresh})
    assert sg.DistinctGuardNode(exprs).check({"x": fresh})


def dist_info(shape=(2,), process_ids=(0, 1), dims_mapping=(0, -1), local_shape=(4, 8)):
    mesh = Object(shape=list(shape), process_ids=list(process_ids))
    return Object(mesh=mesh, dims_mapping=list(dims_mapping), local_shape=list(local_shape))


def dist_node(info):
    from_tensor = sg.ExternVarExprNode("from_tensor", lambda tensor: tensor.info)
    return sg.TensorDistMetaMatchGuardNode(info, [X, from_tensor])


def test_dist_meta_compares_every_field_with_a_snapshot():
    paddle = pytest.importorskip("paddle")

    class Distributed(paddle.Tensor):
        """A real one needs several processes."""

        def __init__(self, info):
            super().__init__()
            self.info = info

        def is_dist(self):
            return self.info is not None

    expected = dist_info()
    node = dist_node(expected)
    expected.local_shape[0] = 99
    assert node.check({"x": Distributed(dist_info())})
    assert not node.check({"x": Distributed(None)})
    assert not dist_node(None).check({"x": Distributed(dist_info())})
    for field in ("shape", "process_ids", "dims_mapping", "local_shape"):
        assert not node.check({"x": Distributed(dist_info(**{field: (3, 3)}))})


def test_dist_meta_of_none_hits_a_local_paddle_tensor():
    tensor = pytest.importorskip("paddle").ones([2])
    assert dist_node(None).check({"x": tensor})
    assert not dist_node(None).check({"x": 1})
    assert not dist_node(dist_info()).check({"x": tensor})


def test_a_shared_expression_is_evaluated_once():
    reads = []
    owner = type("Owner", (), {"p": property(lambda _: reads.append(1) or [1, 2])})()
    tree = sg.GuardTree(
        [
            [has_type(local("x", "p"), list), equals(local("x", "p", [0]), 9)],
            [equals(local("x", "p", [1]), 9)],
            [equals(local("x", "p", [1]), 2), equals(local("x", "p"), [1, 2])],
        ]
    )
    assert warm_lookup(tree, {"x": owner}) == 2
    assert len(reads) == WARM_UP


def test_user_code_runs_only_after_the_nodes_before_it_hit():
    seen = []
    owner = type("Owner", (), {"p": property(lambda _: seen.append("property"))})()
    tree = sg.GuardTree(
        [
            [equals(X, 1), runs(lambda _: seen.append("lambda")), runs(seen.append)],
            [equals(X, 1), equals(local("y", "p"), None)],
        ]
    )
    assert warm_lookup(tree, {"x": 1, "y": owner}) == 1
    assert seen == ["lambda", "property"] * WARM_UP
    seen.clear()
    assert warm_lookup(tree, {"x": 2, "y": owner}) is None
    assert seen == []


def test_every_kind_of_frame(frame_kind):
    names = ["x", "captured", "free"]
    tree = sg.GuardTree([[equals(local(name), name) for name in names]])
    variables = dict(zip(names, names, strict=True))
    for name in names:
        assert {on_frame(frame_kind, tree.lookup, variables) for _ in range(WARM_UP)} == {0}
        assert on_frame(frame_kind, tree.lookup, {**variables, name: "other"}) is None
        without = {key: value for key, value in variables.items() if key != name}
        assert on_frame(frame_kind, tree.lookup, without) is None


def test_one_tree_on_frames_with_other_layouts(frame_kind):
    tree = sg.GuardTree([[equals(X, 1), equals(Y, 2)]])
    for _ in range(WARM_UP):
        assert on_frame(frame_kind, tree.lookup, {"x": 1, "y": 2}) == 0
    assert on_frame(frame_kind, tree.lookup, {"y": 1, "x": 2}) is None
    assert on_frame(frame_kind, tree.lookup, {"y": 2, "x": 1}) == 0


def test_a_running_frame_is_read_as_it_is_at_each_lookup():
    tree = sg.GuardTree([[equals(X, 1)], [equals(X, 2)]])
    frame = sys._getframe()
    assert warm_lookup(tree, frame) is None
    x = 1
    assert warm_lookup(tree, frame) == 0
    x += 1
    assert warm_lookup(tree, frame) == 1
    del x
    assert warm_lookup(tree, frame) is None


def test_frames_that_are_not_running_functions():
    tree = sg.GuardTree([[equals(X, 1)]])

    def generator(x):
        yield (lambda: x)

    def finished(x):
        return sys._getframe()

    unstarted, suspended = generator(1), generator(1)
    next(suspended)
    assert warm_lookup(tree, unstarted.gi_frame) == 0
    assert warm_lookup(tree, suspended.gi_frame) == 0
    frame = finished(1)
    assert warm_lookup(tree, frame) == 0
    cleared = finished(1)
    cleared.clear()
    assert warm_lookup(tree, cleared) is None
    assert eval("tree.lookup(sys._getframe())", {"tree": tree, "sys": sys}, {"x": 1}) == 0

    class Body:
        x = 1
        answer = tree.lookup(sys._getframe())

    assert Body.answer == 0


@pytest.mark.parametrize("frame", [None, 1, "frame", [], Object()])
def test_what_is_no_frame_is_a_type_error(frame):
    with pytest.raises(TypeError, match="frame"):
        sg.GuardTree([[equals(X, 1)]]).lookup(frame)


def test_an_error_misses_its_chain_and_later_chains_are_tried():
    one, zero = sg.ConstantExprNode(1), sg.ConstantExprNode(0)
    missing_is_one = sg.BinaryExprNode(local("missing"), one, "==")
    no_truth = type("NoTruth", (), {"__bool__": raising(ValueError)})()
    failing = [
        sg.ExprGuardNode(sg.UnaryExprNode(missing_is_one, "not")),
        sg.ExprGuardNode(sg.BinaryExprNode(sg.BinaryExprNode(one, zero, "//"), zero, "==")),
        sg.ExprGuardNode(sg.ConstantExprNode(no_truth)),
        sg.GuardNode(sg.GuardGroup([]), [local("missing")]),
        sg.GuardNode(sg.LacksAttributeGuard("a"), [local("missing")]),
        equals(local("x", "missing"), None),
        equals(local("x", [0]), None),
        runs(raising(RecursionError)),
        runs(raising(StopIteration)),
    ]
    tree = sg.GuardTree([[node] for node in [*failing, sg.DummyGuardNode()]])
    assert warm_lookup(tree, {"x": 1}) == len(failing)
    assert not any(node.check({"x": 1}) for node in failing)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, MemoryError])
def test_errors_that_propagate(error):
    owner = type("Owner", (), {"p": property(raising(error))})()
    with pytest.raises(error):
        sg.LambdaGuard(raising(error)).check(1)
    with pytest.raises(error):
        sg.LacksAttributeGuard("p").check(owner)
    for node in (runs(raising(error)), equals(local("y", "p"), 1)):
        tree = sg.GuardTree([[equals(X, 1), node], [sg.DummyGuardNode()]])
        for _ in range(WARM_UP):
            with pytest.raises(error):
                tree.lookup({"x": 1, "y": owner})
        with pytest.raises(error):
            node.lookup({"y": owner})
        assert tree.lookup({"x": 2}) == 1


def test_stringify_names_every_path():
    tree = sg.GuardTree([[equals(local("alpha", "beta"), 12345)], [has_type(local("gamma"), int)]])
    for text in ("alpha", "beta", "12345", "gamma", "int"):
        assert text in tree.stringify()


def test_a_listing_describes_a_shared_guard_once():
    described = []
    value = type("Value", (), {"__repr__": lambda _: described.append(1) or "the value"})()
    tree = sg.GuardTree([[equals(local("x"), value)]] * 50)
    assert tree.stringify().count("ValueMatchGuard(the value).check(x)") == 50
    assert len(described) == 1


def test_a_shared_guard_that_is_seen_to_be_undone_fails_every_chain():
    frame = {"x": [1], "y": 2}
    is_long = sg.GuardNode(sg.LengthMatchGuard(1), [local("x")])
    empties = sg.GuardNode(sg.LambdaGuard(lambda x: x.clear() or True), [local("x")])
    head = [is_long, empties]
    detour = [*head, sg.GuardNode(sg.LambdaGuard(bool), [local("y")])]
    chains = [[*detour, equals(local("y"), 1)], head, [*detour, equals(local("y"), 2)]]
    assert sg.GuardTree(chains).lookup(frame) is None
