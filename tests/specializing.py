"""Shorthand for the tests of `@specialize`."""

import textwrap
import types

from frame_kinds import WARM_UP

import sotguard as sg


def builds(function, *args, **kwargs):
    """Whether this call runs the builder."""
    before = function.cache_info().misses
    function(*args, **kwargs)
    return function.cache_info().misses > before


def warm_up(function, *args, **kwargs):
    """Calls until the engine replays the entry, and returns the answer. All but the first hit."""
    answer = function(*args, **kwargs)
    misses = function.cache_info().misses
    for _ in range(WARM_UP):
        assert function(*args, **kwargs) == answer
    assert function.cache_info().misses == misses, function.explain(*args, **kwargs)
    return answer


def settle(function, *args):
    """As `warm_up`, where the first two builds may only find out which far code runs."""
    function(*args)
    function(*args)
    return warm_up(function, *args)


def constant(value):
    """An entry that answers what the builder saw, so that a wrong hit gives a wrong answer."""
    return lambda *args, **kwargs: value


def module_from(source, name="sample"):
    module = types.ModuleType(name)
    vars(module).update(specialize=sg.specialize, constant=constant)
    exec(textwrap.dedent(source), vars(module))
    return module
