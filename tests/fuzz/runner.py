"""Runs seeded episodes, and watches for leaks between them."""

import contextlib
import gc
import sys
import warnings
from collections import Counter

from . import episodes, siblings, specialized, templates
from .objects import forget_fields

FUZZERS = {
    "chains": episodes.run_episode,
    "siblings": siblings.run_episode,
    "specialize": specialized.run_episode,
    "templates": templates.run_episode,
}


@contextlib.contextmanager
def fuzzing():
    """Random arithmetic warns, and mutations collect garbage, which is slow on a large heap."""
    gc.collect()
    gc.freeze()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        gc.unfreeze()


def run(fuzzer, seeds):
    counts = Counter()
    for seed in seeds:
        try:
            counts.update(FUZZERS[fuzzer](seed))
        except Exception as error:
            error.add_note(f"To repeat: python tests/long_fuzz.py --only {fuzzer} --seed {seed}")
            raise
        finally:
            forget_fields()
    return counts


def blocks_in_use():
    # A class goes in a later collection than its instances.
    while gc.collect():
        pass
    return sys.getallocatedblocks()
