"""Matrix products checked against NumPy's in f64. As a program, it checks this process's target."""

import sys

import numpy as np

import nybble as ny

PAIRS = [
    ("f32", "f32"),
    ("f64", "f64"),
    ("bf16", "bf16"),
    ("f16", "float8_e4m3fn"),
    ("i8", "i8"),
    ("u8", "i4"),
    ("float4_e2m1fn", "float6_e2m3fn"),
    ("f32", "mxfp4"),
    ("f32", "mxfp8"),
    ("bf16", "nvfp4"),
    ("f32", "fp8_row"),
    ("f32", "int4_g32"),
    ("mxint8", "mxfp4"),
    ("mxint8", "mxint8"),
    ("mxfp4", "mxfp4"),
    ("mxfp8", "mxfp8_e5m2"),
    ("mxfp6_e3m2", "mxfp6_e2m3"),
    ("nvfp4", "mxfp4"),
    ("fp8_1x128", "fp8_128x128"),
    ("fp8_row", "i8"),
]
# Lines, lines and depth: for dots and for panels, with whole vectors and with tails.
SIZES = [(1, 37, 256), (3, 50, 77), (16, 130, 128), (70, 67, 301)]
# For strips: each count of lines in registers, and more than a tile holds; with either edge, both and none.
STRIP_SIZES = [(1, 80, 64), (2, 37, 64), (3, 48, 77), (4, 15, 5), (35, 50, 130)]
STRIP_PAIRS = [
    ("f32", "mxfp4"),
    ("mxint8", "mxfp4"),
    ("mxfp6_e3m2", "nvfp4"),
    ("mxint8", "mxint8"),
    ("f64", "int4_g32"),
    ("bf16", "mxfp8"),
    ("f32", ny.block_format(ny.float_format(1, 0, 0, specials="none"), ny.f16)),
]


def operand(rng, kind, shape, axis=-1):
    """In a dtype or a block format. Neighbouring blocks differ in size, so that a wrong scale shows."""
    sizes = 2.0 ** rng.integers(-3, 3, (*shape[:-1], shape[-1] // 16 + 1)).repeat(16, -1)[..., : shape[-1]]
    x = (rng.standard_normal(shape) * sizes).astype(np.float32)
    if not isinstance(kind, str) or kind in ny.block_format_names():
        return ny.quantize(x, kind, axis) if x.size > 50_000 else ny.quantize.interpret(x, kind, axis)
    dtype = ny.dtype(kind)
    if dtype.kind == "float":
        return x.astype(dtype.dtype)
    return rng.integers(ny.iinfo(dtype).min, ny.iinfo(dtype).max, shape, endpoint=True).astype(dtype.dtype)


def values_of(x):
    return ny.dequantize.interpret(x, ny.f64) if isinstance(x, ny.Quantized) else x.astype(np.float64)


def assert_within_bound(found, a, b, c=0.0):
    """The bound of docs/products.md, for `a @ b + c` on values in f64."""
    expected, dtype = a @ b + c, ny.dtype(found.dtype)
    assert found.shape == expected.shape
    bound = 0.0
    if dtype.kind == "float":
        unit = 2.0**-52 if dtype == ny.f64 else 2.0**-24  # In f64 the reference errs as much.
        bound = (a.shape[-1] + 8) * unit * (abs(a) @ abs(b) + abs(c))
        if dtype.bits < 32:
            bound += ny.finfo(dtype).eps / 2 * (abs(expected) + bound) + ny.finfo(dtype).smallest_subnormal
    wrong = ~(abs(found.astype(np.float64) - expected) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} are wrong, first at {np.argwhere(wrong)[0]}"


def check_linear(left, right, size, linear=ny.linear, repack=False):
    m, n, k = size
    rng = np.random.default_rng(size)
    x, w = operand(rng, left, (m, k)), operand(rng, right, (n, k))
    assert_within_bound(linear(x, ny.repack(w) if repack else w), values_of(x), values_of(w).T)


def check_transposed(left, right, size):
    """`x.T @ y`, as for a Hessian, where both sides' lines lie side by side."""
    m, n, k = size
    rng = np.random.default_rng(size)
    x, y = operand(rng, left, (k, m), axis=0), operand(rng, right, (k, n), axis=0)
    assert_within_bound(ny.matmul(x.T, y), values_of(x).T, values_of(y))


def check_threads(left, right, size):
    m, n, k = size
    rng = np.random.default_rng(size)
    x, w = operand(rng, left, (m, k)), operand(rng, right, (n, k))
    results = []
    for threads in (1, 2, 5):
        ny.set_thread_count(threads)
        results.append(ny.linear(x, w).tobytes())
    ny.set_thread_count(0)
    assert len(set(results)) == 1


if __name__ == "__main__":
    # Each pair meets one size, unless all are asked for.
    for turn, pair in enumerate(PAIRS):
        for size in SIZES if "all" in sys.argv else [SIZES[turn % len(SIZES)]]:
            print(pair, size, flush=True)
            check_linear(*pair, size)
    for pair in PAIRS[:5]:
        print(pair, "transposed", flush=True)
        check_transposed(*pair, SIZES[-1])
    for turn, pair in enumerate(STRIP_PAIRS):
        for size in STRIP_SIZES if "all" in sys.argv else [STRIP_SIZES[-1 - turn % len(STRIP_SIZES)]]:
            print(pair, size, "repacked", flush=True)
            check_linear(*pair, size, repack=True)
