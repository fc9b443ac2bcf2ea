"""Expression nodes give what Python gives."""

import itertools
import operator
import sys
import types
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest
from checking import Object, equals, local, raising, warm_lookup
from frame_kinds import WARM_UP, on_frame

import sotguard as sg

X, Y = local("x"), local("y")
BINARY = ["<", "<=", "==", "!=", ">", ">=", "+", "-", "*", "/", "//", "%", "**", "<<", ">>", *"&|^"]
SMALL = [0, 1, -1, 2, 7, -7, 63, 64, True, 0.5, -0.0, float("nan"), "s", [1], None]
LARGE = [2**30, -(2**30), 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), 2**64, -(2**100)]


def outcome(function, *args):
    try:
        value = function(*args)
    except Exception as error:
        return type(error), None
    return type(value), value


def assert_as_python(node, function, frame):
    kind, value = outcome(function, *frame.values())
    assert repr(outcome(node.eval, frame)) == repr((kind, value)), frame
    failed = issubclass(kind, Exception)
    truth = warm_lookup(sg.GuardTree([[sg.ExprGuardNode(node)]]), frame)
    assert truth == (0 if not failed and value else None), frame
    if not failed:
        assert warm_lookup(sg.GuardTree([[equals(node, value)]]), frame) == 0, frame


@pytest.mark.parametrize("op", BINARY)
def test_binary_operators(op):
    function = eval(f"lambda x, y: x {op} y")
    for x, y in itertools.product(SMALL + LARGE, repeat=2):
        repeats_a_sequence = op == "*" and {type(x), type(y)} & {str, list}
        too_big = (op in ("**", "<<") and y in LARGE) or (
            repeats_a_sequence and (x in LARGE or y in LARGE)
        )
        if not too_big:
            assert_as_python(sg.BinaryExprNode(X, Y, op), function, {"x": x, "y": y})


@pytest.mark.parametrize("op", [op for op in BINARY if op not in ("**", "<<")])
def test_replayed_arithmetic_follows_its_operands(op):
    function = eval(f"lambda x, y: (x {op} y) > 0")
    node = sg.BinaryExprNode(sg.BinaryExprNode(X, Y, op), sg.ConstantExprNode(0), ">")
    for x, y in itertools.product([0, 1, -1, 3, -7, 64, True, 0.5, *LARGE], repeat=2):
        tree = sg.GuardTree([[sg.ExprGuardNode(node)]])
        warm = next(pair for pair in [(7, 3), (3, 7), (3, 3), (64, 3)] if function(*pair))
        assert warm_lookup(tree, dict(zip("xy", warm, strict=True))) == 0
        assert (tree.lookup({"x": x, "y": y}) == 0) == bool(outcome(function, x, y)[1]), (x, y)


@pytest.mark.parametrize(
    ("op", "function"),
    {
        "+": operator.pos,
        "-": operator.neg,
        "~": operator.invert,
        "not": operator.not_,
        "!": operator.not_,
        "bool": bool,
    }.items(),
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_unary_operators(op, function):
    for x in SMALL + LARGE:
        assert_as_python(sg.UnaryExprNode(X, op), function, {"x": x})


def test_reflected_and_overridden_operators():
    class Odd(int):
        def __radd__(self, other):
            return "reflected"

        def __gt__(self, other):
            return []

        def __bool__(self):
            return False

    frame = {"x": 1, "y": Odd(2)}
    assert_as_python(sg.BinaryExprNode(X, Y, "+"), operator.add, frame)
    assert_as_python(sg.BinaryExprNode(X, Y, "<"), operator.lt, frame)
    assert_as_python(sg.UnaryExprNode(Y, "not"), lambda x, y: not y, frame)


def test_operators_are_not_in_place():
    items = [1]
    assert sg.BinaryExprNode(X, X, "+").eval({"x": items}) == [1, 1]
    assert items == [1]


def test_equal_constants_of_other_types_stay_apart():
    values = [1, True, 1.0, 0.0, -0.0, (1,), (True,)]
    tree = sg.GuardTree([[equals(sg.ConstantExprNode(value), value) for value in values]])
    assert warm_lookup(tree, {}) == 0


def test_an_extern_variable_is_its_own_live_object():
    first, second = [1], [1]
    items = [
        sg.ItemExprNode(sg.ExternVarExprNode("v", value), sg.ConstantExprNode(0))
        for value in (first, second)
    ]
    tree = sg.GuardTree([[equals(item, 1) for item in items]])
    assert sg.ExternVarExprNode("v", first).eval({}) is first
    assert warm_lookup(tree, {}) == 0
    second[0] = 2
    assert tree.lookup({}) is None


@pytest.mark.parametrize("name", ["x", "captured", "free"])
def test_locals_are_arguments_cells_and_free_variables(frame_kind, name):
    variables = {"x": Object(), "captured": Object(), "free": Object()}
    assert on_frame(frame_kind, local(name).eval, variables) is variables[name]
    cell = types.CellType(1)
    assert on_frame(frame_kind, local(name).eval, {name: cell}) is cell


@pytest.mark.parametrize("kind", ["proxy", "real", "hook"])
def test_a_global_falls_back_to_the_frames_builtins(kind):
    builtin_vars = {"name": "builtin"}
    global_vars = {"__builtins__": builtin_vars}
    node = sg.GlobalVarExprNode("name")
    tree = sg.GuardTree([[equals(node, "builtin")], [equals(node, "global")]])

    def answers():
        return {on_frame(kind, tree.lookup, {"name": 0}, global_vars) for _ in range(WARM_UP)}

    assert answers() == {0}
    global_vars["name"] = "global"
    assert answers() == {1}
    del global_vars["name"]
    assert answers() == {0}
    builtin_vars.clear()
    assert answers() == {None}


def test_frames_without_builtins_of_their_own_get_pythons():
    assert sg.GlobalVarExprNode("len").eval({"len": 1}) is len
    assert sg.GlobalVarExprNode("len").eval(Object(f_locals={}, f_globals={})) is len


@pytest.mark.parametrize(
    ("node", "error"),
    [
        (local("missing"), NameError),
        (sg.GlobalVarExprNode("missing"), NameError),
        (local("x", "missing"), AttributeError),
        (local("x", "items", [1]), IndexError),
        (local("x", "items", ["key"]), TypeError),
        (local("x", "table", ["key"]), KeyError),
        (local("x", "table", [[]]), TypeError),
        (sg.FieldExprNode(X, "missing"), AttributeError),
        (sg.CallExprNode(raising(OSError), []), OSError),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_eval_raises_what_python_raises(frame_kind, node, error):
    with pytest.raises(error):
        on_frame(frame_kind, node.eval, {"x": Object(items=[0], table={})})


@pytest.mark.parametrize(
    "container",
    [[4, 5], (4, 5), "ab", b"ab", range(2), {0: 4, -1: 5}, OrderedDict({1: 4}), Counter()],
    ids=repr,
)
def test_items(container):
    for key in (0, 1, -1, -2, -3, 2, True, 1.0, np.int64(1), 2**70, "k", None, slice(1)):
        frame = {"x": container, "y": key}
        assert_as_python(sg.ItemExprNode(X, Y), operator.getitem, frame)
        assert_as_python(local("x", [key]), operator.getitem, frame)


@pytest.mark.parametrize("base", [list, tuple, dict, OrderedDict])
def test_a_subclass_may_start_to_override_getitem(base):
    subclass = type("Subclass", (base,), {})
    frame = {"x": subclass({0: 0})}
    tree = sg.GuardTree([[equals(local("x", [0]), 0)], [equals(local("x", [0]), "overridden")]])
    assert warm_lookup(tree, frame) == 0
    subclass.__getitem__ = lambda self, key: "overridden"
    assert warm_lookup(tree, frame) == 1


def test_no_key_is_inserted_in_a_defaultdict():
    table = defaultdict(int)
    assert warm_lookup(sg.GuardTree([[equals(local("x", ["k"]), 0)]]), {"x": table}) is None
    with pytest.raises(KeyError):
        sg.ItemExprNode(X, Y).eval({"x": table, "y": "k"})
    assert not table


def test_attributes_follow_the_descriptor_protocol_as_it_changes():
    class Descriptor:
        pass

    class Base:
        pass

    class Owner(Base):
        pass

    owner = Owner()
    changes = [
        lambda: setattr(Base, "__getattr__", lambda self, name: "fallback"),
        lambda: setattr(Base, "a", "base"),
        lambda: setattr(Owner, "a", Descriptor()),
        lambda: setattr(Descriptor, "__get__", lambda *args: "descriptor"),
        lambda: setattr(owner, "a", "instance"),
        lambda: setattr(owner, "__dict__", {"a": "new dict"}),
        lambda: setattr(Descriptor, "__set__", lambda *args: None),
        lambda: setattr(Base, "__getattribute__", lambda self, name: "intercepted"),
    ]
    changes[0]()
    for change in changes[1:]:
        tree = sg.GuardTree([[equals(local("x", "a"), owner.a)]])
        assert warm_lookup(tree, {"x": owner}) == 0
        change()
        assert tree.lookup({"x": owner}) is None
        assert local("x", "a").eval({"x": owner}) is owner.a


def test_a_field_bypasses_descriptors_and_getattribute():
    class Owner:
        shared = 0

    owner = Owner()
    owner.a = "field"
    Owner.a = property(lambda self: "property")
    Owner.__getattribute__ = raising(RuntimeError)
    tree = sg.GuardTree(
        [[equals(sg.FieldExprNode(X, "shared"), 0)], [equals(sg.FieldExprNode(X, "a"), "field")]]
    )
    assert warm_lookup(tree, {"x": owner}) == 1
    assert tree.lookup({"x": 1}) is None


def test_calls():
    assert sg.CallExprNode(divmod, [X, Y]).eval({"x": 7, "y": 2}) == (3, 1)
    for function, x in itertools.product((len, type, id), ([1], "ab", 1, {}, np.ones((3, 2)))):
        assert_as_python(sg.CallExprNode(function, [X]), function, {"x": x})
    counter = itertools.count()
    tree = sg.GuardTree([[sg.ExprGuardNode(sg.CallExprNode(counter.__next__, []))]])
    assert [tree.lookup({}) for _ in range(WARM_UP)] == [None] + [0] * (WARM_UP - 1)
    assert next(counter) == WARM_UP


def test_the_frame_node_has_all_three_namespaces(frame_kind):
    def read(frame):
        view = sg.FrameExprNode().eval(frame)
        return view.f_locals["x"], view.f_globals.get("g"), view.f_builtins["len"]

    expected = (1, None if frame_kind == "dict" else 2, len)
    assert on_frame(frame_kind, read, {"x": 1}, {"g": 2}) == expected


def test_nodes_show_their_parts():
    constant = sg.ConstantExprNode(3)
    total = sg.BinaryExprNode(X, constant, "+")
    assert (total.name, total.operands) == ("+", (X, constant))
    assert (X.name, constant.value, sg.CallExprNode(len, [X]).value) == ("x", 3, len)
    assert sg.ExprNode is sg.ExprNodeBase
    assert isinstance(total, sg.ExprNode)
    assert all(part in total.stringify() for part in "x+3")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_gives_what_it_imports():
    module = types.ModuleType("importer")
    exec("import sys\nlazy from stat import ST_MODE\nframe = lambda: sys._getframe()", vars(module))
    owner = sg.ExternVarExprNode("module", module)
    for expr in [sg.GlobalVarExprNode("ST_MODE"), sg.AttributeExprNode(owner, "ST_MODE")]:
        tree = sg.GuardTree([[sg.ExprGuardNode(expr)], [sg.DummyGuardNode()]])
        assert {tree.lookup(module.frame()) for _ in range(20)} == {1}
        assert expr.eval(module.frame()) == 0
