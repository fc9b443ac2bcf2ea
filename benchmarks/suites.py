"""Every case, in the order of the table."""

from . import checks, hand_written, lookups, paddle_adapter, scaling, specialized, torch_compile
from .harness import Case

SUITES = [lookups, torch_compile, specialized, checks, hand_written, scaling, paddle_adapter]


def all_cases() -> list[Case]:
    return [case for suite in SUITES for case in suite.cases()]
