"""`FrameCache`, called directly and as the hook's callback."""

import contextlib
import gc
import logging
import sys
import types
import weakref

import pytest
from frame_kinds import WARM_UP

import sotguard as sg


def double(x):
    return 2 * x


def negate(x):
    return -x


def frame_of(function, **variables):
    return types.SimpleNamespace(f_code=function.__code__, f_locals=variables, f_globals={})


@contextlib.contextmanager
def hooked(callback):
    previous = sg.set_eval_frame(callback)
    try:
        yield
    finally:
        sg.set_eval_frame(previous)


class Translator:
    """Replaces `double` with `negate`, and leaves other code as it is."""

    def __init__(self):
        self.seen = []

    def __call__(self, frame):
        if frame.f_code is not double.__code__:
            return None, [sg.DummyGuardNode()]
        self.seen.append(frame.f_locals["x"])
        return sg.CustomCode(negate.__code__, False), sg.guards_for(frame.f_locals)


def test_it_translates_only_on_a_miss():
    translate = Translator()
    with hooked(sg.FrameCache(translate)):
        answers = [double(x) for x in [1] * WARM_UP + [True, 1.0, 1, True]]
    assert answers == [-1] * (WARM_UP + 4)
    assert repr(translate.seen) == "[1, True, 1.0]"


def test_each_code_object_has_its_own_entries():
    cache = sg.FrameCache(lambda frame: (frame.f_code.co_name, sg.guards_for(frame.f_locals)))
    assert [cache(frame_of(f, x=1)) for f in (double, negate) * 2] == ["double", "negate"] * 2
    assert repr(cache) == "<FrameCache: 2 entries for 2 code objects>"


def test_a_hit_runs_no_python():
    cache, frame, calls = sg.FrameCache(Translator()), frame_of(double, x=1), []
    first = cache(frame)
    sys.setprofile(lambda frame, event, arg: calls.append(frame) if event == "call" else None)
    try:
        second = cache(frame)
    finally:
        sys.setprofile(None)
    assert second is first
    assert calls == []


def test_a_full_cache_evicts_and_keeps_serving():
    translate = Translator()
    cache = sg.FrameCache(translate, max_entries=2)
    for x in 1, 2, 1, 3, 1, 2:
        cache(frame_of(double, x=x))
    assert translate.seen == [1, 2, 3, 2]


def test_keywords_reach_translate_and_a_chain_of_none_is_not_cached():
    cache = sg.FrameCache(lambda _, **options: (options, None))
    assert cache(frame_of(double), training=True) == {"training": True}
    assert cache(frame_of(double), frame=1, self=2) == {"frame": 1, "self": 2}
    assert len(cache.cache_for(double.__code__)) == 0


def test_a_chain_may_be_any_iterable():
    cache = sg.FrameCache(lambda frame: (object(), iter(sg.guards_for(frame.f_locals))))
    assert cache(frame_of(double, x=1)) is cache(frame_of(double, x=1))


def test_an_entry_that_misses_its_own_frame_is_reported_once_and_not_stored():
    cache = sg.FrameCache(lambda frame: (frame.f_locals["x"], sg.guards_for({"x": 2})))
    with pytest.warns(sg.RecompileWarning, match=r"double .* x: expected 2, got 1") as caught:
        assert [cache(frame_of(double, x=1)) for _ in range(3)] == [1, 1, 1]
    assert [warning.filename for warning in caught] == [__file__]
    assert cache(frame_of(double, x=2)) == 2


def test_explain_and_the_logger_say_why_a_frame_misses(caplog):
    cache = sg.FrameCache(Translator())
    cache(frame_of(double, x=1))
    assert str(cache.explain(frame_of(double, x=2))) == "entry 0: x: expected 1, got 2"
    with caplog.at_level(logging.INFO, logger="sotguard"):
        cache(frame_of(double, x=2))
    (message,) = caplog.messages
    assert message.startswith("recompiling double")
    assert message.endswith("entry 0: x: expected 1, got 2")


def test_an_error_in_translate_propagates_and_stores_nothing():
    cache = sg.FrameCache(lambda frame: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cache(frame_of(double, x=1))
    assert len(cache.cache_for(double.__code__)) == 0


@pytest.mark.parametrize("translation", [None, sg.CustomCode(None, False), (None, [], None)])
def test_translate_must_return_a_pair(translation):
    with pytest.raises(TypeError, match=r"pair \(custom_code, chain\)"):
        sg.FrameCache(lambda frame: translation)(frame_of(double))


def test_bad_arguments_fail_at_construction():
    with pytest.raises(TypeError, match="translate"):
        sg.FrameCache(None)
    with pytest.raises(ValueError, match="max_entries"):
        sg.FrameCache(Translator(), max_entries=0)


def test_an_answer_of_the_frames_own_code_does_not_keep_it_alive():
    cache = sg.FrameCache(lambda frame: (sg.CustomCode(frame.f_code, True), [sg.DummyGuardNode()]))
    function = eval("lambda x: x + 1")
    with hooked(cache):
        answers = function(1), function(2)
    assert answers == (2, 3)
    assert cache(frame_of(function)) == (None, True)
    reference = weakref.ref(function.__code__)
    del function
    assert reference() is None
    assert "<lambda>" not in [code.co_name for code, _ in cache.caches()]


def test_an_unused_cache_is_collected():
    translate = Translator()
    sg.FrameCache(translate)(frame_of(double, x=1))
    reference = weakref.ref(translate)
    del translate
    gc.collect()
    assert reference() is None
