"""The PTX that nybble writes gives the interpreter's bits. `gpus.py` says what runs it.

NYBBLE_TEST_SEEDS sets how many random kernels run. `python test_cuda_kernels.py FIRST COUNT` chooses seeds.
"""

import os
import sys

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from gpus import DEVICES, IS_REAL, agree, assert_same_bits, kernel_of, moved, shifted
from product_cases import PAIRS, SIZES, assert_within_bound, operand, values_of
from random_kernels import generate
from random_operations import MODES
from sweep_kernels import fault_in

SEEDS = int(os.environ.get("NYBBLE_TEST_SEEDS", "12"))
FORMATS = ny.block_format_names()
NARROW_FLOATS = [each for each in ny._native.built_in_dtypes() if each.kind == "float" and each.bits <= 16]


def device_for(turn):
    return DEVICES[turn % len(DEVICES)]


def gaussian(*shape, dtype=np.float32):
    rng = np.random.default_rng(shape)
    return (rng.standard_normal(shape) * 2.0 ** rng.integers(-6, 6, shape)).astype(dtype)


def faults_of_seed(seed):
    device, case = device_for(seed), generate(seed)

    def place(x):
        if isinstance(x, ny.Quantized) and x.is_repacked:
            return ny.repack(moved(ny.quantize(ny.dequantize(x), x.format), device))
        is_misaligned = isinstance(x, np.ndarray) and x.ndim > 0 and x.ctypes.data % 2
        return shifted(x, device, x.itemsize) if is_misaligned else moved(x, device)

    def run(kernel, arguments, out):
        results = kernel(*map(place, arguments), out=out and tuple(map(place, out)))
        ny.synchronize()
        return moved(results, "cpu")

    fault = fault_in(case, run)
    if fault and "run only on the CPU" in fault and "ny.scan" in case.source():
        return None  # A scan by a function that is no primitive recurses.
    return fault and f"# Seed {seed} on {device}: {fault}\n{case}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_kernels(seed):
    if faults := faults_of_seed(30_000_000 + seed):
        pytest.fail(faults, pytrace=False)


@pytest.mark.parametrize(("turn", "format"), list(enumerate(FORMATS)))
def test_block_formats(turn, format):
    shapes = [(130, 256), (3, 77)] if format == "fp8_128x128" else [(35, 256), (3, 77)]
    for shape, dtype in zip(shapes, [ml_dtypes.bfloat16, np.float32], strict=True):
        x = gaussian(*shape, dtype=dtype)
        x[0, :3], x[1, 40], x[2, :40] = [np.nan, 1e-40, -0.0], -np.inf, 0
        device = device_for(turn + len(x))
        agree(ny.fake_quantize, x, format, device=device)
        found = agree(ny.quantize, x, format, device=device)
        assert_same_bits(ny.dequantize.interpret(moved(found, "cpu")), ny.dequantize(found))


@pytest.mark.parametrize(
    "options", [{"axis": 0}, {"rounding": "stochastic", "seed": 7}, {"preset": "torchao"}], ids=str
)
def test_options_of_quantize(options):
    agree(ny.quantize, gaussian(64, 96), "mxfp4", **options)


@pytest.mark.parametrize("device", DEVICES)
def test_casts_to_and_from_every_narrow_float(device):
    """Each value of every format, each tie between two, and the neighbours of all those."""
    to_codes = {dtype: f"ny.u{8 * dtype.itemsize}" for dtype in NARROW_FLOATS}
    for dtype, codes in to_codes.items():
        every = np.arange(2**dtype.bits, dtype=f"u{dtype.itemsize}")
        if dtype.bits > 8 and not IS_REAL:
            every = np.concatenate([every[::97], every[31740:31748], every[32636:32644]])
        decode = kernel_of("x", f"ny.f32(ny.bitcast(x, ny.{dtype.name}))")
        values = moved(agree(decode, every, device=device), "cpu")
        finite = np.unique(values[np.isfinite(values)]).astype(np.float64)
        ends = [2 * finite[0] - finite[1], 2 * finite[-1] - finite[-2]]
        steps = np.concatenate([ends[:1], finite, ends[1:]])
        with np.errstate(all="ignore"):
            x = np.concatenate([values, (steps[1:] + steps[:-1]) / 2, [np.nan, -np.nan, np.inf, -np.inf]])
            x = x.astype(np.float32)
            x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
        casts = (
            f"ny.bitcast(ny.cast(x, ny.{dtype.name}, saturate={each}), {codes})" for each in (False, True)
        )
        agree(kernel_of("x", ", ".join(casts)), x, device=device)


def test_rounding_modes():
    casts = [f"ny.cast(x, ny.{dtype}, '{mode}', seed={7 if mode == 'stochastic' else None})"
             for mode in MODES for dtype in ("float8_e4m3fn", "i8")]  # fmt: skip
    agree(kernel_of("x", ", ".join(casts)), gaussian(512))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_operators_on_special_values(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.array(
        [0, -0.0, 1, -3.5, 0.1, tiny, 3 * tiny, 7e-39, -1e30, np.finfo(dtype).max, np.inf, np.nan], dtype
    )
    results = (
        "x * y + x, x / y, x % y, ny.fmod(x, y), ny.sqrt(x), ny.maximum(x, y), ny.minimum(x, y), ny.i64(x)"
    )
    agree(kernel_of("x, y", results), x[:, None], x)


@pytest.mark.parametrize(("turn", "dtype"), list(enumerate([np.float32, np.float64])))
def test_maths(turn, dtype):
    names = "rsqrt exp exp2 expm1 log log2 log1p tanh erf sigmoid sin cos silu gelu"
    x = np.concatenate(
        [gaussian(248, dtype=dtype), np.array([0, -0.0, 1e-40, 88, 1e30, -1e30, np.inf, np.nan], dtype)]
    )
    agree(kernel_of("x", ", ".join(f"ny.{name}(x)" for name in names.split())), x, device=device_for(turn))


# On each side of a change in the team, the chunks, the stack of chunks and the stretches of a scan.
@pytest.mark.parametrize("shape", [(70, 0), (70, 13), (9, 700), (3, 4096), (2, 9001), (1, 140_000)], ids=str)
def test_the_order_of_sums_and_scans(shape):
    x = gaussian(*shape)
    kernel = kernel_of("x, axis", "x.sum(axis), x.cumsum(axis)")
    agree(kernel, x, 1)
    if x.size < 100_000:
        agree(kernel, x.T.copy(), 0)


@pytest.mark.parametrize("shape", [(70, 24), (5, 1000), (2, 6000), (1, 20_000)], ids=str)
def test_fused_rows(shape):
    kernel = kernel_of("x", "ny.softmax(x), ny.layer_norm(x), x.argmax(-1)")
    agree(kernel, gaussian(*shape, dtype=ml_dtypes.bfloat16))


@pytest.mark.parametrize(("turn", "pair"), list(enumerate(PAIRS)), ids=str)
def test_products(turn, pair):
    m, n, k = [*SIZES[:2], (18, 67, 77), (2, 9, 4096)][turn % 4]
    rng = np.random.default_rng(turn)
    x, w = operand(rng, pair[0], (m, k)), operand(rng, pair[1], (n, k))
    found = ny.linear(*moved((x, w), device_for(turn)))
    assert_within_bound(moved(found, "cpu"), values_of(x), values_of(w).T)


@pytest.mark.parametrize(
    "shapes", [[(2, 66, 40), (2, 40, 70)], [(150,), (150, 37)], [(5, 0), (0, 7)]], ids=str
)
def test_matmul_with_an_epilogue(shapes):
    a, b = (np.rint(gaussian(*shape) % 8) for shape in shapes)  # Exact in any order.
    agree(kernel_of("a, b", "ny.bf16(ny.maximum(a @ b - 400, 0))"), a, b)


def test_repacked_weights_times_a_vector():
    rng = np.random.default_rng(0)
    x, w = operand(rng, "bf16", (1, 672)), operand(rng, "mxfp4", (40, 672))
    found = ny.linear(moved(x, "cuda"), ny.repack(moved(w, "cuda")))
    assert_within_bound(moved(found, "cpu"), values_of(x), values_of(w).T)


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_the_kernels_of_a_torch_layer(format):
    """PyTorch's own CUDA tensors need a GPU, so this gives the layer's buffers to its kernels."""
    torch = pytest.importorskip("torch")
    from nybble.torch import Linear, _forward, _input_gradient

    layer = Linear.from_linear(torch.nn.Linear(96, 40), format)
    parts = [None if each is None else each.numpy() for each in layer._buffers.values()]
    x, gradient, bias = gaussian(2, 3, 96), gaussian(6, 40), gaussian(40)
    weights = layer.weight.double().numpy()
    found = _forward(*moved((x, bias, *parts), "cuda"), format, 40)
    assert_within_bound(moved(found, "cpu"), values_of(x), weights.T, bias)
    found = _input_gradient(*moved((gradient, *parts), "cuda"), format, 96)
    assert_within_bound(moved(found, "cpu"), values_of(gradient), weights)


def test_control_flow_and_updates():
    source = """
import nybble as ny
def f(x, turns):
    total = ny.f32(0)
    for i in range(turns):
        total += x[i].sum()
        x[i] = x[i] * 0.5 if total > 0 else -x[i]
    while ny.abs(x).max() > 1:
        x = x / 4
    return x, total, x[: ny.i64(ny.abs(total)) % 5 + 1]
"""
    agree(ny.compile(source).f, gaussian(12, 40), 11)


def test_complex_numbers_tables_and_gathers():
    z = gaussian(6, 20).view(np.complex64)
    indices = np.array([[3, -1, 0], [5, 5, 2]])
    kernel = kernel_of(
        "z, i, w", "ny.abs(z * w), z[i].imag, ny.take(ny.array([0.5 * n for n in range(40)]), i)"
    )
    agree(kernel, z, indices, 2 - 1j)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print(faults_of_seed(seed) or f"seed {seed} agrees", flush=True)
