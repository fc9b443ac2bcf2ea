"""StringifiedExpression and make_guard."""

import builtins
import enum
import functools
import gc
import itertools
import sys
import typing
import weakref
from collections import Counter, defaultdict

import numpy as np
import pytest
from checking import Object, raising
from frame_kinds import WARM_UP, Proxy, on_frame

import sotguard as sg
from sotguard import FasterStringifiedExpression as Faster
from sotguard import StringifiedExpression as Expr

X, Y = (Expr(f"frame.f_locals['{name}']", [], {}) for name in "xy")
Color = enum.Enum("Color", "RED GREEN")


@pytest.fixture(params=["native", "string", "strict"])
def mode(request):
    return request.param


def answer(guard, **variables):
    (result,) = {guard(variables) for _ in range(WARM_UP)}
    assert type(result) is bool
    return result


def python_calls(guard, frame):
    """How many Python functions the guard runs."""
    calls = []
    previous = sg.set_eval_frame(calls.append)
    try:
        hit = guard(frame)
    finally:
        sg.set_eval_frame(previous)
    assert hit
    return len(calls)


@pytest.mark.parametrize(
    ("template", "inner", "inlined"),
    [
        ("{}.a[0]", "v", "v.a[0]"),
        ("{0} + {0}", "f(v)", "f(v) + f(v)"),
        ("{} * 2", "v + 1", "(v + 1) * 2"),
        ("{} * 2", "(v + 1)", "(v + 1) * 2"),
        ("{} * 2", "(v) + (1)", "((v) + (1)) * 2"),
        ("{} ** 2", "-1", "(-1) ** 2"),
        ("{0}.real + {0}", "1", "(1).real + 1"),
        ("f({})", "1, 2", "f((1, 2))"),
        ("{} == '{{}}'", "'{{0}}'", "'{0}' == '{}'"),
    ],
)
def test_inlined_expr(template, inner, inlined):
    assert Expr(template, [Expr(inner, [], {})], {}).inlined_expr == inlined


def test_attributes(mode):
    term = Faster("{} == n", sg.ValueMatchGuard(1), [X], {"n": 1})
    guard = sg.make_guard([term, Expr("{} or {}", [X, Y], {})], mode)
    assert (term.free_vars, term.sub_exprs, term.expr_template) == ({"n": 1}, [X], "{} == n")
    assert "frame.f_locals['x'] == n" in repr(term)
    assert guard.inlined_expr == (
        "lambda frame: frame.f_locals['x'] == n and (frame.f_locals['x'] or frame.f_locals['y'])"
    )
    assert guard.expr.count("'x'") == 1
    assert eval(guard.expr, {"n": 1})(Proxy({"x": 1}, {}))


def test_union_free_vars():
    first = {"a": 1, "b": 1}
    assert sg.union_free_vars(first, {"b": 2}) == {"a": 1, "b": 2}
    assert first == {"a": 1, "b": 1}
    assert sg.union_free_vars() == {}


def test_no_expressions_always_hit(mode):
    guard = sg.make_guard([], mode)
    assert answer(guard)
    assert guard.expr == guard.inlined_expr == "lambda frame: True"


def test_native_is_the_default_and_is_compiled():
    assert type(sg.make_guard([X])) is sg._core.CompiledGuard


NATIVE_TERMS = [
    ("type({0}) is int and {0} == 1", 1, True),
    (f"id(type({{}})) == {id(str)}", "s", b"s"),
    ("len({}) == 3", "abc", "ab"),
    ("len({}.shape) == 2", np.ones((1, 1)), np.ones(1)),
    ("{}.shape == (2, 3)", np.ones((2, 3)), np.ones((3, 2))),
    ("{} == ((), (-1,), 'a')", ((), (-1,), "a"), ((), -1, "a")),
    ("(1, 'a') in {0} and {0}[1, 'a']", {(1, "a"): True}, {(1, "a"): False}),
    ("isinstance({}, (int, str))", True, 1.0),
    ("{} is None", None, 0),
    ("{} is not None", 0, None),
    ("{} is np.nan", np.nan, float("nan")),
    ("0 <= {} < 5", 4, 5),
    ("(({0} * 0.5) > 2) and not {0} % 2", 8, 7),
    ("bool(-{0}[-1] ** 2 + 4)", [1], [2]),
    ("'k' in {0} and 'j' not in {0}", {"k": 0}, {"k": 0, "j": 0}),
    ("not hasattr({}, 'a')", Object(), Object(a=1)),
    ("getattr({}, 'a-b') == 'text'", Object(**{"a-b": "text"}), Object()),
]


@pytest.mark.parametrize(
    ("template", "hit", "miss"), NATIVE_TERMS, ids=[t[0] for t in NATIVE_TERMS]
)
def test_common_terms_run_no_python(template, hit, miss):
    guard = sg.make_guard([Expr(template, [X], {"np": np})])
    assert answer(guard, x=hit)
    assert not answer(guard, x=miss)
    assert python_calls(guard, {"x": hit}) == 0


@pytest.mark.parametrize(
    ("template", "hit", "miss"),
    [
        ("{} == 1", 1.0, 2),
        ("{} in (1, 2)", 2, 3),
        ("{}[1:] == 'b'", "ab", "ba"),
        ("{}[..., ::2].sum() == 2", np.ones(4), np.ones(5)),
        ("{0} is None or {0}.a", None, Object(a=0)),
        ("all(v > len({0}) for v in {0})", [3, 4], [2, 3]),
        ("f'{{{0}!r:>4}}' == \" 'a'\"", "a", "b"),
        ("sorted({}, key=lambda v: -v) == [2, 1]", [1, 2], [1, 3]),
        ("len(*{}) == 2", ["ab"], ["a", "b"]),
        ("any(v for v in {0}) and not all(v for v in {0})", [1, 0], [1, 1]),
        ("list(zip(iter({0}), iter({0}))) == [(1, 1)]", [1], [1, 1]),
        ("2 in (v + 1 for v in {})", [1], [2]),
        ("2 not in map(abs, {})", [-1], [-2]),
        ("{} == (*'ab', 1)", ("a", "b", 1), ("ab", 1)),
        ("(1, 2).index({}) == 1", 2, 1),
        ("{} == '#fff'", "#fff", "#000"),
        ("not ({}.missing == 1)", Object(missing=2), Object()),
        ("{} == '_slot0'", "_slot0", "x"),
        ("{} == '\\x000\\x00'", "\x000\x00", "x"),
        ("{} == -inf", float("-inf"), 0.0),
    ],
)
def test_terms_mean_what_python_means(mode, template, hit, miss):
    guard = sg.make_guard([Expr(template, [X], {})], mode)
    assert answer(guard, x=hit)
    assert not answer(guard, x=miss)
    assert not answer(guard)


def test_templates_of_paddles_translator(mode):
    def closure(value):
        return lambda: value

    function, layer, array = closure(3), Object(training=True), np.ones((2, 3), "float32")
    cell = Expr("{}.__closure__[0].cell_contents", [Expr("{}['f']", [X], {})], {})
    item = {key: Expr(f"{{}}[{key!r}]", [X], {}) for key in ("f", "layer", "array", "color")}
    terms = [
        Faster("isinstance({}, dict)", sg.InstanceCheckGuard(dict), [X], {}),
        Faster("len({}) == 4", sg.LengthMatchGuard(4), [X], {}),
        Faster(f"id(type({{0}})) == {id(int)} and {{0}} == 3", sg.ValueMatchGuard(3), [cell], {}),
        Faster(
            "__f() is not None and {} == __f()",
            sg.WeakRefMatchGuard(function),
            [item["f"]],
            {"__f": weakref.ref(function)},
        ),
        Faster(
            f"id({{0}}) == {id(layer)} and {{0}}.training == True",
            sg.LayerMatchGuard(layer),
            [item["layer"]],
            {},
        ),
        Faster(
            "{}.dtype == np.float32",
            sg.NumPyDtypeMatchGuard(array.dtype),
            [item["array"]],
            {"np": np},
        ),
        Expr("{}.shape[0] >= 1", [item["array"]], {}),
        Faster("{} == __e.RED", sg.ValueMatchGuard(Color.RED), [item["color"]], {"__e": Color}),
        Expr("{} == len", [Expr("builtins.__dict__['len']", [], {"builtins": builtins})], {}),
        Expr("{}.__globals__['Color'] == C", [item["f"]], {"C": Color}),
        Expr("bool({})", [Expr("not({})", [Expr("({} % {})", [cell, cell], {})], {})], {}),
        Expr("{}({}, base={}) == 3", [Expr(text, [], {}) for text in ("int", "'11'", "2")], {}),
    ]
    guard = sg.make_guard(terms, mode)
    good = {"f": function, "layer": layer, "array": array, "color": Color.RED}
    bad = {"f": closure(3), "layer": Object(), "array": array[:0], "color": Color.GREEN}
    assert answer(guard, x=good)
    for key, value in bad.items():
        assert not answer(guard, x={**good, key: value})


def test_expressions_taken_from_paddle(monkeypatch):
    paddle = pytest.importorskip("paddle")
    from paddle.jit.sot import symbolic_translate
    from paddle.jit.sot.opcode_translator.executor import function_graph

    def convert(theirs):
        return Expr(theirs.expr_template, map(convert, theirs.sub_exprs), theirs.free_vars)

    compared, paddles_make_guard = [], function_graph.make_guard

    def make_guard(expressions):
        theirs = paddles_make_guard(expressions)
        ours = sg.make_guard(map(convert, expressions), "strict")

        @functools.wraps(theirs)
        def both(frame):
            compared.append((ours(frame), bool(theirs(frame))))
            return compared[-1][1]

        return both

    def model(tensor, layer, options):
        return layer(tensor) * options["scale"] + len(options["tags"])

    monkeypatch.setattr(function_graph, "make_guard", make_guard)
    layer = paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.ReLU())
    for rows, scale in [(1, 0.5), (1, 0.5), (3, 0.5), (1, 1.5), (3, 0.5)]:
        symbolic_translate(model)(paddle.ones([rows, 2]), layer, {"scale": scale, "tags": ["a"]})
    assert set(compared) == {(True, True), (False, False)}


def test_every_kind_of_frame(mode, frame_kind):
    terms = [Expr("{} == 1", [X], {}), Expr("frame.f_locals.get('free') == 2", [], {})]
    guard = sg.make_guard(terms, mode)
    assert on_frame(frame_kind, guard, {"x": 1, "free": 2})
    assert not on_frame(frame_kind, guard, {"x": 1, "free": 3})
    with pytest.raises(TypeError, match="frame"):
        guard(None)


@pytest.mark.parametrize("kind", ["proxy", "real", "hook"])
def test_f_globals_does_not_reach_the_builtins(mode, kind):
    guard = sg.make_guard([Expr("frame.f_globals['len'] is len", [], {})], mode)
    assert on_frame(kind, guard, {}, {"len": len})
    assert not on_frame(kind, guard, {}, {})


@pytest.mark.parametrize("mode", ["native", "string"])
@pytest.mark.parametrize(
    "template",
    [
        *("{0} == {0}", "{0} if {0} else {0}", "{1} or {0}", "{1} < 1", "max({0}, 0) == {0}"),
        *("{1} and {0} or {0} and {0}", "[{0} for _ in 'ab'] == [1, {0}]"),
    ],
)
def test_a_shared_sub_expression_is_evaluated_once(mode, template):
    reads = []
    owner = type("Owner", (), {"p": property(lambda _: reads.append(1) or 1)})()
    shared = Expr("{}.p", [X], {})
    terms = [Expr(template, [shared, Y], {}), Expr("{} == 1", [shared], {})]
    assert sg.make_guard(terms, mode)({"x": owner, "y": 0})
    # In native mode, a path is read again after Python has run.
    python_terms = sum(word in template for word in (" or ", " if ", "max", " for ", "["))
    assert 1 <= len(reads) <= 1 + python_terms * (mode == "native")


@pytest.mark.parametrize("items", ["(v for v in {})", "iter({})", "{}.__iter__()", "0 or iter({})"])
def test_equal_sub_expressions_do_not_share_an_iterator(mode, items):
    terms = [Expr(template, [Expr(items, [X], {})], {}) for template in ("any({})", "all({})")]
    guard = sg.make_guard(terms, mode)
    assert answer(guard, x=[1, 1])
    assert not answer(guard, x=[0, 1])


class Fresh:
    """Gives new iterators on each reading."""

    def __init__(self, *items):
        self.items = items

    @property
    def it(self):
        return iter(self.items)

    @property
    def pair(self):
        return self.it, self.it

    def __getitem__(self, key):
        return self.it

    def __neg__(self):
        return self.it


@pytest.mark.parametrize(
    "template",
    [
        *("any({0}) and all({1})", "any({0}) == all({1})", "list(zip({0}, {1})) == [(0, 1)]"),
        *("list({0}) != list({1})", "{0}.__next__() < {1}.__next__()", "[*{0}] and not [*{1}]"),
        *("{0} is {1}", "not {0} is not {1}", "{0} == {1}", "{0} in [{1}]", "({0},) == ({1},)"),
        *("0 or any({0}) and all({1})", "any(v for v in {0}) == all(v for v in {1})"),
    ],
)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((path, path) for path in ("{}.it", "{}[0]", "(-{})", "{}.pair[0]")),
        *(("{}.it", "getattr({}, 'it')"), ("{}.pair[0]", "{}.pair[-2]"), ("{}[0]", "{}[zero]")),
    ],
)
def test_each_spelling_of_a_path_gets_its_own_iterator(mode, template, first, second):
    names = {"zero": 0}
    apart = Expr(template, [Expr(path, [X], names) for path in (first, second)], {})
    whole = Expr(apart.inlined_expr, [], names)
    for expression in apart, whole:
        assert not answer(sg.make_guard([expression], mode), x=Fresh(0, 1))
        negated = Expr("not {}", [expression], {})
        assert answer(sg.make_guard([negated], mode), x=Fresh(0, 1))


def test_two_dimensions_of_one_array_are_compared_natively():
    guard = sg.make_guard([Expr("{0}.shape[0] == {0}.shape[1]", [X], {})])
    frames = [Object(f_locals={"x": np.ones([2, n])}, f_globals={}) for n in (2, 3)]
    calls = []
    sys.setprofile(lambda _, event, __: calls.append(event) if event == "call" else None)
    try:
        answers = list(map(guard, frames))
    finally:
        sys.setprofile(None)
    assert (answers, calls) == ([True, False], [])


def test_a_method_is_called_each_time_that_it_is_spelt(mode):
    guard = sg.make_guard([Expr("{0}.pop(0) < {0}.pop(0)", [X], {})], mode)
    turns = itertools.count()
    assert answer(guard, x=Object(pop=lambda _: next(turns)))
    assert not answer(guard, x=Object(pop=abs))
    assert not answer(guard, x=None)


def test_hasattr_holds_for_a_false_attribute(mode):
    guard = sg.make_guard([Expr("hasattr({}, 'mask')", [X], {})], mode)
    assert answer(guard, x=Object(mask=None))
    assert not answer(guard, x=Object())


def test_each_flat_iterator_of_an_array_is_its_own(mode):
    guard = sg.make_guard([Expr("any({0}.flat) and all({0}.flat)", [X], {})], mode)
    assert answer(guard, x=np.array([1, 1]))
    assert not answer(guard, x=np.array([0, 1]))


@pytest.mark.parametrize(
    "template",
    [
        *("all(v == {1} for v in {0})", "not [v for v in {0} if v != {1}]"),
        *("not [w for v in {0} for w in [{1}] if w != v]", "all(map(lambda v: v == {1}, {0}))"),
        "f'{{{0} and {0}[0] - {1} or 0}}' == '0'",
    ],
)
def test_a_sub_expression_in_a_loop_with_no_items_is_skipped(mode, template):
    guard = sg.make_guard([Expr(template, [X, Expr("{}.a", [Y], {})], {})], mode)
    assert answer(guard, x=[], y=None)
    assert answer(guard, x=[1, 1], y=Object(a=1))
    assert not answer(guard, x=[2], y=Object(a=1))
    assert not answer(guard, x=[1], y=None)


@pytest.mark.parametrize("template", ["{0} + 1 if {1} else {0} - 1", "{1} and {0} + 1 or {0} - 1"])
def test_reuse_under_nested_conditions_is_written_once(mode, template):
    total = X
    for _ in range(14):
        total = Expr(template, [total, Y], {})
    guard = sg.make_guard([Expr("{} == 114", [total], {})], mode)
    assert len(guard.expr) < 4000
    assert answer(guard, x=100, y=True)
    assert answer(guard, x=128, y=False)
    assert not answer(guard, x=100, y=False)


def test_isinstance_fails_only_on_reaching_a_class_that_it_rejects(mode):
    class Unchecked(typing.Protocol):
        def method(self): ...

    guard = sg.make_guard([Expr("isinstance({}, (int, U))", [X], {"U": Unchecked})], mode)
    assert answer(guard, x=1)
    assert not answer(guard, x="a")


def test_a_sub_expression_is_skipped_where_python_skips_it(mode):
    field = Expr("{}.a", [X], {})
    terms = [Expr("{} is None or {} > 0", [X, field], {}), Expr("{} or {} == 1", [Y, field], {})]
    guard = sg.make_guard(terms, mode)
    assert answer(guard, x=None, y=True)
    assert answer(guard, x=Object(a=1), y=False)
    assert not answer(guard, x=None, y=False)
    assert not answer(guard, x=Object(a=2), y=False)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{0} == 0 or {0} == 2", False),
        ("{0} == 0 or {0} == 1", True),
        ("({0} if {0} > 0 else 0) == 2", False),
        ("0 < {0} + 0 < {0} is not None", False),
    ],
)
@pytest.mark.parametrize("mode", ["native", "string"])
def test_a_branch_uses_the_value_that_its_condition_saw(mode, template, expected):
    counter = Object(numbers=iter(range(1, 9)))
    guard = sg.make_guard([Expr(template, [Expr("next({}.numbers)", [X], {})], {})], mode)
    assert guard({"x": counter}) is expected


def test_the_end_of_a_chained_comparison_is_skipped_where_python_skips_it(mode):
    reads = []
    owner = type("Owner", (), {"p": property(lambda _: reads.append(1) or 1)})()
    guard = sg.make_guard([Expr("{} in (1, 2) != {}.p", [Y, X], {})], mode)
    assert (guard({"x": owner, "y": 0}), reads) == (False, [])
    assert guard({"x": owner, "y": 1})


def test_each_expression_has_its_own_names(mode):
    terms = [
        Expr("{} == v", [X], {"v": 1}),
        Expr("{} == v + _0", [Y], {"v": 2, "_0": 0}),
        Expr("len({}) == 5", [X], {"len": lambda _: 5}),
        Expr("all(v == {} for v in [1] for frame in [0])", [Expr("v * {}", [X], {"v": 1})], {}),
    ]
    guard = sg.make_guard(terms, mode)
    assert answer(guard, x=1, y=2)
    assert not answer(guard, x=2, y=2)


def test_a_name_may_come_from_another_expression_if_that_is_unambiguous(mode):
    borrower, lender = Expr("{} == v", [X], {}), Expr("v", [], {"v": 1})
    assert answer(sg.make_guard([borrower, lender], mode), x=1)
    for others in ([], [lender, Expr("v", [], {"v": 2})]):
        with pytest.raises(ValueError, match="'v'"):
            sg.make_guard([borrower, *others], mode)


def test_names_are_bound_when_the_guard_is_built_and_their_objects_stay_live(mode):
    term = Expr("{} == limits[0]", [X], {"limits": [1]})
    guard = sg.make_guard([term], mode)
    limits, term.free_vars["limits"] = term.free_vars["limits"], [5]
    assert answer(guard, x=1)
    limits[0] = 2
    assert answer(guard, x=2)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, MemoryError])
def test_errors_that_propagate(mode, error):
    with pytest.raises(error):
        sg.make_guard([Expr("f()", [], {"f": raising(error)})], mode)({})


@pytest.mark.parametrize(
    "template",
    [
        *("{}['k'] == 0", "0 or {}['k'] == 0", "all({}[k] == 0 for k in 'k')"),
        *("(lambda d: d['k'])({}) == 0", "f'{{{}[\"k\"]}}' == '0'", "0 or [{}][0]['k'] == 0"),
    ],
)
def test_nothing_is_inserted_in_a_defaultdict(mode, template):
    guard, table = sg.make_guard([Expr(template, [X], {})], mode), defaultdict(int)
    assert not answer(guard, x=table)
    assert not table
    assert answer(guard, x=defaultdict(int, k=0))
    assert answer(guard, x=Counter())
    assert answer(guard, x=type("Own", (defaultdict,), {"__missing__": lambda *_: 0})())


def test_strict_mode_names_the_term_that_disagrees():
    loose = Faster("{} == 1", sg.ValueMatchGuard(1), [X], {})
    terms = [Expr("{} >= 0", [X], {}), loose, Y]
    assert sg.make_guard(terms, "string")({"x": True, "y": True})
    assert not sg.make_guard(terms, "native")({"x": True, "y": True})
    for y in (True, False):
        with pytest.raises(sg.GuardMismatchError, match=r"string guard hits.*: \S+ == 1$"):
            sg.make_guard(terms, "strict")({"x": True, "y": y})
    with pytest.raises(sg.GuardMismatchError, match="native guard hits"):
        sg.make_guard([Faster("not {}", sg.TypeMatchGuard(int), [X], {})], "strict")({"x": 1})


@pytest.mark.parametrize(
    "template",
    [
        *("", "{} ==", "x = {}", "{}); (1", "{", "{name}", "{0.a}", "{0!r}", "{} + {0}", "{1}"),
        *(
            "'{}'",
            "x.{}",
            "1 # {}",
            "(v := {})",
            "(yield {})",
            "[1 for {} in 'a']",
            "{}\0",
            "-" * 200 + "{}",
        ),
        *("{} # note", "# note\n{}", "(" * 5000 + "{}" + ")" * 5000, "{}" + ".a" * 100_000),
    ],
    ids=lambda template: ascii(template[:12]),
)
def test_a_bad_template_is_refused(template):
    with pytest.raises(ValueError, match="expr_template"):
        Expr(template, [X], {})


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("expr_template", lambda: Expr(None, [], {})),
        ("sub_exprs", lambda: Expr("{}", X, {})),
        ("sub_exprs", lambda: Expr("{}", ["x"], {})),
        ("free_vars", lambda: Expr("1", [], None)),
        ("free_vars", lambda: Expr("1", [], {1: 1})),
        ("faster_guard", lambda: Faster("{}", bool, [X], {})),
        ("sub_exprs", lambda: Faster("{} is {}", sg.GuardGroup([]), [X, Y], {})),
        ("expressions", lambda: sg.make_guard(["True"])),
        ("mode", lambda: sg.make_guard([], "fast")),
    ],
)
def test_a_bad_argument_is_named(name, build):
    with pytest.raises((TypeError, ValueError), match=name):
        build()


def test_deep_sub_expressions(mode):
    path, total = X, Y
    for _ in range(3000):
        path, total = Expr("{}[0]", [path], {}), Expr("{} + 1", [total], {})
    loop = []
    loop.append(loop)
    terms = [Expr("{} is {}", [path, X], {}), Expr("{} is None or {} == 3000", [Y, total], {})]
    guard = sg.make_guard(terms, mode)
    assert guard({"x": loop, "y": 0})
    assert guard({"x": loop, "y": None})
    assert not guard({"x": loop, "y": 1})
    skipped_then_needed = [Expr("{} or {}", [X, total], {}), Expr("{} == 3000", [total], {})]
    assert sg.make_guard(skipped_then_needed, mode)({"x": 1, "y": 0})


@pytest.mark.parametrize("template", ["abs({0})", "max({1}.real, {0})", "abs({0} + {1}.real)"])
def test_nested_python_calls_are_compiled_once(monkeypatch, template):
    sources = []
    monkeypatch.setattr(
        "sotguard._lambda_source.compile_lambda", lambda *a: sources.append(a) or (lambda: 0)
    )
    nested = functools.reduce(lambda inner, _: Expr(template, [inner, X], {}), range(50), X)
    sg.make_guard([nested])
    assert len(sources) == 1


def test_many_terms_joined_by_and(mode):
    terms = [Expr(f"{{}}[{i}] == {i}", [X], {}) for i in range(2000)]
    joined = functools.reduce(lambda rest, term: Expr("{} and {}", [term, rest], {}), terms)
    guard = sg.make_guard([joined], mode)
    assert guard({"x": list(range(2000))})
    assert not guard({"x": [-1, *range(1, 2000)]})


def test_limits_are_refused(mode):
    doubled = X
    for template in "{} or {}", "[{1} for _ in {0}]":
        nested = X
        for _ in range(200):
            nested = Expr(template, [Y, nested], {})
        with pytest.raises(ValueError, match="too deeply"):
            sg.make_guard([nested], mode)
    with pytest.raises(ValueError, match="longer than"):
        for _ in range(64):
            doubled = Expr("{0} + {0}", [doubled], {})


def test_a_guard_in_a_cycle_is_collected(mode):
    owner = Object()
    owner.guard = sg.make_guard([Expr("{} in [owner]", [X], {"owner": owner})], mode)
    assert answer(owner.guard, x=owner)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
