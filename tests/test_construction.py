"""Every class: Paddle's keyword names, bad arguments, and objects that were never initialised."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
from checking import Object, local

import sotguard as sg

X = local("x")
GUARD = sg.TypeMatchGuard(int)
NODE = sg.DummyGuardNode()
LAYER = Object(training=True)
LINKS = {"next_guard_nodes": [NODE], "return_cache_index": 1}

# Good arguments, in their positional order.
ARGUMENTS = {
    sg.LambdaGuard: {"guard_check_fn": bool},
    sg.GuardGroup: {"guards": [GUARD]},
    sg.TypeMatchGuard: {"py_type": int},
    sg.InstanceCheckGuard: {"isinstance_obj": int},
    sg.IdMatchGuard: {"py_obj": LAYER},
    sg.WeakRefMatchGuard: {"func": local},
    sg.ValueMatchGuard: {"py_value": 1},
    sg.FloatCloseGuard: {"value": 1.0, "epsilon": 0.5},
    sg.LengthMatchGuard: {"length": 1},
    sg.RangeMatchGuard: {"range_obj": range(1)},
    sg.AttributeMatchGuard: {"obj": LAYER, "attr_name": "training"},
    sg.LayerMatchGuard: {"layer_obj": LAYER},
    sg.DtypeMatchGuard: {"dtype": np.dtype("f4")},
    sg.ShapeMatchGuard: {"shape": [1], "min_non_specialized_number": 2},
    sg.NumPyArrayShapeMatchGuard: {"shape": [1], "min_non_specialized_number": 2},
    sg.NumPyDtypeMatchGuard: {"dtype": np.dtype("f4")},
    sg.NumPyArrayValueMatchGuard: {"array": np.ones(1)},
    sg.IsNotDenseTensorHoldAllocationMatchGuard: {},
    sg.TensorMatchGuard: {"tensor": np.ones(1), "dynamic_dims": [0]},
    sg.KeysMatchGuard: {"keys": ["k"]},
    sg.HasKeyGuard: {"key": "k"},
    sg.LacksKeyGuard: {"key": "k"},
    sg.LacksAttributeGuard: {"attr_name": "a"},
    sg.FieldsMatchGuard: {"names": ["a"]},
    sg.ClassMatchGuard: {"cls": Object},
    sg.ConstantExprNode: {"value_ptr": 1},
    sg.ExternVarExprNode: {"var_name": "v", "value_ptr": 1},
    sg.LocalVarExprNode: {"var_name": "x"},
    sg.GlobalVarExprNode: {"var_name": "len"},
    sg.AttributeExprNode: {"var_expr": X, "attr_name": "real"},
    sg.FieldExprNode: {"var_expr": X, "field_name": "a"},
    sg.ItemExprNode: {"var_expr": X, "key_expr": X},
    sg.BinaryExprNode: {"lhs": X, "rhs": X, "op": "+"},
    sg.UnaryExprNode: {"expr": X, "op": "-"},
    sg.CallExprNode: {"func": len, "args": [X]},
    sg.FrameExprNode: {},
    sg.GuardNode: {"guard": GUARD, "exprs": [X], **LINKS},
    sg.ExprGuardNode: {"expr": X, **LINKS},
    sg.DummyGuardNode: {"return_true": True, **LINKS},
    sg.TensorDistMetaMatchGuardNode: {"dist_info": None, "exprs": [X, X], **LINKS},
    sg.AliasGuardNode: {"exprs": [X, X], **LINKS},
    sg.DistinctGuardNode: {"exprs": [X, X], **LINKS},
    sg.GuardTree: {"guard_chain_list": [[NODE]]},
}
BASES = [sg.GuardBase, sg.ExprNodeBase, sg.GuardNodeBase]

BAD_ARGUMENTS = [
    (sg.LambdaGuard, "guard_check_fn", [None, 1]),
    (sg.GuardGroup, "guards", [None, [None], [GUARD, X]]),
    (sg.TypeMatchGuard, "py_type", [None, 1, (int,), list[int]]),
    (sg.InstanceCheckGuard, "isinstance_obj", [None, 1, (int, 1), [int]]),
    (sg.WeakRefMatchGuard, "func", [None, 1]),
    (sg.FloatCloseGuard, "value", [None, "1"]),
    (sg.FloatCloseGuard, "epsilon", [None, -1.0, float("nan")]),
    (sg.LengthMatchGuard, "length", [None, -1, 1.5, 2**70]),
    (sg.RangeMatchGuard, "range_obj", [None, [0], slice(1)]),
    (sg.AttributeMatchGuard, "attr_name", [None, 1, b"training"]),
    (sg.DtypeMatchGuard, "dtype", [None, 1, Object()]),
    (sg.ShapeMatchGuard, "shape", [None, 1, [1.5], [True], [2**70]]),
    (sg.ShapeMatchGuard, "min_non_specialized_number", [None, 1.5]),
    (sg.NumPyArrayShapeMatchGuard, "shape", [None, [1.5]]),
    (sg.NumPyDtypeMatchGuard, "dtype", [None, 1, Object()]),
    (sg.NumPyArrayValueMatchGuard, "array", [None, Object()]),
    (sg.TensorMatchGuard, "tensor", [None, [1]]),
    (sg.TensorMatchGuard, "dynamic_dims", [None, [1], [-2], ["0"]]),
    (sg.KeysMatchGuard, "keys", [None]),
    (sg.LacksAttributeGuard, "attr_name", [None, 1]),
    (sg.FieldsMatchGuard, "names", [None]),
    (sg.ClassMatchGuard, "cls", [None, LAYER]),
    (sg.ExternVarExprNode, "var_name", [None]),
    (sg.LocalVarExprNode, "var_name", [None, 1]),
    (sg.GlobalVarExprNode, "var_name", [None, b"x"]),
    (sg.AttributeExprNode, "var_expr", [None, "x", GUARD]),
    (sg.AttributeExprNode, "attr_name", [None]),
    (sg.FieldExprNode, "field_name", [None]),
    (sg.ItemExprNode, "key_expr", [None, 0]),
    (sg.BinaryExprNode, "lhs", [None]),
    (sg.BinaryExprNode, "rhs", [None]),
    (sg.BinaryExprNode, "op", [None, "", "and", "not", "+\0"]),
    (sg.UnaryExprNode, "expr", [None]),
    (sg.UnaryExprNode, "op", [None, "*"]),
    (sg.CallExprNode, "func", [None]),
    (sg.CallExprNode, "args", [None, [None]]),
    (sg.GuardNode, "guard", [None, bool, NODE]),
    (sg.GuardNode, "exprs", [None, X, [], [None], [X, X]]),
    (sg.GuardNode, "next_guard_nodes", [1, [None], [GUARD]]),
    (sg.GuardNode, "return_cache_index", ["0", 1.5]),
    (sg.ExprGuardNode, "expr", [None, NODE]),
    (sg.TensorDistMetaMatchGuardNode, "exprs", [[], [X], [X, None]]),
    (sg.AliasGuardNode, "exprs", [None, [X, None]]),
    (sg.DistinctGuardNode, "exprs", [None, [X, None]]),
    (sg.GuardTree, "guard_chain_list", [None, 1]),
]


def by_name(value):
    return getattr(value, "__name__", value if isinstance(value, str) else "")


def build(cls):
    return cls(*ARGUMENTS[cls].values())


def test_every_class_is_listed():
    assert {
        cls for base in BASES for cls in base.__subclasses__() if cls.__name__ in sg.__all__
    } | {sg.GuardTree} == set(ARGUMENTS)


@pytest.mark.parametrize("cls", ARGUMENTS, ids=by_name)
def test_keywords_mean_what_positions_mean(cls):
    assert repr(cls(**ARGUMENTS[cls])) == repr(build(cls))
    assert " object at 0x" not in repr(build(cls)).replace(repr(LAYER), "")
    assert cls.__doc__


@pytest.mark.parametrize(("cls", "name", "values"), BAD_ARGUMENTS, ids=by_name)
def test_a_bad_argument_is_named(cls, name, values):
    for value in values:
        with pytest.raises((TypeError, ValueError), match=name):
            cls(**{**ARGUMENTS[cls], name: value})


@pytest.mark.parametrize("chains", [[[]], [None], [[None]], [[GUARD]], [NODE]], ids=str)
def test_a_bad_chain_is_refused(chains):
    with pytest.raises((TypeError, ValueError), match="chain"):
        sg.GuardTree(chains)


@pytest.mark.parametrize("base", BASES, ids=by_name)
def test_a_base_class_cannot_be_built(base):
    with pytest.raises(TypeError):
        base()


def uses(instance):
    """Every way to call on the object, or to hand it to another."""
    if isinstance(instance, sg.GuardBase):
        yield lambda: instance.check(1)
        yield lambda: instance.expected
        yield lambda: sg.GuardGroup([instance])
        yield lambda: sg.GuardNode(instance, [X])
    elif isinstance(instance, sg.ExprNodeBase):
        yield lambda: instance.eval({})
        yield lambda: instance.operands
        yield instance.stringify
        yield lambda: sg.UnaryExprNode(instance, "-")
        yield lambda: sg.GuardNode(GUARD, [instance])
    elif isinstance(instance, sg.GuardNodeBase):
        yield lambda: instance.lookup({})
        yield lambda: instance.check({})
        yield lambda: instance.guard
        yield lambda: instance.next_guard_nodes
        yield lambda: sg.GuardTree([[instance]])
        yield lambda: sg.DummyGuardNode(True, [instance])
    else:
        yield lambda: instance.lookup({})
        yield lambda: instance.add_guard_chain([NODE])
        yield lambda: instance.chains
        yield lambda: len(instance)
        yield instance.stringify
        yield lambda: sg._core.CompiledGuard(instance)


@pytest.mark.parametrize("cls", [*ARGUMENTS, *BASES], ids=by_name)
def test_an_object_that_was_never_initialised_raises(cls):
    instance = cls.__new__(cls)
    for use in uses(instance):
        with pytest.raises((TypeError, ValueError, RuntimeError)):
            use()
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        repr(instance)


def test_a_second_init_changes_nothing():
    guard, node = sg.ValueMatchGuard(1), local("x")
    tree = sg.GuardTree([[sg.GuardNode(guard, [node])]])
    for instance, argument in [(guard, 2), (node, "y"), (tree, [])]:
        with contextlib.suppress(TypeError):
            instance.__init__(argument)
    assert guard.check(1)
    assert node.eval({"x": 1}) == 1
    assert tree.lookup({"x": 1}) == 0


@pytest.mark.parametrize("cls", [sg.ValueMatchGuard, sg.GuardNode, sg.GuardTree], ids=by_name)
def test_copying_and_pickling_are_refused(cls):
    for duplicate in (copy.copy, pickle.dumps, lambda value: pickle.dumps(value, 0)):
        with pytest.raises(TypeError):
            duplicate(build(cls))


@pytest.mark.parametrize(
    "method",
    [sg.TypeMatchGuard.check, sg.GuardNode.lookup, sg.GuardTree.lookup, sg.LocalVarExprNode.eval],
    ids=by_name,
)
def test_a_method_refuses_another_classes_object(method):
    for instance in (None, 1, sg.GuardedCache()):
        with pytest.raises(TypeError):
            method(instance, {})


def test_a_class_cannot_be_extended_or_swapped():
    with pytest.raises(TypeError):
        type("IsInt", (sg.TypeMatchGuard,), {})
    with pytest.raises(TypeError):
        sg.TypeMatchGuard(int).__class__ = sg.GuardTree


@pytest.mark.parametrize("name", ["", "a b", "é", "a\0b", "\ud800"], ids=ascii)
def test_any_string_is_a_name(name):
    node = sg.AttributeExprNode(sg.LocalVarExprNode(name), name)
    assert node.eval({name: Object(**{name: 5})}) == 5
    assert node.name == name


def test_the_base_of_the_base_classes_has_no_instances():
    base = sg.GuardBase.__base__
    for cls in [base, type("Derived", (base,), {})]:
        with pytest.raises(TypeError, match="cannot create"):
            cls()
