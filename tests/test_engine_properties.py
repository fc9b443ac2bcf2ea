"""The engine against a plain Python reading of random chains, which Hypothesis can shrink."""

import copy
import operator

from frame_kinds import FRAME_KINDS, on_frame
from fuzz.oracle import fingerprint
from hypothesis import given, settings
from hypothesis import strategies as st

import sotguard as sg

LEAVES = st.sampled_from([0, 1, 2, True, 1.0, 0.0, -0.0, float("nan"), 2**64, "a", "b", None])
KEYS = st.sampled_from([0, 1, -1, "a"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=2) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner)
    ),
    max_leaves=5,
)
NAMES = st.sampled_from(["x", "free"])
PATHS = st.tuples(NAMES, st.lists(KEYS, max_size=2))
OPERATORS = {"<": operator.lt, "==": operator.eq, "-": operator.sub, "//": operator.floordiv}
CHECKS = st.one_of(
    st.tuples(st.just("value"), PATHS, VALUES),
    st.tuples(st.just("type"), PATHS, st.sampled_from([int, bool, float, list, dict])),
    st.tuples(st.just("length"), PATHS, st.integers(0, 2)),
    st.tuples(st.just("lacks"), PATHS, KEYS),
    st.tuples(st.sampled_from(list(OPERATORS)), PATHS, PATHS),
)
GUARDS = {
    "value": (sg.ValueMatchGuard, lambda a, b: fingerprint(a) == fingerprint(b)),
    "type": (sg.TypeMatchGuard, lambda value, cls: type(value) is cls),
    "length": (sg.LengthMatchGuard, lambda value, size: len(value) == size),
    "lacks": (sg.LacksKeyGuard, lambda value, key: key not in value),
}
STEPS = st.one_of(
    st.tuples(st.just("add"), st.lists(CHECKS, min_size=1, max_size=3)),
    st.tuples(st.just("compile"), st.lists(PATHS, min_size=1, max_size=3)),
    st.tuples(st.just("assign"), st.tuples(PATHS, VALUES)),
)


def expr(path):
    node = sg.LocalVarExprNode(path[0])
    for key in path[1]:
        node = sg.ItemExprNode(node, sg.ConstantExprNode(key))
    return node


def guard_node(kind, path, argument):
    if kind in GUARDS:
        return sg.GuardNode(GUARDS[kind][0](argument), [expr(path)])
    return sg.ExprGuardNode(sg.BinaryExprNode(expr(path), expr(argument), kind))


def reach(path, variables):
    """Follows the path as far as it goes: the container, key and path of its last good step."""
    owner, key, keys = variables, path[0], []
    for following in path[1]:
        try:
            owner[key][following]
        except (LookupError, TypeError):
            break
        owner, key = owner[key], following
        keys.append(key)
    return owner, key, (path[0], keys)


def read(path, variables):
    value = variables[path[0]]
    for key in path[1]:
        value = value[key]
    return value


def holds(kind, path, argument, variables):
    try:
        if kind in GUARDS:
            return GUARDS[kind][1](read(path, variables), argument)
        return bool(OPERATORS[kind](read(path, variables), read(argument, variables)))
    except Exception:
        return False


@settings(max_examples=200)
@given(st.sampled_from(FRAME_KINDS), VALUES, VALUES, st.lists(STEPS, min_size=4, max_size=12))
def test_lookup_is_the_first_chain_that_holds(kind, x, free, steps):
    variables = copy.deepcopy({"x": x, "free": free})
    tree, chains = sg.GuardTree(), []
    for action, argument in steps:
        if action == "assign":
            owner, key, _ = reach(argument[0], variables)
            if isinstance(owner, list | dict):
                owner[key] = copy.deepcopy(argument[1])
        else:
            if action == "compile":
                found = [reach(path, variables) for path in argument]
                argument = [("value", at, copy.deepcopy(owner[key])) for owner, key, at in found]
            chains.append(argument)
            tree.add_guard_chain([guard_node(*check) for check in argument])
        hits = [all(holds(*check, variables) for check in chain) for chain in chains]
        for _ in range(6):
            answer = on_frame(kind, tree.lookup, variables)
            assert answer == (hits.index(True) if any(hits) else None)
