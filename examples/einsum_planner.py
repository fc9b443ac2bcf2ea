"""Searches for the best contraction order once per set of shapes, not once per call."""

import timeit
from collections.abc import Callable

import numpy as np

import sotguard

SEARCH = {"strategy": "optimal"}


@sotguard.specialize
def contract(spec: str, *operands: np.ndarray) -> Callable[..., np.ndarray]:
    path, _ = np.einsum_path(spec, *operands, optimize=SEARCH["strategy"])
    return lambda spec, *operands: np.einsum(spec, *operands, optimize=path)


def main() -> None:
    random = np.random.default_rng(0)
    spec = "ab,bc,cd,de,ef,fa->"
    matrices = [random.random((8, 8)) for _ in range(6)]

    def search_each_time() -> np.ndarray:
        return np.einsum(spec, *matrices, optimize="optimal")

    def planned() -> np.ndarray:
        return contract(spec, *matrices)

    np.testing.assert_allclose(planned(), search_each_time())
    for function in search_each_time, planned:
        seconds = min(timeit.repeat(function, number=1, repeat=10))
        print(f"{function.__name__}: {seconds * 1e6:.0f} us")

    # The builder read this option, so the stored plan depends on it.
    SEARCH["strategy"] = "greedy"
    print(contract.explain(spec, *matrices))
    np.testing.assert_allclose(planned(), search_each_time())
    print(contract.cache_info())


if __name__ == "__main__":
    main()
