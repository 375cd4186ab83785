"""Matrix products against a reference in f64."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny
import product_cases
from nybble import f32
from product_cases import (
    PAIRS,
    SIZES,
    assert_within_bound,
    check_linear,
    check_threads,
    check_transposed,
    operand,
    values_of,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["interpreter", "jit"])
def matmul(request):
    return ny.matmul.interpret if request.param == "interpreter" else ny.matmul


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_every_kind_of_operand(pair, size):
    check_linear(*pair, size)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_the_interpreter(pair):
    check_linear(*pair, (3, 5, 77), ny.linear.interpret)


@pytest.mark.parametrize("size", [(0, 5, 64), (5, 0, 64), (5, 7, 0), (1, 1, 1), (40, 2, 3)], ids=str)
@pytest.mark.parametrize("pair", [("f32", "f32"), ("mxint8", "mxfp4"), ("f32", "fp8_row")], ids="-".join)
def test_empty_and_tiny_sizes(pair, size):
    check_linear(*pair, size)
    check_linear(*pair, size, ny.linear.interpret)


@pytest.mark.parametrize("pair", [("f32", "f32"), ("mxfp4", "mxfp4")], ids="-".join)
def test_sizes_of_several_tiles(pair):
    check_linear(*pair, (500, 270, 1100))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86's")
@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64"])
def test_other_processors(cpu):
    environment = os.environ | {"PYTHONPATH": str(Path(ny.__file__).parents[1]), "NYBBLE_CPU": cpu}
    command = [sys.executable, product_cases.__file__]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("size", [(1, 1001, 1024), (150, 333, 520)], ids=str)
@pytest.mark.parametrize("pair", [("f32", "f32"), ("f32", "mxfp8"), ("mxint8", "mxfp4")], ids="-".join)
def test_the_thread_count_changes_no_bit(pair, size):
    check_threads(*pair, size)


@pytest.mark.parametrize(
    "shapes",
    [
        ((40,), (40,)),
        ((40,), (40, 5)),
        ((7, 40), (40,)),
        ((2, 3, 7, 40), (40, 5)),
        ((40,), (3, 40, 5)),
        ((3, 7, 40), (3, 40, 21)),
        ((2, 1, 7, 40), (3, 40, 5)),
        ((0, 7, 40), (1, 40, 5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("kinds", [("f32", "f32"), ("mxfp8", "nvfp4")], ids="-".join)
def test_vectors_and_batches_follow_numpy(matmul, rng, kinds, shapes):
    a = operand(rng, kinds[0], shapes[0])
    b = operand(rng, kinds[1], shapes[1], axis=max(-2, -len(shapes[1])))
    assert_within_bound(matmul(a, b), values_of(a), values_of(b))


@pytest.mark.parametrize("axes", [(0, 0), (1, 1), (0, 1)], ids=str)
@pytest.mark.parametrize("kind", ["mxfp4", "fp8_row", "fp8_128x128"])
def test_blocks_across_the_depth_give_the_right_result(rng, kind, axes):
    a, b = operand(rng, kind, (35, 133), axes[0]), operand(rng, kind, (133, 70), axes[1])
    assert_within_bound(a @ b, values_of(a), values_of(b))


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_both_sides_transposed(pair):
    check_transposed(*pair, (70, 67, 1100))


def test_blocks_of_your_own(matmul, rng):
    a = operand(rng, ny.block_format(ny.i4, ny.f16, 7), (9, 100))
    b = operand(rng, ny.block_format(ny.float4_e2m1fn, ny.bf16, (5, 48), tensor_scale=True), (33, 100))
    assert_within_bound(matmul(a, b.T), values_of(a), values_of(b).T)


def test_groups_whose_size_follows_from_shapes(rng):
    module = ny.compile(
        "import nybble as ny\n"
        "def scaled(x, w, s): return ny.linear(x, w * ny.repeat(s, w.shape[1] // s.shape[1], -1))\n"
        "def merged(heads, w): return ny.linear(ny.swapaxes(heads, 0, 1).reshape(heads.shape[1], -1), w)\n"
    )
    for rows, group in [(2, 128), (2, 32), (2, 24), (2, 64), (40, 16), (40, 64), (40, 9)]:
        x, w = operand(rng, "f32", (rows, 10 * group)), operand(rng, "f32", (37, 10 * group))
        scales, heads = operand(rng, "f32", (37, 10)), x.reshape(rows, 10, group).swapaxes(0, 1).copy()
        assert_within_bound(
            module.scaled(x, w, scales), values_of(x), values_of(w * scales.repeat(group, -1)).T
        )
        assert_within_bound(module.merged(heads, w), values_of(x), values_of(w).T)


def test_strided_operands(rng):
    x = operand(rng, "f32", (90, 90))
    for a, b in [(x.T, x), (x[::-1, ::2], x[::2, 1:]), (np.broadcast_to(x[0], (3, 90)), x.T)]:
        assert_within_bound(ny.matmul(a, b), values_of(a), values_of(b))


@pytest.mark.parametrize(
    ("left", "right", "options", "result"),
    [
        ("f16", "f16", {}, ny.f16),
        ("f16", "bf16", {}, ny.f32),
        ("bf16", "float8_e5m2", {}, ny.f32),
        ("bf16", "mxfp4", {}, ny.f32),
        ("bf16", "mxfp4", {"dtype": ny.bf16}, ny.bf16),
        ("f64", "nvfp4", {}, ny.f64),
        ("mxfp8", "nvfp4", {"accumulate": ny.f64}, ny.f64),
        ("f32", "f32", {"dtype": ny.f64}, ny.f64),
        ("f32", "f32", {"accumulate": ny.f64, "dtype": ny.f32}, ny.f32),
        ("i8", "u8", {}, ny.i32),
        ("i8", "i8", {"accumulate": ny.f32}, ny.f32),
        ("i16", "i16", {"accumulate": ny.i64}, ny.i64),
        ("u32", "i8", {}, ny.i64),
    ],
)
def test_the_dtype_of_the_result(matmul, rng, left, right, options, result):
    a, b = operand(rng, left, (9, 70)), operand(rng, right, (70, 19), axis=0)
    found = matmul(a, b, **options)
    assert ny.dtype(found.dtype) == result
    assert_within_bound(found, values_of(a), values_of(b))


def test_integers_wrap(matmul, rng):
    a, b = operand(rng, "i32", (9, 70)), operand(rng, "i32", (70, 19))
    assert_array_equal(matmul(a, b), a @ b, strict=True)


def test_the_extremes_of_bytes_do_not_saturate(matmul):
    for rows in (1, 20):
        for x, y in [(np.int8(-128), np.int8(-128)), (np.uint8(255), np.int8(127))]:
            assert (matmul(np.full((rows, 256), x), np.full((33, 256), y).T) == 256 * int(x) * int(y)).all()


def test_complex_numbers(matmul, rng):
    a, b = (rng.integers(-9, 9, (5, 5, 2)).astype(np.float32).view(np.complex64)[..., 0] for _ in range(2))
    for x, y in [(a, b), (a.real, b), (a, b.imag)]:
        assert_array_equal(matmul(x, y), x @ y, strict=True)


def test_the_five_operand_product(matmul, rng):
    a, b, c = (
        operand(rng, "mxfp4", (33, 96)),
        operand(rng, "mxfp8", (96, 47), 0),
        operand(rng, "f32", (33, 47)),
    )
    assert_within_bound(matmul(a, b, c), values_of(a), values_of(b), c)
    assert_within_bound(matmul(a, b, c, accumulate=ny.f64), values_of(a), values_of(b), c.astype(float))
    before = c.copy()
    assert matmul(a, b, c, out=c) is c
    assert_within_bound(c, values_of(a), values_of(b), before)


def test_f32_activations_stay_exact():
    w = ny.quantize(np.eye(64, dtype=np.float32), "mxfp4")
    x = np.random.default_rng(1).standard_normal((20, 64), np.float32)
    assert_array_equal(ny.linear(x, w), x)
    assert_array_equal(ny.linear(x[0], w), x[0])


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("left", ["f32", "mxint8"])
def test_nan_blocks_reach_their_own_results(rng, left, rows):
    weights = operand(rng, "f32", (40, 77))
    weights[3, 70], weights[21, 0] = np.nan, np.inf
    found = ny.linear(operand(rng, left, (rows, 77)), ny.quantize(weights, "mxfp4"))
    assert_array_equal(np.isnan(found), np.tile(np.isin(np.arange(40), (3, 21)), (rows, 1)))


@pytest.mark.parametrize("size", [(1, 48, 256), (16, 37, 77), (70, 130, 128)], ids=str)
@pytest.mark.parametrize(
    "pair",
    [("f32", "mxfp4"), ("mxint8", "mxfp4"), ("f32", "fp8_128x128"), ("nvfp4", "mxfp6_e2m3")],
    ids="-".join,
)
def test_repacked_weights(pair, size):
    check_linear(*pair, size, repack=True)


def test_repacking_loses_nothing(rng):
    w = operand(rng, "nvfp4", (2, 19, 45))
    repacked = ny.repack(w)
    assert (repacked.shape, repacked.format, repacked.is_repacked) == (w.shape, "nvfp4", True)
    assert_array_equal(ny.dequantize(repacked), ny.dequantize(w))


@ny.kernel
def layer(x: f32["m", "k"], w: ny.Quantized["mxfp4", "n", "k"], bias: f32["n"]):
    return ny.bf16(ny.maximum(ny.linear(x, w, bias), 0))


@pytest.mark.parametrize("rows", [2, 40])
def test_neither_weights_nor_sums_are_stored_whole(rng, rows):
    x, w, bias = (
        operand(rng, "f32", (rows, 128)),
        operand(rng, "mxfp4", (96, 128)),
        operand(rng, "f32", (96,)),
    )
    assert_array_equal(layer(x, w, bias), np.maximum(ny.linear(x, w) + bias, 0).astype(ml_dtypes.bfloat16))
    assert "allocate t" not in layer.explain(x, w, bias, stage="plan")


@ny.kernel
def attention(q, k, v):
    return ny.softmax(q @ k.mT / 4) @ v


@ny.kernel
def matrix_power(a: f32["n", "n"], times: int):
    result = a
    for _ in range(times - 1):
        result @= a
    return result


def test_products_among_other_work(rng):
    q, k, v = rng.standard_normal((3, 2, 37, 16), np.float32)
    weights = np.exp(q.astype(float) @ k.mT / 4)
    np.testing.assert_allclose(attention(q, k, v), weights / weights.sum(-1, keepdims=True) @ v, atol=1e-5)
    assert matrix_power(np.float32([[1, 1], [1, 0]]), 20)[0, 1] == 6765


X = np.ones((4, 64), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ny.matmul(X, X), "size 4 on axis 0, but it must be 64"),
        (lambda: ny.linear(X[:, :63], ny.quantize(X, "mxfp4")), "64 on axis 1, but it must be 63"),
        (lambda: ny.matmul(X, ny.quantize(X, "mxfp4")), "argument `b` has size 4 on axis 0"),
        (lambda: ny.matmul(X, X[:1]), "axis 1.* must"),
        (lambda: ny.matmul(np.ones((2, 4, 4)), np.ones((3, 4, 4))), "size 3 on axis 0"),
        (lambda: ny.matmul(X, 2.0), "for a scalar"),
        (lambda: ny.matmul(X > 0, X.T), "matrices of bool"),
        (lambda: ny.matmul(X.astype(np.int32), X.T), "cast"),
        (lambda: ny.linear(X, X, X[0]), "bias.* 64 on axis 0"),
        (lambda: ny.linear(X, X, accumulate=ny.f16), "cannot accumulate f32 in f16"),
        (lambda: ny.repack(X), "takes a Quantized"),
        (lambda: ny.repack(ny.quantize(X, "mxfp4", axis=0)), "along its last axis"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ny.CallError, match=words):
        call()
