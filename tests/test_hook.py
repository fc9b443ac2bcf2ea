"""set_eval_frame: what the callback sees, and what runs."""

import asyncio
import builtins
import contextlib
import ctypes
import gc
import subprocess
import sys
import textwrap
import threading
import traceback
import types
import weakref

import pytest

from sotguard import CustomCode, HookFrame, set_eval_frame


@contextlib.contextmanager
def hooked(callback):
    previous = set_eval_frame(callback)
    try:
        yield
    finally:
        set_eval_frame(previous)


def call_with(callback, function, /, *args, **kwargs):
    previous = set_eval_frame(callback)
    try:
        return function(*args, **kwargs)
    finally:
        set_eval_frame(previous)


def replacing(function, replacement, disable=False):
    answer = CustomCode(replacement.__code__, disable)
    return lambda frame: answer if frame.f_code is function.__code__ else None


def run_instead(replacement, function, /, *args, **kwargs):
    return call_with(replacing(function, replacement), function, *args, **kwargs)


class Watcher:
    """A callback that keeps the frames of this file's functions."""

    def __init__(self, answer=lambda frame: None):
        self.frames = []
        self.answer = answer

    def __call__(self, frame):
        if frame.f_code.co_filename != __file__:
            return None
        self.frames.append(frame)
        return self.answer(frame)

    @property
    def names(self):
        return [frame.f_code.co_name for frame in self.frames]


class Token:
    pass


def evaluator_is_default():
    api = ctypes.PyDLL(None)
    api.PyInterpreterState_Main.restype = ctypes.c_void_p
    api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
    interpreter = ctypes.c_void_p(api.PyInterpreterState_Main())
    default = ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value
    return api._PyInterpreterState_GetEvalFrameFunc(interpreter) == default


def run_script(source):
    """Runs it in a new interpreter, which must exit cleanly and silently, and returns its words."""
    script = "from sotguard import CustomCode, set_eval_frame\n" + textwrap.dedent(source)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def leaf(x):
    return x + 1


def branch(x):
    return leaf(x) * 2


def negate(x):
    return -x


@pytest.fixture(autouse=True)
def _hook_is_gone_afterwards():
    yield
    assert set_eval_frame(None) is None
    assert evaluator_is_default()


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
            later = lambda: (captured, free, unbound)  # noqa: E731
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
        assert frame.f_globals is globals()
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
        assert asyncio.run(run_instead(coroutine, leaf, 1)) == -1

    def test_what_cannot_be_bound_is_a_type_error(self):
        other = 0

        def uses_empty():
            return empty

        for replacement in (lambda other: 0, lambda *other: 0, lambda x: other):
            with pytest.raises(TypeError, match="in place of leaf: .* no variable 'other'"):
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


def function_with_locals(count, parameters, result):
    namespace = {}
    assignments = "".join(f"    v{i} = {i}\n" for i in range(count))
    exec(f"def made({parameters}):\n{assignments}    return {result}", namespace)
    return namespace.pop("made")


class TestThreadsAndProcesses:
    def test_the_callback_is_per_thread(self):
        results = []
        thread = threading.Thread(target=lambda: results.extend([set_eval_frame(None), leaf(1)]))
        with hooked(replacing(leaf, negate)):
            thread.start()
            thread.join()
            results.append(leaf(1))
        assert results == [None, 2, -1]

    def test_threads_that_exit_with_a_callback_release_it(self):
        barrier, results, callbacks = threading.Barrier(8), {}, []

        def work(number):
            callback = replacing(leaf, function_with_locals(number, "x", f"x * {number}"))
            callbacks.append(weakref.ref(callback))
            set_eval_frame(callback)
            barrier.wait()
            results[number] = {leaf(2) for _ in range(2000)}

        threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert results == {number: {2 * number} for number in range(8)}
        assert [callback() for callback in callbacks] == [None] * 8

    def test_a_child_process_keeps_only_the_forking_threads_callback(self):
        assert run_script("""
            import os, threading, warnings, weakref
            warnings.simplefilter("ignore", DeprecationWarning)
            def f(): return "original"
            def g(): return "replaced"
            ready, done = threading.Event(), threading.Event()
            def other():
                global theirs
                set_eval_frame(callback := lambda frame: None)
                theirs = weakref.ref(callback)
                del callback
                ready.set()
                done.wait()
            threading.Thread(target=other).start()
            ready.wait()
            set_eval_frame(lambda x: CustomCode(g.__code__, 0) if x.f_code is f.__code__ else None)
            if os.fork() == 0:
                print(f(), theirs(), set_eval_frame(None) and f(), flush=True)
                os._exit(0)
            print(os.wait()[1], f())
            done.set()
        """) == ["replaced", "None", "original", "0", "replaced"]

    def test_exit_with_active_hooks(self):
        assert run_script("""
            import functools, os, threading, time
            class Late:
                def __del__(self, write=os.write, sleep=time.sleep):
                    sleep(0.1)
                    write(1, b"finalized")
            def callback(frame):
                started.set()
                time.sleep(0.001)
            def spin():
                set_eval_frame(functools.partial(callback))
                while True:
                    (lambda: time.sleep(0))()
            started = threading.Event()
            for _ in range(4):
                threading.Thread(target=spin, daemon=True).start()
            started.wait()
            time.late = Late()
            set_eval_frame(lambda frame: __import__("json") and None)
        """) == ["finalized"]

    @pytest.mark.parametrize("stack_size", [0, 128 * 1024])
    @pytest.mark.parametrize("limit", [1000, 10**8])
    def test_runaway_recursion(self, limit, stack_size):
        words = run_script(f"""
            import sys, threading
            def plain(): plain()
            def replaced(): pass
            def again(): replaced()
            def generator(): yield from generator()
            def callback(frame):
                return CustomCode(again.__code__, 0) if frame.f_code is replaced.__code__ else None
            def attempt(callback, *functions):
                set_eval_frame(callback)
                for function in functions:
                    try:
                        function()
                    except RecursionError:
                        print("refused")
            def in_thread(*args):
                thread = threading.Thread(target=attempt, args=args)
                thread.start()
                thread.join()
            sys.setrecursionlimit({limit})
            threading.stack_size({stack_size})
            for run in attempt, in_thread:
                run(callback, plain, replaced, lambda: list(generator()))
            in_thread(None, plain)
            in_thread(lambda frame: frame.f_code is replaced.__code__ and plain() or None, replaced)
            print(sys.getrecursionlimit())
        """)
        assert words == ["refused"] * 8 + [str(limit)]


@contextlib.contextmanager
def tracing(started):
    previous = sys.gettrace()
    sys.settrace(lambda frame, event, argument: started.append(frame.f_code))
    try:
        yield
    finally:
        sys.settrace(previous)


@contextlib.contextmanager
def monitoring(started):
    if not hasattr(sys, "monitoring"):
        pytest.skip("needs Python 3.12")
    tool, event = sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_START
    sys.monitoring.use_tool_id(tool, "test")
    sys.monitoring.register_callback(tool, event, lambda code, offset: started.append(code))
    sys.monitoring.set_events(tool, event)
    try:
        yield
    finally:
        sys.monitoring.set_events(tool, 0)
        sys.monitoring.free_tool_id(tool)


class TestOtherTools:
    @pytest.mark.parametrize("order", [list, reversed])
    @pytest.mark.parametrize("tool", [tracing, monitoring])
    def test_tracers_see_the_code_that_runs(self, tool, order):
        started = []
        first, second = order([tool(started), hooked(replacing(leaf, negate))])
        with first, second:
            result = branch(1)
        assert result == -2
        assert {branch.__code__, negate.__code__} <= set(started)
        assert leaf.__code__ not in started

    @pytest.fixture(params=["torch", "paddle"])
    def framework(self, request, monkeypatch):
        """A function that compiles, and a tensor."""
        module = pytest.importorskip(request.param)
        if request.param == "torch":
            return lambda function: module.compile(function, backend="eager"), module.ones([2])
        monkeypatch.setenv("MIN_GRAPH_SIZE", "0")
        return lambda function: module.jit.to_static(function, full_graph=False), module.ones([2])

    def test_a_compiled_function_called_under_the_hook(self, framework):
        compile_function, ones = framework
        compiled = compile_function(lambda x: x * 3)
        with hooked(replacing(leaf, negate)):
            results = [compiled(ones).tolist(), leaf(1), compiled(ones).tolist(), leaf(1)]
        assert results == [[3, 3], -1, [3, 3], -1]

    @pytest.mark.parametrize("already_hooked", [False, True])
    def test_the_hook_set_while_torchs_is_installed(self, already_hooked):
        torch = pytest.importorskip("torch")

        @torch.compiler.disable
        def inside():
            return run_instead(negate, leaf, 5)

        compiled = torch.compile(lambda x: (x + 1) * inside() + 1, backend="eager")
        with hooked(replacing(leaf, negate) if already_hooked else None):
            results = [compiled(torch.ones(1)).item(), compiled(torch.ones(1)).item(), leaf(1)]
        assert results == [-9, -9, -1 if already_hooked else 2]

    @pytest.mark.parametrize("already_hooked", [False, True])
    @pytest.mark.parametrize("name", ["torch", "paddle"])
    def test_both_callbacks_are_set_at_once(self, name, already_hooked):
        module = pytest.importorskip(name)
        if name == "torch":
            set_theirs, theirs = module._C._dynamo.eval_frame.set_eval_frame, False
        else:
            set_theirs = module.framework.core.set_eval_frame
            theirs = lambda frame, **_: CustomCode(None, False)  # noqa: E731
        callback = replacing(leaf, negate)
        with hooked(callback if already_hooked else None):
            previous = set_theirs(theirs)
            result = call_with(callback, branch, 1)
            set_theirs(previous)
        assert result == -2
