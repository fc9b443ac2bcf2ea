"""set_eval_frame: what the callback sees, and what runs."""

import asyncio
import builtins
import contextlib
import gc
import sys
import traceback
import types
import weakref

import pytest
from hooking import (
    branch,
    call_with,
    evaluator_is_default,
    function_with_locals,
    hook_is_gone_afterwards,  # noqa: F401
    hooked,
    leaf,
    negate,
    replacing,
    run_instead,
)

from sotguard import CustomCode, HookFrame, set_eval_frame


class Watcher:
    """A callback that keeps the frames of the tests' functions."""

    def __init__(self, answer=lambda frame: None):
        self.frames = []
        self.answer = answer

    def __call__(self, frame):
        if frame.f_code.co_filename not in (__file__, leaf.__code__.co_filename):
            return None
        self.frames.append(frame)
        return self.answer(frame)

    @property
    def names(self):
        return [frame.f_code.co_name for frame in self.frames]


class Token:
    pass


class TestSetting:
    def test_returns_the_previous_callback(self):
        first, second = Watcher(), Watcher()
        answers = [set_eval_frame(first), set_eval_frame(second), set_eval_frame(None)]
        assert answers == [None, first, second]

    def test_a_non_callable_is_refused_and_changes_nothing(self):
        watcher = Watcher()
        with hooked(watcher):
            with pytest.raises(TypeError, match="callback must be callable or None, not int"):
                set_eval_frame(1)
            leaf(1)
        assert watcher.names == ["leaf"]

    def test_the_evaluator_is_installed_only_while_needed(self):
        with hooked(Watcher()):
            assert not evaluator_is_default()
        assert evaluator_is_default()

    def test_a_callback_may_drop_the_last_reference_to_itself(self):
        class Once:
            def __call__(self, frame):
                set_eval_frame(None)
                gc.collect()
                return CustomCode(negate.__code__, False)

        set_eval_frame(Once())
        assert (leaf(1), leaf(1)) == (-1, 2)


class TestWhatIsSeen:
    def test_each_call_once_and_none_of_the_callbacks_own(self):
        watcher = Watcher(lambda frame: branch(0) and None)
        assert call_with(watcher, branch, 1) == 4
        assert watcher.names == ["branch", "leaf"]

    def test_calls_from_warmed_up_code(self):
        class Box:
            def method(self):
                return 1

            @property
            def attribute(self):
                return 1

            def __getitem__(self, key):
                return 1

        def loop(box):
            for i in range(200):
                leaf(i) + box.method() + box.attribute + box[i]

        loop(Box())
        watcher = Watcher()
        call_with(watcher, loop, Box())
        assert watcher.names == ["loop", *["leaf", "method", "attribute", "__getitem__"] * 200]

    def test_a_generator_is_seen_when_called_and_not_when_resumed(self):
        def numbers():
            with contextlib.suppress(KeyError):
                yield leaf(1)
            yield 3

        watcher = Watcher()
        with hooked(watcher):
            generator = numbers()
            values = [next(generator), generator.throw(KeyError()), *generator]
        assert values == [2, 3]
        assert watcher.names == ["numbers", "leaf"]

    def test_module_and_class_bodies_are_not_calls(self):
        watcher = Watcher()
        module = compile("class C:\n    y = leaf(1)", __file__, "exec")
        call_with(watcher, exec, module, {"leaf": leaf})
        assert watcher.names == ["leaf"]

    def test_locals_are_the_arguments_and_free_variables(self):
        free = "free"

        def function(a, /, captured, b=2, *rest, key=3, **extra):
            later = lambda: (captured, free, unbound)  # noqa: E731, F821
            return later

        watcher = Watcher()
        call_with(watcher, function, 0, 1, 2, 9, z=8)
        (frame,) = watcher.frames
        expected = {"a": 0, "captured": 1, "b": 2, "rest": (9,), "key": 3, "extra": {"z": 8}}
        assert frame.f_locals == {**expected, "free": "free"}
        unbound = "bound"
        del free
        assert frame.f_locals == {**expected, "unbound": "bound"}

    def test_the_other_attributes(self):
        watcher = Watcher()
        call_with(watcher, leaf, 1)
        (frame,) = watcher.frames
        assert type(frame) is HookFrame
        assert frame.f_code is leaf.__code__
        assert frame.f_globals is leaf.__globals__
        assert frame.f_builtins is vars(builtins)
        assert "of leaf" in repr(frame)

    def test_changing_f_locals_does_not_change_the_call(self):
        assert call_with(lambda frame: frame.f_locals.update(x=100), leaf, 1) == 2

    def test_frames_cannot_be_made_by_hand(self):
        with pytest.raises(TypeError):
            HookFrame()
        with pytest.raises(TypeError):
            object.__new__(HookFrame)

    def test_a_kept_frame_keeps_its_arguments_and_cycles_are_collected(self):
        watcher, token = Watcher(), Token()
        alive = weakref.ref(token)
        call_with(watcher, lambda x: None, token)
        token.frame = watcher.frames.pop()
        del token
        assert alive().frame.f_locals["x"] is alive()
        gc.collect()
        assert alive() is None

    def test_a_long_chain_of_frames_is_freed(self):
        def link(previous):
            pass

        chain = [Token()]
        alive = weakref.ref(chain[0])
        with hooked(lambda frame: chain.append(frame) if frame.f_code is link.__code__ else None):
            for _ in range(200_000):
                link(chain.pop())
        chain.clear()
        assert alive() is None


class TestAnswers:
    @pytest.mark.parametrize(
        "answer", [None, CustomCode(None, False), CustomCode(leaf.__code__, False)]
    )
    def test_the_original_runs(self, answer):
        assert call_with(lambda frame: answer, leaf, 1) == 2

    def test_any_object_with_the_attributes_will_do(self):
        class Overriding(CustomCode):
            code = negate.__code__

        plain = types.SimpleNamespace(code=negate.__code__, disable_eval_frame=0)
        assert call_with(lambda frame: plain, leaf, 1) == -1
        assert call_with(lambda frame: Overriding(None, False), leaf, 1) == -1

    @pytest.mark.parametrize(
        ("answer", "message"),
        [
            (1, "this int has no 'code'"),
            ((None, False), "this tuple has no 'code'"),
            (types.SimpleNamespace(code=None), "has no 'disable_eval_frame'"),
            (CustomCode(negate, False), "code object or None, not function"),
            (CustomCode(compile("1", "", "eval"), False), "module or class body"),
        ],
    )
    def test_a_bad_answer_is_a_type_error(self, answer, message):
        with pytest.raises(TypeError, match=message):
            call_with(lambda frame: answer, leaf, 1)

    @pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
    def test_the_callbacks_error_is_the_calls_and_the_callback_stays(self, error):
        def refuse(frame):
            raise error

        raised = 0
        set_eval_frame(refuse)
        for _ in range(3):
            try:
                leaf(1)
            except error:
                raised += 1
        assert set_eval_frame(None) is refuse
        assert raised == 3

    @pytest.mark.parametrize("code", [None, (lambda x: branch(x)).__code__])
    def test_disabling_hides_only_the_calls_inside(self, code):
        def outer():
            return branch(1), leaf(1)

        watcher = Watcher(
            lambda frame: CustomCode(code, True) if frame.f_code is branch.__code__ else None
        )
        assert call_with(watcher, outer) == (4, 2)
        assert watcher.names == ["outer", "branch", "leaf"]

    def test_disabling_a_generator_hides_the_calls_of_its_resumes(self):
        def numbers():
            yield leaf(1)
            yield leaf(2)

        watcher = Watcher(lambda frame: CustomCode(None, True))
        with hooked(watcher):
            for number in numbers():
                negate(number)
        assert watcher.names == ["numbers", "negate", "negate"]

    def test_a_callback_may_reassign_the_code_of_a_generator_function(self):
        def big():
            a, b, c, d, e, f, g, h = range(8)
            yield [a, b, c, d, e, f, g, h]

        def reassign(frame):
            big.__code__ = (lambda: (yield)).__code__

        assert list(call_with(reassign, big)) == [list(range(8))]


class TestReplacement:
    def test_is_not_itself_shown_to_the_callback(self):
        watcher = Watcher(replacing(negate, branch))
        assert call_with(watcher, negate, 1) == 4
        assert watcher.names == ["negate", "leaf"]

    def test_arguments_are_bound_by_name_whatever_their_kind(self):
        def original(a, /, b=2, *rest, key, **extra):
            pass

        def replacement(extra, key, rest, *, a):
            return a, rest, key, extra

        result = run_instead(replacement, original, 1, 2, 3, key=4, a=5)
        assert result == (1, (3,), 4, {"a": 5})

    def test_one_code_replaces_functions_of_different_layouts(self):
        def subtract(a, b):
            return a - b

        for _ in range(2):
            assert run_instead(subtract, lambda a, b: None, 5, 3) == 2
            assert run_instead(subtract, lambda b, a: None, 5, 3) == -2

    def test_variables_move_between_arguments_cells_and_free_variables(self):
        def make_original(free):
            return lambda argument, captured: lambda: (captured, free)

        def make_replacement(argument):
            return lambda free, captured: (lambda: (argument, captured, free))()

        assert run_instead(make_replacement("wrong"), make_original(3), 1, 2) == (1, 2, 3)

    def test_a_plain_local_is_bound_too(self):
        def replacement():
            x += 1  # noqa: F821
            return x

        assert run_instead(replacement, leaf, 5) == 6

    @pytest.mark.parametrize("same_arguments", [True, False])
    def test_each_function_lends_its_own_cells(self, same_arguments):
        def make(count):
            def read(step):
                return count

            def add(step):
                nonlocal count
                count += step

            def add_one():
                nonlocal count
                count += 1

            return read, add if same_arguments else add_one

        (first, bump), (second, _) = make(10), make(20)
        run_instead(bump, first, 1)
        run_instead(bump, second, 1)
        assert (first(0), second(0)) == (11, 21)

    @pytest.mark.parametrize("replacement", [lambda x: (len(""), y), lambda: (len(""), y)])  # noqa: F821
    def test_globals_and_builtins_are_the_frames(self, replacement):
        namespace = {"__builtins__": {"len": lambda _: "own"}, "y": 7}
        original = types.FunctionType(leaf.__code__, namespace)
        namespace["__builtins__"] = {}
        assert run_instead(replacement, original, 1) == ("own", 7)

    def test_super_works(self):
        class Child(list):
            def size(self):
                return super().__len__()

            def twice(self):
                return 2 * super().__len__()

        assert run_instead(Child.twice, Child.size, Child("abc")) == 6

    def test_generators_and_coroutines(self):
        def short(x):
            yield x

        def long(x):
            a, b, c, d = range(4)
            yield from (x, a, b, c, d)

        async def coroutine(x):
            await asyncio.sleep(0)
            return -x

        generator = run_instead(long, short, 9)
        assert generator.__name__ == "short"
        assert list(generator) == [9, 0, 1, 2, 3]
        assert run_instead(negate, short, 1) == -1
        assert asyncio.run(run_instead(coroutine, short, 1)) == -1

    def test_what_cannot_be_bound_is_a_type_error(self):
        other = 0

        def uses_empty():
            return empty

        for replacement in (lambda other: 0, lambda *other: 0, lambda x: other):
            with pytest.raises(TypeError, match=r"in place of leaf: .* no variable 'other'"):
                run_instead(replacement, leaf, 1)
        with pytest.raises(TypeError, match="free variable 'empty' has no value"):
            run_instead(lambda empty: empty, uses_empty)
        empty = 1

    @pytest.mark.parametrize("size", [3, 5000])
    def test_a_traceback_keeps_the_replacements_frame(self, size):
        replacement = function_with_locals(size, "x", "1 // 0")
        with pytest.raises(ZeroDivisionError) as raised:
            run_instead(replacement, leaf, "argument")
        *_, (caller, _), (frame, _) = traceback.walk_tb(raised.tb)
        assert frame.f_code is replacement.__code__
        assert frame.f_back is caller
        assert caller.f_code is call_with.__code__
        assert (frame.f_locals["x"], len(frame.f_locals)) == ("argument", size + 1)

    @pytest.mark.parametrize("outcome", ["same layout", "other layout", "error"])
    def test_at_every_depth_of_the_data_stack_and_nothing_is_kept(self, outcome):
        """The depths cross several boundaries between the chunks that hold frames."""

        def descend(depth, token):
            try:
                result = target(depth, token)
            except TypeError:
                result = depth
            return [result, *descend(depth - 1, token)] if depth else []

        target = function_with_locals(40, "depth, token", "None")
        parameters = {"same layout": "depth, token", "other layout": "token, depth", "error": "z"}
        replacement = function_with_locals(200, parameters[outcome], "depth")
        callback, token = replacing(target, replacement), Token()
        watched = [token, target, target.__code__, replacement.__code__, target.__globals__]
        before = [sys.getrefcount(item) for item in watched]
        assert call_with(callback, descend, 400, token) == list(range(400, 0, -1))
        assert [sys.getrefcount(item) for item in watched] == before

    def test_an_unused_argument_may_run_python_as_it_is_freed(self):
        freed = []

        class Noisy:
            def __del__(self):
                freed.append(branch(1))

        def original(unused, x):
            pass

        with hooked(replacing(original, negate)):
            result = original(Noisy(), 1)
        assert (result, freed) == (-1, [4])

    def test_neither_code_is_kept_alive(self):
        original, replacement = (function_with_locals(1, "x", "x") for _ in range(2))
        run_instead(replacement, original, 1)
        run_instead(original, replacement, 1)
        codes = [weakref.ref(function.__code__) for function in (original, replacement)]
        del original, replacement
        assert [code() for code in codes] == [None, None]
