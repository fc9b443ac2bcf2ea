"""The fuzzer's long run. Stops at the first disagreement, and prints the seed that repeats it."""

import argparse
import faulthandler
import sys
import time
from collections import Counter

from fuzz.runner import FUZZERS, blocks_in_use, fuzzing, run

EPISODES_PER_ROUND = {"chains": 200, "siblings": 50, "specialize": 2, "templates": 20}
# Caches in CPython, NumPy and the fuzzer are still filling up after the first round.
ALLOWED_GROWTH = 20_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lookups", type=int, default=1_000_000, help="mutated lookups to run")
    parser.add_argument("--seed", type=int, default=0, help="the first episode's seed")
    parser.add_argument("--only", choices=FUZZERS, help="run just that fuzzer's one episode")
    options = parser.parse_args()
    faulthandler.enable()

    counts, blocks, seed, start = Counter(), [], options.seed, time.perf_counter()
    with fuzzing():
        if options.only:
            counts = run(options.only, [seed])
        while not options.only and counts["mutated lookups"] < options.lookups:
            print(f"seed {seed}: {counts['mutated lookups']:,}", end="\r", file=sys.stderr)
            for fuzzer, episodes in EPISODES_PER_ROUND.items():
                counts.update(run(fuzzer, range(seed, seed + episodes)))
            seed += max(EPISODES_PER_ROUND.values())
            blocks.append(blocks_in_use())

    growth = blocks[-1] - blocks[len(blocks) // 2] if blocks else 0
    counts["blocks gained in the second half"] = growth
    for name, count in counts.items():
        print(f"{name:<34}{count:>14,}")
    print(f"No disagreement in {time.perf_counter() - start:.0f} s.")
    if growth > ALLOWED_GROWTH:
        sys.exit("Memory kept growing.")


if __name__ == "__main__":
    main()
