"""Threads, signals, fork, exit, unsupported interpreters and the stated limits."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checking import Object, equals, local, runs

import sotguard as sg

THREADS = 8
X = local("x")


def in_threads(work):
    """Runs `work(number)` in each thread at once, with threads switching as often as they can."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        return work(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def release_the_gil(value=None):
    time.sleep(0)
    return True


def chain_for(n):
    items = local("x", "items")
    return [equals(local("x", "n"), n), runs(release_the_gil), equals(items, [n, str(n)])]


def frame_for(n):
    return {"x": Object(n=n, items=[n, str(n)])}


def test_threads_look_up_and_add_to_one_tree():
    tree = sg.GuardTree(map(chain_for, range(THREADS)))

    def work(number):
        frame = frame_for(number)
        for step in range(200):
            assert tree.lookup(frame) == number
            if step % 10 == 0:
                n = 1000 * (number + 1) + step
                tree.add_guard_chain(chain_for(n))
                index = tree.lookup(frame_for(n))
                assert tree.chains[index][0].guard.expected == n
                frame["x"].items = [number, "other"]
                assert tree.lookup(frame) is None
                frame = frame_for(number)

    in_threads(work)
    assert len(tree) == THREADS * 21


def test_threads_replace_what_a_lookup_is_reading():
    frame = frame_for(0)
    tree = sg.GuardTree([[equals(local("x", "items", [0]), 1), *chain_for(0)], chain_for(0)])

    def work(number):
        for _ in range(300):
            frame["x"].items = [0, str(0)]
            frame["x"] = frame_for(0)["x"]
            assert tree.lookup(frame) == 1

    in_threads(work)


def test_threads_fill_evict_and_clear_one_cache():
    cache = sg.GuardedCache(THREADS // 2)

    def work(number):
        frame, hits = frame_for(number), 0
        for step in range(300):
            payload = cache.get(frame)
            if payload is None:
                cache.add(chain_for(number), [number])
            else:
                assert payload == [number]
                hits += 1
            if step % 100 == number:
                cache.clear()
            assert len(cache) <= cache.max_entries
        return hits

    assert sum(in_threads(work)) > 0


@pytest.mark.filterwarnings("ignore::sotguard.RecompileWarning")
@pytest.mark.parametrize("max_entries", [3, 256])
def test_threads_call_one_specialised_function(max_entries):
    @sg.specialize(max_entries=max_entries)
    def scale(factor, options):
        time.sleep(0.001)
        product = factor * options["size"]
        return lambda factor, options: release_the_gil() and product

    def work(number):
        for step in range(60):
            factor = (number + step // 10) % 6
            assert scale(factor, {"size": 10}) == factor * 10

    in_threads(work)
    assert scale.cache_info().entries == min(max_entries, 6)


def run_script(source):
    """Runs the script in a new interpreter, under a cap on processor time and on memory."""
    prelude = """
        import gc, os, resource, signal, sys, threading, time
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        # A background job starts with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # AddressSanitizer reserves more than any limit.
        if "ASAN_OPTIONS" not in os.environ:
            resource.setrlimit(resource.RLIMIT_DATA, (6 * 2**30, 6 * 2**30))
        import pytest
        from checking import *
        import sotguard as sg
        X = local("x")
    """
    ending = """
        if "ASAN_OPTIONS" not in os.environ:
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 3 * 2**20, "over 3 GiB"
        print("finished")
    """
    script = "".join(map(textwrap.dedent, (prelude, source, ending)))
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-W", "ignore::DeprecationWarning", "-c", script],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "finished" in result.stdout


def test_ctrl_c_during_a_lookup():
    run_script("""
        def interrupt(value):
            if value.interrupt:
                signal.raise_signal(signal.SIGINT)
            return True

        chain = [equals(local("x", "n"), 1), runs(interrupt, X), equals(local("x", "n"), 1)]
        tree, cache = sg.GuardTree([chain, [sg.DummyGuardNode()]]), sg.GuardedCache()
        cache.add(chain, 0)
        frame = {"x": Object(n=1)}
        for step in range(100):
            frame["x"].interrupt = step % 25 == 24
            for lookup in (tree.lookup, cache.get):
                if frame["x"].interrupt:
                    with pytest.raises(KeyboardInterrupt):
                        lookup(frame)
                else:
                    assert lookup(frame) == 0
    """)


def test_ctrl_c_during_a_build():
    run_script("""
        def interrupted_chain():
            yield equals(X, 2)
            signal.raise_signal(signal.SIGINT)

        tree = sg.GuardTree([[equals(X, 1)]])
        with pytest.raises(KeyboardInterrupt):
            tree.add_guard_chain(interrupted_chain())
        assert (len(tree), tree.lookup({"x": 2})) == (1, None)

        @sg.specialize
        def double(n):
            if os.environ.pop("INTERRUPT", None):
                signal.raise_signal(signal.SIGINT)
            return lambda n: 2 * n

        os.environ["INTERRUPT"] = "1"
        with pytest.raises(KeyboardInterrupt):
            double(4)
        assert double.cache_info().entries == 0
        assert double(4) == 8
    """)


def test_ctrl_c_at_arbitrary_moments():
    run_script("""
        import warnings
        warnings.simplefilter("ignore", sg.RecompileWarning)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = lambda _: None  # An interrupt may land in a weak reference's callback.

        @sg.specialize(max_entries=4)
        def total(items):
            result = sum(items)
            return lambda items: result

        cache = sg.GuardedCache(4)

        def work(n):
            assert total([n, 1]) == n + 1
            if cache.get({"x": n}) is None:
                cache.add([equals(X, n), runs(lambda _: True)], n)
            assert cache.get({"x": n}) == n

        for attempt in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + attempt))
                for n in range(30):
                    work(n % 6)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
        # A build left marked as running would block another thread for ever.
        other = threading.Thread(target=lambda: [work(n) for n in range(6)], daemon=True)
        other.start()
        other.join(60)
        assert not other.is_alive()
    """)


def test_fork_while_other_threads_are_in_a_lookup_and_a_build():
    run_script("""
        parent, arrived, resume = os.getpid(), threading.Semaphore(0), threading.Event()

        def pause(value=None):
            if os.getpid() == parent:
                arrived.release()
                resume.wait()
            return True

        @sg.specialize
        def double(n):
            pause()
            return lambda n: 2 * n

        tree = sg.GuardTree([[equals(X, 1), runs(pause)]])
        threads = [
            threading.Thread(target=tree.lookup, args=[{"x": 1}]),
            threading.Thread(target=double, args=[4]),
        ]
        for thread in threads:
            thread.start()
            arrived.acquire()
        child = os.fork()
        if child == 0:
            signal.alarm(60)
            tree.add_guard_chain([equals(X, 2)])
            answers = warm_lookup(tree, {"x": 1}), warm_lookup(tree, {"x": 2}), double(4)
            os._exit(answers != (0, 1, 8))
        resume.set()
        for thread in threads:
            thread.join()
        assert os.waitpid(child, 0)[1] == 0
        assert (len(tree), double(4)) == (1, 8)
    """)


def test_exit_with_live_guards_and_an_active_hook():
    run_script("""
        import atexit, builtins

        @sg.specialize
        def double(n):
            return lambda n: 2 * n

        owner = Object()
        tree = owner.tree = sg.GuardTree([[equals(X, [owner])], [runs(lambda _: owner)]])
        cache = builtins.cache = sg.GuardedCache()
        cache.add([sg.GuardNode(sg.IdMatchGuard(owner), [X])], cache)

        class LooksUpLate:
            def __del__(self, tree=tree, cache=cache, double=double):
                assert (tree.lookup({"x": 1}), cache.get({"x": 1}), double(2)) == (1, None, 4)

        late = LooksUpLate()
        assert warm_lookup(tree, {"x": [owner]}) == 0
        assert double(2) == 4
        atexit.register(tree.lookup, {"x": 1})
        sg.set_eval_frame(lambda frame, tree=tree: tree.lookup(frame) and None)
    """)


def test_exit_while_daemon_threads_are_inside_lookups():
    run_script("""
        tree = sg.GuardTree([[equals(X, [1]), runs(lambda _: time.sleep(0.0001) or True, X)]])
        started = threading.Barrier(5)

        def spin():
            started.wait()
            while True:
                tree.lookup({"x": [1]})

        for _ in range(4):
            threading.Thread(target=spin, daemon=True).start()
        started.wait()
        time.sleep(0.05)
    """)


@pytest.mark.parametrize("first", ["pass", "import sotguard"])
def test_a_subinterpreter_is_refused_and_the_main_one_still_works(first):
    pytest.importorskip("_testcapi")
    script = f"""
        import _testcapi
        {first}
        _testcapi.run_in_subinterp("import sotguard")
        import sotguard
        print(sotguard.TypeMatchGuard(int).check(1))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (0, "True\n")
    assert "ImportError: sotguard works only in the main interpreter" in result.stderr


@pytest.mark.parametrize(
    ("version", "macro", "message"),
    [
        ("0x030A00F0", "CPYTHON", "too old"),
        ("0x031000A1", "CPYTHON", "too new"),
        ("0x030D00F0", "Py_GIL_DISABLED", "free-threaded"),
        ("0x030B00F0", "PYPY_VERSION", "PyPy"),
        ("0x030B00F0", "GRAALVM_PYTHON", "GraalPy"),
    ],
)
def test_an_unsupported_interpreter_fails_the_build(version, macro, message, tmp_path):
    compiler = shutil.which("c++") or pytest.skip("needs a C++ compiler")
    (tmp_path / "Python.h").write_text(f"#define PY_VERSION_HEX {version}\n#define {macro} 1\n")
    header = Path(__file__).parents[1] / "cpp" / "cpython" / "supported.h"
    command = [compiler, "-std=c++20", "-fsyntax-only", "-xc++", "-I", tmp_path, header]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert message in next(line for line in result.stderr.splitlines() if "error" in line)


def test_a_chain_of_a_million_nodes():
    run_script("""
        items = list(range(1_000_000))
        is_int = sg.TypeMatchGuard(int)
        item = lambda index: sg.ItemExprNode(X, sg.ConstantExprNode(index))
        chain = [sg.GuardNode(is_int, [item(index)]) for index in items]
        tree = sg.GuardTree([chain])
        for _ in range(5):
            assert tree.lookup({"x": items}) == 0
        items[-1] = None
        assert tree.lookup({"x": items}) is None
        with pytest.raises(ValueError, match="1,?000,?000"):
            tree.add_guard_chain([*chain, chain[0]])
        assert len(tree) == 1
        del chain, tree
    """)


def test_an_endless_chain_is_refused():
    run_script("""
        import itertools
        with pytest.raises(ValueError, match="1,?000,?000"):
            sg.GuardTree([itertools.repeat(sg.DummyGuardNode())])
    """)


def test_expressions_ten_thousand_deep_on_a_small_stack():
    run_script("""
        def work():
            loop = Object()
            loop.next = loop
            path, total = X, local("n")
            for _ in range(9_999):
                path = sg.AttributeExprNode(path, "next")
                total = sg.BinaryExprNode(total, sg.ConstantExprNode(1), "+")
            frame = {"x": loop, "n": 1}
            assert (path.eval(frame), total.eval(frame)) == (loop, 10_000)
            tree = sg.GuardTree([[has_type(path, Object), equals(total, 10_000)]])
            assert warm_lookup(tree, frame) == 0
            assert tree.lookup({"x": loop, "n": 2}) is None
            assert "next" in tree.stringify()
            with pytest.raises(ValueError, match="10,?000"):
                sg.UnaryExprNode(sg.UnaryExprNode(total, "-"), "-")

        threading.stack_size(512 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """)


def test_nodes_linked_deeply_or_many_times_over():
    run_script("""
        node = sg.DummyGuardNode(True, [], 7)
        for _ in range(200_000):
            node = sg.DummyGuardNode(True, [node])
        assert node.lookup({}) == 7
        del node

        # Each of these has 2**100 paths through 100 nodes.
        node, total = sg.DummyGuardNode(False), X
        for _ in range(100):
            node = sg.DummyGuardNode(True, [node, node])
            total = sg.BinaryExprNode(total, total, "+")
        assert node.lookup({}) is None
        assert total.eval({"x": 1}) == 2**100
        assert warm_lookup(sg.GuardTree([[equals(total, 2**100)]]), {"x": 1}) == 0
    """)


def test_a_value_or_group_that_doubles_at_each_level_works_or_is_refused():
    run_script("""
        def double_up(build, leaf):
            for _ in range(100):
                leaf = build([leaf, leaf])
            return leaf

        for build, value in [
            (lambda: sg.ValueMatchGuard(double_up(list, 1)), double_up(list, 1)),
            (lambda: double_up(sg.GuardGroup, sg.TypeMatchGuard(int)), 1),
        ]:
            try:
                guard = build()
            except ValueError:
                continue
            assert guard.check(value) and not guard.check(None)
    """)


def test_values_nested_to_the_limit_on_a_small_stack():
    run_script("""
        import numpy as np

        def in_array(value):
            array = np.empty(1, object)
            array[0] = value
            return array

        def nested(wrap, depth, leaf):
            for _ in range(depth):
                leaf = wrap(leaf)
            return leaf

        def work():
            for wrap, limit in [(lambda v: [v], 500), (lambda v: {0: v}, 500), (in_array, 64)]:
                tree = sg.GuardTree([[equals(X, nested(wrap, limit, 1))]])
                assert warm_lookup(tree, {"x": nested(wrap, limit, 1)}) == 0
                assert warm_lookup(tree, {"x": nested(wrap, limit, 2)}) is None
                with pytest.raises(ValueError, match=f"{limit} deep"):
                    sg.ValueMatchGuard(nested(wrap, limit + 2, 1))

        threading.stack_size(0 if "ASAN_OPTIONS" in os.environ else 1024 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """)


def test_a_value_of_ten_million_parts():
    run_script("""
        row = [0] * 9_999
        guard = sg.ValueMatchGuard([row] * 999)
        assert guard.check([row] * 999)
        assert not guard.check([row] * 998 + [[*row[1:], 1]])
        with pytest.raises(ValueError, match="10,000,000 parts"):
            sg.ValueMatchGuard([row] * 1001)
    """)


def test_groups_past_their_limits_are_refused():
    run_script("""
        is_int = sg.TypeMatchGuard(int)
        group = sg.GuardGroup([is_int] * 1_000_000)
        assert group.check(1) and not group.check(None)
        with pytest.raises(ValueError, match="1,?000,?000"):
            sg.GuardGroup([is_int, group])
        tree = sg.GuardTree()
        with pytest.raises(ValueError, match="20,000,000"):
            tree.add_guard_chain([sg.GuardNode(group, [X])] * 21)
        assert len(tree) == 0
    """)


def test_a_hundred_thousand_entries():
    run_script("""
        tree, cache = sg.GuardTree(), sg.GuardedCache(1000)
        for n in range(100_000):
            chain = [has_type(X, int), equals(X, n)]
            tree.add_guard_chain(chain)
            cache.add(chain, n)
            assert tree.lookup({"x": n}) == cache.get({"x": n}) == n
        assert (len(cache), cache.evictions) == (1000, 99_000)
    """)


def test_a_graph_past_a_million_guards_is_refused():
    run_script("""
        with pytest.raises(ValueError, match="rows"):
            sg.guards_for({"small": 1, "rows": [Object(n=n) for n in range(600_000)]})
    """)
