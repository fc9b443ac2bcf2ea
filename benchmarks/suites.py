"""Every case, in the order of the table."""

from . import checks, lookups, scaling, specialized, torch_compile
from .harness import Case

SUITES = [lookups, torch_compile, specialized, checks, scaling]


def all_cases() -> list[Case]:
    return [case for suite in SUITES for case in suite.cases()]
