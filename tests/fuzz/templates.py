"""Random templates: each mode of make_guard must agree with Python's reading of `inlined_expr`."""

import random
import types
from collections import Counter

from frame_kinds import FRAME_KINDS, Proxy, on_frame

import sotguard as sg

FRAMES_PER_EPISODE = 12

FREE_VARS = {"T": int, "KINDS": (str, list), "LIMIT": 2, "table": {"k": 1, 0: None}}
ROOTS = [
    *["frame.f_locals['x']", 'frame.f_locals["y"]', "frame.f_locals['x'].a"] * 3,
    *("frame.f_globals['g']", "frame.f_globals['len']", "frame.f_locals['missing']"),
    *("1", "-1", "0.5", "'k'", "None", "(1, 2)", "LIMIT", "table"),
]
OPERATORS = [*"+-*/%&|^<>@", "//", ">>", "<=", ">=", "==", "==", "!=", "in", "not in", "and", "or"]
# Each `?` becomes a sub-expression or more text. None compares the identity of a temporary.
SHAPES = [
    *(f"? {op} ?" for op in OPERATORS),
    *("?.a", "?.real", "?[0]", "?[-1]", "?['k']", "?[?]", "?[1:]", "?[::-1][0]", "getattr(?, 'a')"),
    *("-?", "~?", "not ?", "bool(?)", "len(?)", "len(?) == 2", "len(?) == True", "? ** 2"),
    *("type(?) is T", "type(?) is not T", "T is type(?)", f"id(type(?)) == {id(int)}"),
    *("? is None", "? is not None", "? is table", "'k' in ?", "0 not in ?", "type(?) is type(?)"),
    *("isinstance(?, T)", "isinstance(?, KINDS)", "isinstance(?, (T, str))", "isinstance(?, ?)"),
    *("hasattr(?, 'a')", "not hasattr(?, 'a')", "0 <= ? < ?", "? == ? != ? in ?", "? if ? else ?"),
    *("? and ? and ?", "not (? and ?)", "? or ? and ?", "(?, ?)", "[?, *?]", "{{'k': ?}}"),
    *("max(?, ?, key=bool)", "all(v == ? for v in ?)", "[T for T in ? if T]", "(lambda v: ?)(?)"),
    *("[frame for frame in (1, 2)] == ?", "list(zip(iter(?), iter(?)))", "? == '{{0}}\\0'"),
    *("? == [1, 2]", "? in {{1, 'k'}}", "? not in [0, None]", "? in (?, T)", "list(?) == ['k', 0]"),
    *("?.get('k')", "?.get(0, 2)", "?.keys()", "?.startswith('a')", "tuple(?)", "callable(?)"),
    *("[? for v in ? for w in ? if ?]", "(lambda v=?: v or ?)()"),
]
LEAVES = [0, 1, 2, -1, True, 0.5, None, "k", "ab", "", (1, 2), ()]


def random_value(rng, depth=2):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(LEAVES)
    first, second = random_value(rng, depth - 1), random_value(rng, depth - 1)
    return rng.choice([[first, second], {"k": first, 0: second}, types.SimpleNamespace(a=first)])


def random_template(rng, slots, depth):
    pieces = rng.choice(SHAPES).split("?")
    template = pieces[0]
    for piece in pieces[1:]:
        nested = depth > 0 and rng.random() < 0.25
        filling = f"({random_template(rng, slots, depth - 1)})" if nested else None
        template += (filling or f"{{{rng.randrange(slots)}}}") + piece
    return template


def random_expressions(rng):
    pool = [sg.StringifiedExpression(root, [], FREE_VARS) for root in rng.sample(ROOTS, 4)]
    for _ in range(rng.randint(1, 5)):
        sub_exprs = rng.choices(pool, k=2)
        template = random_template(rng, 2, 1)
        # Inlined under a comprehension's own `T`, a sub-expression's `T` would mean something else.
        if "for T" not in template or "T" not in "".join(e.inlined_expr for e in sub_exprs):
            pool.append(sg.StringifiedExpression(template, sub_exprs, FREE_VARS))
    return pool[-rng.randint(1, 2) :]


def run_episode(seed):
    rng, counts = random.Random(seed), Counter()
    expressions = random_expressions(rng)
    guards = [sg.make_guard(expressions, mode) for mode in ("native", "string", "strict")]
    plain = eval(guards[0].inlined_expr, dict(FREE_VARS))
    kind = rng.choice(FRAME_KINDS)
    variables = {"x": random_value(rng), "y": random_value(rng)}
    global_vars = {} if kind == "dict" else {"g": random_value(rng)}
    for _ in range(FRAMES_PER_EPISODE):
        variables[rng.choice("xy")] = random_value(rng)
        frame = Proxy(variables, global_vars)
        try:
            expected = bool(plain(frame))
        except Exception:
            expected = False
        for guard in [*guards, *guards[:1] * 4 * expected]:
            answer = on_frame(kind, guard, variables, global_vars)
            assert answer is expected, (guard.inlined_expr, guard.expr, variables, global_vars)
        counts.update({"template checks": 1, "template hits": expected})
    return counts
