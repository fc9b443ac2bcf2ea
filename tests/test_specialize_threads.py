"""`@specialize` under recursion, threads and fork."""

import os
import signal
import threading
import time
from concurrent.futures import Future

import pytest
from specializing import builds, constant, module_from

import sotguard as sg
from sotguard import _build_once

TIMEOUT = 30


def in_thread(function, *args):
    """A daemon, so that a deadlock fails the test and does not hang the run."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def await_waiters(count):
    deadline = time.monotonic() + TIMEOUT
    while len(_build_once._waits_for) < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Gate:
    """Holds builders until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def stop(self):
        self.reached.set()
        assert self.opened.wait(TIMEOUT)

    def start(self, function, *args):
        future = in_thread(function, *args)
        assert self.reached.wait(TIMEOUT)
        return future


@pytest.mark.filterwarnings("ignore::sotguard.RecompileWarning")
def test_a_recursive_builder_builds_each_entry_once():
    @sg.specialize
    def fibonacci(n):
        return constant(n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2))

    assert fibonacci(30) == 832040
    assert fibonacci.cache_info().misses == 31


def test_threads_that_miss_together_build_once():
    gate, log = Gate(), []

    @sg.specialize
    def function(x):
        log.append(x)
        gate.stop()
        return constant(x[0])

    futures = [in_thread(function, [7]) for _ in range(8)]
    await_waiters(7)
    gate.opened.set()
    assert [future.result(TIMEOUT) for future in futures] == [7] * 8
    assert log == [[7]]
    assert function.cache_info() == (7, 1, 1, 0)


def test_one_waiter_takes_over_from_a_build_that_fails():
    gate, fails = Gate(), iter([True, False])

    @sg.specialize
    def function(x):
        if next(fails):
            gate.stop()
            raise ValueError("first build")
        return constant(x)

    first = gate.start(function, 1)
    waiters = [in_thread(function, 1) for _ in range(3)]
    await_waiters(3)
    gate.opened.set()
    assert isinstance(first.exception(TIMEOUT), ValueError)
    assert [waiter.result(TIMEOUT) for waiter in waiters] == [1, 1, 1]


def test_a_builder_may_wait_for_threads_that_call_it():
    @sg.specialize
    def depth(n):
        return constant(1 + in_thread(depth, n - 1).result(TIMEOUT) if n else 0)

    assert depth(3) == 3


def test_builders_that_wait_for_each_other_do_not_deadlock():
    barrier, is_outermost = threading.Barrier(2), iter([True, True])

    def build(other):
        if next(is_outermost, False):
            barrier.wait(TIMEOUT)
            other(0)
        return constant("built")

    ping = sg.specialize(lambda x: build(pong))
    pong = sg.specialize(lambda x: build(ping))
    futures = in_thread(ping, 0), in_thread(pong, 0)
    assert [future.result(TIMEOUT) for future in futures] == ["built", "built"]


def test_a_build_that_overlaps_cache_clear_is_not_stored():
    gate = Gate()
    function = sg.specialize(lambda: constant(gate.stop()))
    future = gate.start(function)
    function.cache_clear()
    gate.opened.set()
    future.result(TIMEOUT)
    assert builds(function)


def test_a_global_changed_during_the_build_gives_no_wrong_hit():
    module = module_from("""
        OPTIONS = {"mode": "a"}

        @specialize
        def function():
            gate.stop()
            return constant(dict(OPTIONS))
    """)
    module.gate = gate = Gate()
    with pytest.warns(sg.RecompileWarning, match=r"\['OPTIONS'\]\['mode'\]"):
        future = gate.start(module.function)
        module.OPTIONS["mode"] = "b"
        gate.opened.set()
        assert future.result(TIMEOUT) == {"mode": "b"}
    module.OPTIONS["mode"] = "a"
    assert module.function() == {"mode": "a"}


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_does_not_wait_for_its_parents_build():
    gate, is_first = Gate(), iter([True])

    @sg.specialize
    def function(x):
        if next(is_first, False):
            gate.stop()
        return constant(x)

    future = gate.start(function, 7)
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(TIMEOUT)
            status = function(7)
        finally:
            os._exit(status)
    gate.opened.set()
    assert future.result(TIMEOUT) == 7
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
