"""Imports libraries in the given order. Each compiles as soon as it is loaded, and again once all are."""

import sys

import numpy as np

X = np.arange(1 << 18, dtype=np.float32) % 4
TOTAL = 6 << 16


def nybble(factor):
    import nybble as ny

    return ny.compile(f"def f(x): return (x * {factor}).sum()").f(X) == factor * TOTAL


def torch(factor):
    """Its own compiler is another process; here it brings its threads, which nybble then uses."""
    import torch

    return (torch.from_numpy(X) * factor).sum() == factor * TOTAL


def jax(factor):
    import jax

    return jax.jit(lambda x: (x * factor).sum())(X) == factor * TOTAL


def numba(factor):
    import numba

    return numba.njit(lambda x: x * factor)(TOTAL) == factor * TOTAL


def triton(factor):
    """With no GPU, it compiles for a named one and runs nothing."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    globals()["tl"] = triton.language

    @triton.jit
    def scale(x, factor: tl.constexpr):
        tl.store(x, tl.load(x) * factor)

    source = ASTSource(scale, {"x": "*fp32", "factor": "constexpr"}, {"factor": factor})
    return ".entry scale" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]


if __name__ == "__main__":
    for factor in 2, 3:
        for name in sys.argv[1:]:
            assert globals()[name](factor)
            print(name)
