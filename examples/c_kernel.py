"""Compiles a matrix product with `cc` for each width, dtype and layout, and loads it with ctypes.

The inner dimensions and the strides are constants in the C source. The number of rows is passed
at run time, so `dynamic=` lets every batch size share a kernel.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sotguard

FLAGS = ["-O2"]
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
SOURCE = """
#include <string.h>

static inline {real} at(const char *address) {{
  {real} value;
  memcpy(&value, address, sizeof value);  /* NumPy arrays need not be aligned */
  return value;
}}

void matmul(long rows, const char *x, const char *w, {real} *out) {{
  for (long i = 0; i < rows; i++)
    for (long k = 0; k < {inner}; k++)
      for (long j = 0; j < {columns}; j++)
        out[i * {columns} + j] += at(x + (i * {inner} + k) * sizeof({real}))
                                * at(w + k * {w_strides[0]} + j * {w_strides[1]});
}}
"""


def compile_c(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        library = str(Path(directory, "kernel.so"))
        command = ["cc", *FLAGS, "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(library)


@sotguard.specialize(dynamic={"x": [0]})
def matmul(x: np.ndarray, w: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    # These checks run once per kernel: the guards stand in for them on every later call.
    inner, columns = w.shape
    if x.shape[1:] != (inner,) or x.dtype != w.dtype or x.dtype not in C_TYPES:
        raise ValueError(f"cannot multiply {x.dtype}{x.shape} by {w.dtype}{w.shape}")
    source = SOURCE.format(real=C_TYPES[x.dtype], inner=inner, columns=columns, w_strides=w.strides)
    kernel = compile_c(source).matmul
    kernel.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    kernel.restype = None

    def launch(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(x)
        out = np.zeros((len(x), columns), x.dtype)
        kernel(len(x), x.ctypes.data, w.ctypes.data, out.ctypes.data)
        return out

    return launch


def main() -> None:
    random = np.random.default_rng(0)
    weights = random.random((16, 16))

    def run(label: str, x: np.ndarray, w: np.ndarray) -> None:
        np.testing.assert_allclose(matmul(x, w), x @ w, rtol=1e-5)
        print(f"{label}: {matmul.cache_info().entries} compiled")

    for rows in 8, 100, 3:
        run(f"{rows} rows", random.random((rows, 16)), weights)
    batch = random.random((8, 16))
    print(matmul.explain(batch, weights.T))
    run("transposed weights", batch, weights.T)
    run("float32", batch.astype(np.float32), weights.astype(np.float32))
    FLAGS.append("-funroll-loops")  # read by compile_c, so it is guarded too
    run("another flag", batch, weights)


if __name__ == "__main__":
    main()
