"""The documented order of reductions and scans, against a model in NumPy."""

import functools

import numpy as np
import pytest

import nybble as ny

CHUNK, LANES, RUN = 4096, 32, 32
LENGTHS = [0, 1, 2, 31, 32, 33, 100, 1000, 4095, 4096, 4097, 3 * 4096 + 5, 7 * 4096]


def pairwise(items):
    if len(items) == 1:
        return items[0]
    split = 1 << (len(items) - 1).bit_length() - 1
    return pairwise(items[:split]) + pairwise(items[split:])


def chunk_sum(chunk):
    lanes = np.zeros((LANES, *chunk.shape[1:]), chunk.dtype)
    for start in range(0, len(chunk), LANES):
        row = chunk[start : start + LANES]
        lanes[: len(row)] += row
    while len(lanes) > 1:
        lanes = np.add(*np.split(lanes, 2))
    return lanes[0]


def model_sum(x, axis):
    x = np.moveaxis(x, axis, 0)
    return pairwise([chunk_sum(x[start : start + CHUNK]) for start in range(0, max(len(x), 1), CHUNK)])


def model_cumsum(x, axis):
    x = np.moveaxis(x, axis, 0)
    result = np.empty_like(x)
    totals = []

    @functools.cache
    def block(first, count):
        return pairwise(totals[first : first + count])

    for number, start in enumerate(range(0, len(x), RUN)):
        run = np.cumsum(x[start : start + RUN], axis=0)
        digits = [1 << bit for bit in reversed(range(number.bit_length())) if number >> bit & 1]
        blocks = [block(sum(digits[:i]), count) for i, count in enumerate(digits)]
        result[start : start + RUN] = functools.reduce(np.add, blocks) + run if blocks else run
        totals.append(run[-1])
    return np.moveaxis(result, 0, axis)


def rough(shape, dtype=np.float32):
    """Values of many sizes, so that any other order gives other bits."""
    random = np.random.default_rng(0)
    return (random.normal(size=shape) * 2.0 ** random.integers(-8, 8, shape)).astype(dtype)


def check(kernel, x, expected, **options):
    for result in (kernel.interpret(x, **options), kernel(x, **options), kernel(x.copy("F"), **options)):
        assert result.shape == expected.shape
        assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", LENGTHS)
def test_one_axis(length, dtype):
    for shape, axis in (((length,), 0), ((3, length), 1), ((length, 19), 0)):
        x = rough(shape, dtype)
        check(ny.sum, x, model_sum(x, axis), axis=axis)
        check(ny.cumsum, x, model_cumsum(x, axis), axis=axis)


@pytest.mark.parametrize("columns", [2, 16, 64, 100, 128, 129, 300])
def test_narrow_and_wide_rows_sum_in_one_order(columns):
    for length in (9, 56, 257, 4096 + 70, 3 * 4096 + 1):
        x = rough((2, length, columns))
        check(ny.sum, x, model_sum(x, 1), axis=1)
        check(ny.max, x, x.max(1), axis=1)


def test_a_length_that_threads_share():
    x = rough(1_000_003)
    check(ny.sum, x, model_sum(x, 0))
    check(ny.cumsum, x[:200_001], model_cumsum(x[:200_001], 0), axis=0)


def test_several_axes_reduce_from_the_last():
    x = rough((37, 5, 130))
    check(ny.sum, x, model_sum(model_sum(x, 2), 0), axis=(0, 2))
    check(ny.sum, x, model_sum(model_sum(model_sum(x, 2), 1), 0))


def test_half_precision_accumulates_in_f32_and_rounds_once():
    x = rough((7, 5000), np.float16)
    check(ny.sum, x, model_sum(x.astype(np.float32), 1).astype(np.float16), axis=1)
    check(ny.cumsum, x, model_cumsum(x.astype(np.float32), 1).astype(np.float16), axis=1)


def test_signed_zeros():
    zeros = np.where(np.eye(40), -0.0, 0.0).astype(np.float32)
    check(ny.min, zeros, np.full(40, -0.0, np.float32), axis=1)
    check(ny.max, -zeros, np.zeros(40, np.float32), axis=1)
    check(ny.sum, np.full((2, 64), -0.0, np.float32), np.zeros(2, np.float32), axis=1)
