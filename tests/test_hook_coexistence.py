"""The frame hook among threads, processes, tracers and other frameworks' hooks."""

import contextlib
import subprocess
import sys
import textwrap
import threading
import weakref

import pytest
from hooking import (
    branch,
    call_with,
    function_with_locals,
    hook_is_gone_afterwards,  # noqa: F401
    hooked,
    leaf,
    negate,
    replacing,
    run_instead,
)

from sotguard import CustomCode, set_eval_frame


def run_script(source):
    """Runs it in a new interpreter, which must exit cleanly and silently, and returns its words."""
    script = "from sotguard import CustomCode, set_eval_frame\n" + textwrap.dedent(source)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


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
