"""Faults of casts and fused kernels that other libraries have shipped."""

import ml_dtypes
import numpy as np
import pytest

import nybble as ny

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


@pytest.fixture(params=["interpreter", "jit"])
def run(request):
    return lambda kernel, *args, **kwargs: (
        kernel.interpret(*args, **kwargs) if request.param == "interpreter" else kernel(*args, **kwargs)
    )


def codes(x):
    return x.view(f"u{x.itemsize}").tolist()


def test_a_wide_source_rounds_once(run):
    assert codes(run(ny.cast, np.array([2 + 2**-7 + 2**-45]), ny.bf16)) == [0x4001]
    assert codes(run(ny.cast, np.array([17 + 2**-30]), ny.float8_e4m3fn)) == [0x59]
    assert codes(run(ny.cast, np.array([67371009], np.int32), ny.bf16)) == [0x4C81]


def test_ties_go_to_even(run):
    assert codes(run(ny.cast, np.array([4.5, 5.5, 26], np.float16), ny.float8_e5m2)) == [0x44, 0x46, 0x4E]


def test_only_a_saturating_cast_saturates(run):
    x = np.array([464, 470, -9000], np.float32)
    np.testing.assert_array_equal(run(ny.cast, x, ny.float8_e4m3fn).astype(float), [448, np.nan, np.nan])
    assert run(ny.cast, x, ny.float8_e4m3fn, saturate=True).astype(float).tolist() == [448, 448, -448]


def test_negative_underflow_is_not_the_nan_of_fnuz(run):
    assert codes(run(ny.cast, np.array([-(2**-13), -0.0], np.float32), ny.float8_e4m3fnuz)) == [0, 0]


def test_nan_stays_nan_in_bf16(run):
    x = np.array([0x7FFFC001, 0x7F800010], np.uint32).view(np.float32)
    assert codes(run(ny.cast, x, ny.bf16)) == [0x7FC0, 0x7FC0]


def test_the_ends_of_e8m0_decode(run):
    x = np.array([0x00, 0x01, 0xFF], np.uint8).view(ml_dtypes.float8_e8m0fnu)
    np.testing.assert_array_equal(run(ny.cast, x, ny.f32), [2.0**-127, 2.0**-126, np.nan])


@ny.kernel
def rounding_error(x, dtype):
    return ny.f32(ny.cast(x, dtype)) - x


@pytest.mark.parametrize(("dtype", "x"), [(ny.bf16, 259), (ny.f16, 2051)])
def test_fusion_keeps_a_narrowing_cast(run, dtype, x):
    assert run(rounding_error, np.full(70, x, np.float32), dtype).tolist() == [1] * 70


def test_an_empty_input_still_loses_its_axis(run):
    assert run(ny.sum, np.zeros((0, 7), np.float32), axis=1).shape == (0,)
    assert run(ny.sum, np.zeros((0, 7), np.float32), axis=0).tolist() == [0] * 7


@pytest.mark.parametrize("dtype", [np.float32, np.float64, BF16, E4M3])
def test_max_and_min_keep_nan_in_any_place(run, dtype):
    rows = np.where(np.eye(37), np.nan, -2).astype(dtype)
    for reduction in (ny.max, ny.min):
        results = [run(reduction, row) for row in rows]
        results += [*run(reduction, rows, axis=0), *run(reduction, rows, axis=1)]
        assert all(np.isnan(float(result)) for result in results)


def test_a_sum_does_not_stall_in_the_element_type(run):
    assert float(run(ny.sum, np.full(768, 0.5, BF16))) == 384
    assert run(ny.sum, np.full((4096, 2), 0.25, np.float16), axis=0).tolist() == [1024, 1024]


@ny.kernel
def add_first(x, y):
    return x[:1] + y[:1]


def test_two_empty_slices_broadcast(run):
    assert run(add_first, np.zeros(0), np.zeros(0)).shape == (0,)


@ny.kernel
def spread_remainder(x, number):
    remainders = ny.broadcast_to(ny.i64(number), x.shape) % ny.i64(x.shape[0])
    return ny.take(x, remainders), ny.take(x, ny.i64(x) % x.shape[0]), ny.sum(remainders)


def test_a_loop_of_no_turns_has_no_faults(run):
    assert run(spread_remainder, np.broadcast_to(2.0, 5), 7)[2] == 10
    assert [each.shape for each in run(spread_remainder, np.broadcast_to(2.0, 0), 7)] == [(0,), (0,), ()]


@ny.kernel
def pack_blocks(x):
    blocks = x.reshape(x.shape[0], -1, 32)
    scaled = blocks / ny.max(ny.abs(blocks), axis=-1, keepdims=True)
    return ny.pack(ny.float4_e2m1fn(6 * scaled)).reshape(x.shape[0], -1)


def test_packed_blocks_go_straight_to_their_rows():
    x = np.random.default_rng(0).standard_normal((5, 96), np.float32)
    np.testing.assert_array_equal(pack_blocks(x), pack_blocks.interpret(x))
    assert ": u8[" not in pack_blocks.explain(x, stage="plan").split("kernel,")[1]
