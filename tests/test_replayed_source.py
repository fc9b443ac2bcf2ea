"""What a string guard replays without Python gives Python's answer, whatever it warmed up on."""

import enum
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from types import MappingProxyType

import numpy as np
import pytest
from checking import Object, raising
from frame_kinds import WARM_UP
from warm_guard import unpickled

import sotguard as sg

X = sg.StringifiedExpression("frame.f_locals['x']", [], {})
Color = enum.Enum("Color", "RED GREEN")
NAN = float("nan")
NAMES = {
    "np": np,
    "Color": Color,
    "Sequence": Sequence,
    "NAN": NAN,
    "WORDS": ("cuda", "cpu"),
    "LISTED": ["cuda", 2],
    "TABLE": {"cuda": 0, 2: 0, Color.RED: 0},
    "FROZEN": frozenset({"cuda", 2}),
}


class Agreeable:
    __hash__ = None

    def __eq__(self, other):
        return True


class Shouting(str):
    def startswith(self, prefix):
        return self.lower().startswith(prefix)


class Forgetful(dict):
    def get(self, key, default=None):
        return default


def guard_of(template, names=NAMES):
    return sg.make_guard([sg.StringifiedExpression(template, [X], names)])


def python_answer(template, value, names=NAMES):
    try:
        return bool(eval(template.format("x"), {**names, "x": value}))
    except Exception:
        return False


def assert_agrees(template, values, names=NAMES):
    """Each value meets the replay of each other one, in the template and in its negation."""
    assert {python_answer(template, value, names) for value in values} == {False, True}
    for text in [template, f"not ({template})"]:
        expected = [python_answer(text, value, names) for value in values]
        for warm, warm_answer in zip(values, expected, strict=True):
            for probe, answer in zip(values, expected, strict=True):
                guard = guard_of(text, names)
                assert {guard({"x": warm}) for _ in range(5)} == {warm_answer}, (text, warm)
                assert guard({"x": probe}) is answer, (text, warm, probe)


SCALARS = [None, 0, 2, 2.0, True, NAN, "", "cuda", "cuda:0", Shouting("CUDA"), Color.RED, [2]]
SEQUENCES = [
    *[(), (1, 2), [1, 2], (1, 2.0), (1, 2, 3), (3, 2), (NAN, 2), [1, Agreeable()]],
    *[(1, np.ones(2)), "12", None],
]
MAPPINGS = [
    *[{}, {"a": 1}, {"a": None}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, Forgetful(a=1), ["a"]],
    *[OrderedDict(a=1), defaultdict(int, b=2), MappingProxyType({"a": 1})],
]
ARRAYS = [
    *[np.ones((2, 3), dtype) for dtype in ["f4", ">f4", "f8", "q", "U1"]],
    *[unpickled(np.ones((2, 3), "f4")), np.ones((5, 3), "f4"), np.ones((3, 2), "f4").T],
    *[np.ones(3), np.ones(()), None],
]


@pytest.mark.parametrize(
    "template",
    [
        "{0} is None or {0} > 1",
        "({0} and {0} + 1 == 3) or {0} == ''",
        "{0} is not None and 0 < {0} < 3",
        "({0} == 2) is True",
        "({0} == 2) is not False",
        "{0} in ('cuda', 2)",
        "{0} not in ['cuda', 2]",
        "{0} in {{'cuda', 2}}",
        "{0} in WORDS or {0} in LISTED",
        "{0} in FROZEN",
        "{0} in TABLE",
        "0 < {0} < 3",
        "getattr({0}, 'real', None) is None",
        "getattr({0}, 'name', 2) == 2",
        "str({0}) == 'cuda'",
        "{0} in (NAN, Color.RED)",
        "len({0}) in (1, 4)",
        "{0} in 'cuda:1'",
        "{0} != Color.RED",
        "{0}.startswith('cu')",
        "{0}.endswith(('0', 'x'))",
        "{0}.startswith(WORDS)",
        "{0}.startswith(('cuda:', 1))",
        "isinstance({0}, (int, Color)) or callable({0})",
        "isinstance({0}, Sequence) or hasattr({0}, 'real')",
    ],
)
def test_scalars(template):
    assert_agrees(template, SCALARS)


@pytest.mark.parametrize(
    "template",
    [
        "{0} == [1, 2]",
        "{0}[1:] == (2,)",
        "{0}[::-1][0] == 2",
        "{0}[:2] != (1, 2)",
        "tuple({0}) == (1, 2)",
        "list({0}) == [NAN, 2]",
        "({0}[1], {0}[0]) == (2, 1)",
        "len({0}[1:]) == 1",
        "2 in {0} or 5 in {0}",
    ],
)
def test_sequences(template):
    assert_agrees(template, SEQUENCES)


@pytest.mark.parametrize(
    "template",
    [
        "list({0}.keys()) == ['a', 'b']",
        "tuple({0}) == ('a',)",
        "len({0}.keys()) == 1",
        "'a' in {0}.keys()",
        "'c' in {0} or 'a' not in {0}",
        "{0}.get('a') is None",
        "{0}.get('a', 5) == 5",
    ],
)
def test_mappings(template):
    assert_agrees(template, MAPPINGS)


SHAPE_TEMPLATES = [
    "{0}.shape == (2, 3)",
    "{0}.shape != [2, 3]",
    "list({0}.shape) == [2, 3]",
    "{0}.shape[1:] == (3,)",
    "{0}.shape[::-1] == [3, 2] or {0}.shape[:1][0] == 5",
    "2 in {0}.shape",
    "{0}.shape[len({0}.shape) - 1] == 3",
    "hasattr({0}, 'shape')",
]


@pytest.mark.parametrize(
    "template",
    [
        *SHAPE_TEMPLATES,
        "{0}.strides[:1] == (12,)",
        "{0}.dtype == np.float32",
        "{0}.dtype.kind in 'fc' and {0}.dtype.itemsize == 4",
        "np.int64 != {0}.dtype",
        "{0}.dtype in (np.float64, np.float32)",
        "isinstance({0}, np.ndarray) and {0}.ndim in (0, 1)",
    ],
)
def test_arrays(template):
    assert_agrees(template, ARRAYS)


@pytest.mark.parametrize("template", SHAPE_TEMPLATES)
def test_paddle_shapes(template):
    paddle = pytest.importorskip("paddle")
    tensors = [paddle.ones(shape) for shape in [[2, 3], [5, 3], [3, 2], [3], []]]
    assert_agrees(template, [*tensors, None])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "template",
    [
        *SHAPE_TEMPLATES,
        "{0}.size() == (2, 3) and {0}.dim() == 2",
        "{0}.size(-2) == 2",
        "{0}.stride() == (3, 1)",
        "{0}.stride(1) in (0, 1)",
        "{0}.numel() == 6",
        "{0}.is_cuda or {0}.storage_offset() == 0",
        "{0}.device == plain.device",
        "{0}.is_contiguous()",
        "{0}.dtype is torch.float32",
        "{0}.dtype in (torch.half, torch.int8)",
        "{0}.device.type == 'cpu'",
        "{0}.device.type in ('cuda', 'meta')",
    ],
)
def test_torch_tensors(template):
    torch = pytest.importorskip("torch")

    class Padded(torch.Tensor):
        def size(self, *axis):
            return 2

    plain, shadowed = torch.ones(2, 3), torch.ones(2, 3)
    shadowed.is_contiguous = shadowed.numel = lambda: 0
    tensors = [
        *[plain, shadowed, plain.half(), plain.to("meta"), torch.ones(3, 2).t(), torch.ones(())],
        *[plain[1:], torch.ones(1, 1, 1, 1, 2, 3), torch.ones(5, 3).as_subclass(Padded)],
        *[plain.to_sparse(), plain.to_sparse_csr(), plain.to_mkldnn(), None],
    ]
    assert_agrees(template, tensors, {"torch": torch, "plain": plain})


@pytest.mark.parametrize(
    ("template", "value", "change"),
    [
        ("{0} == [1, 2]", [1, 2], lambda items: items.append(3)),
        ("{0}[-1:] == [2]", [1, 2], lambda items: items.reverse()),
        ("5 in {0} or 2 in {0}", [1, 2], lambda items: items.pop()),
        ("list({0}) == ['a', 'b']", {"a": 1, "b": 2}, lambda d: d.update(a=d.pop("a"))),
        ("{0}.get('a') is None", {}, lambda table: table.update(a=1)),
        ("not hasattr({0}, 'a') or {0}.a", Object(), lambda owner: setattr(owner, "a", 0)),
        ("{0}.shape[1:] == (3,)", np.ones((2, 3)), lambda a: a.resize((3, 2), refcheck=False)),
    ],
)
def test_a_value_that_changes_in_place(template, value, change):
    guard, frame = guard_of(template), {"x": value}
    assert all(guard(frame) for _ in range(WARM_UP))
    change(value)
    assert not guard(frame)


@pytest.mark.parametrize(
    "template",
    ["{0} is None or not {0}.ndim < 2", "1 < {0}.ndim < 3", "list({0}.shape[1:]) == [3]"],
)
def test_no_python_runs(template):
    guard, frame, calls = guard_of(template), {"x": np.ones((2, 3))}, []
    previous = sg.set_eval_frame(calls.append)
    try:
        hit = guard(frame)
    finally:
        sg.set_eval_frame(previous)
    assert (hit, calls) == (True, [])


def test_a_class_that_changes():
    class First: ...

    class Second: ...

    class Child(First): ...

    holder, frame = Object(cls=Second), {"x": Child()}
    guard = guard_of("not (callable({0}) or isinstance({0}, holder.cls))", {"holder": holder})
    for owner, name, value, usual in [
        (holder, "cls", First, Second),
        (Child, "__bases__", (Second,), (First,)),
        (First, "__call__", print, None),
    ]:
        assert all(guard(frame) for _ in range(WARM_UP))
        setattr(owner, name, value)
        assert not guard(frame)
        setattr(owner, name, usual)


def test_a_branch_that_is_not_taken_is_not_evaluated():
    class Trap:
        one, zero = 1, 0
        boom = property(raising(KeyboardInterrupt))

    for template in ["{0}.one or {0}.boom", "not ({0}.zero and {0}.boom.count('a'))"]:
        guard = guard_of(template)
        assert all(guard({"x": Trap()}) for _ in range(WARM_UP))


def test_calls_that_are_spelt_alike_are_each_made():
    guard = guard_of("{0}.__next__() + 1 == {0}.__next__() or {0} is None")
    assert all(guard({"x": itertools.count()}) for _ in range(WARM_UP))


def test_a_list_in_the_source_cannot_be_changed_by_what_it_is_compared_with():
    class Meddler:
        def __eq__(self, other):
            other.clear()

    guard = guard_of("{0} == [1]")
    assert [guard({"x": x}) for x in [Meddler(), [], [1]]] == [False, False, True]


def test_many_alternatives_do_not_nest():
    guard = guard_of(" or ".join(f"{{0}} == {number}" for number in range(11_000)))
    assert [guard({"x": x}) for x in [10_999] * 5 + [11_000]] == [True] * 5 + [False]


@pytest.mark.parametrize("template", ["{}.is_contiguous()", "{}.dim() == 2", "{}.shape[0] == 2"])
def test_a_torch_function_mode_is_obeyed(template):
    torch = pytest.importorskip("torch")

    class Denying(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return ()

    guard, frame = guard_of(template), {"x": torch.ones(2, 3)}
    assert all(guard(frame) for _ in range(WARM_UP))
    with Denying():
        assert not any(guard(frame) for _ in range(WARM_UP))
