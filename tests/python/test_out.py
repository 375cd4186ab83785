"""`out=`: a call acts as if it computed its results and then assigned them, or else changes nothing."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny


class Parts(NamedTuple):
    double: ny.f32["n"]
    total: ny.f32


@ny.kernel
def twice(x):
    return x + x


@ny.kernel
def both(x):
    return x + 1, x * 2


@ny.kernel
def parts(x):
    return Parts(x + x, ny.sum(x))


def ramp(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


@pytest.fixture(params=["__call__", "interpret"])
def engine(request):
    return lambda kernel: getattr(kernel, request.param)


@pytest.mark.parametrize(
    "view",
    [lambda m: m[:5, :37], lambda m: m[:37, :5].T, lambda m: m[9::-2, 79:5:-2]],
    ids=["rows", "T", "back"],
)
def test_only_the_elements_of_out_are_written(engine, view):
    memory, expected = np.full((2, 40, 80), -1, np.float32)
    out = view(memory)
    assert engine(twice)(ramp(5, 37), out=out) is out
    view(expected)[...] = 2 * ramp(5, 37)
    assert_array_equal(memory, expected)


def test_a_plain_out_allocates_nothing():
    x, out = ramp(64, 64), np.empty((64, 64), np.float32)
    before = ny.statistics().allocations
    twice(x, out=out)
    assert ny.statistics().allocations == before


@pytest.mark.parametrize(
    "views",
    [lambda m: (m, m), lambda m: (m, m.T), lambda m: (m[:-1], m[1:]), lambda m: (m, m[::-1, ::-1])],
    ids=["same", "transposed", "shifted", "reversed"],
)
def test_out_may_overlap_an_input(views):
    x, out = views(ramp(300, 300))
    expected = x + x
    twice(x, out=out)
    assert_array_equal(out, expected)


def test_outs_may_interleave_or_overlap():
    memory = np.zeros(6, np.float32)
    both(ramp(3), out=(memory[::2], memory[1::2]))
    assert memory.tolist() == [1, 0, 2, 2, 3, 4]
    both(ramp(4), out=(memory[:4], memory[2:]))
    assert memory.tolist() == [1, 2, 0, 2, 4, 6]


def test_an_out_that_overlaps_itself_is_written_in_row_major_order():
    memory = np.zeros(4, np.float32)
    twice(ramp(2, 3), out=np.lib.stride_tricks.as_strided(memory, (2, 3), (4, 4)))
    assert memory.tolist() == [0, 6, 8, 10]


def test_out_follows_the_structure_of_the_result(engine):
    total = np.zeros((), np.float32)
    result = engine(parts)(ramp(3), out=Parts(None, total))
    assert type(result) is Parts
    assert result.total is total
    assert (result.double.tolist(), total) == ([0, 2, 4], 3)


def test_complex_out(engine):
    out = np.zeros(4, np.complex64)
    engine(twice)(np.array([1 + 2j, 3j], np.complex64), out=out[::2])
    assert out.tolist() == [2 + 4j, 0, 6j, 0]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.zeros(4, np.float32), r"`out\[1\]` is f32\[4\], but the result is f32\[3\]"),
        (np.zeros((1, 3), np.float32), r"`out\[1\]` is f32\[1, 3\]"),
        (np.zeros(3, np.float64), r"`out\[1\]` is f64\[3\], but the result is a tensor of f32"),
        (np.frombuffer(bytes(12), np.float32), r"`out\[1\]` is read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (3,), (0,)), "share memory"),
        (np.zeros(3, ">f4"), "byte-swapped"),
        (np.float32(0), "read-only"),
        (1.0, "a number"),
    ],
)
def test_out_is_checked_whole_before_anything_is_written(engine, second, message):
    first = np.zeros(3, np.float32)
    with pytest.raises(ny.CallError, match=message):
        engine(both)(ramp(3), out=(first, second))
    assert not first.any()


def test_out_of_the_wrong_structure():
    with pytest.raises(ny.CallError, match="the result is a tuple of 2"):
        both(ramp(3), out=ramp(3))


def test_a_shape_that_depends_on_the_data_is_checked_too():
    @ny.kernel
    def counted(x, count):
        return x + 1, ny.arange(count[0])

    first, second = np.zeros(3, np.float32), np.zeros(2, np.int64)
    with pytest.raises(ny.CallError, match=r"i64\[5\]"):
        counted(ramp(3), np.array([5]), out=(first, second))
    assert not first.any()
    counted(ramp(3), np.array([2]), out=(first, second))
    assert (first.tolist(), second.tolist()) == ([1, 2, 3], [0, 1])


def test_a_fault_in_the_data_leaves_out_untouched(engine):
    out = np.zeros(3, np.float32)
    with pytest.raises(ny.CallError, match="out of range"):
        engine(ny.take)(ramp(4), np.array([1, 2, 4]), out=out)
    assert not out.any()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_a_gather_checks_its_indices_and_then_writes_straight_to_out(dtype):
    @ny.kernel
    def rows(table, indices):
        return table * 2, table[indices]

    limits = np.iinfo(dtype)
    for length, last in itertools.product([0, 5, 300], [4, 5, -5, -6, limits.min, limits.max]):
        if last < limits.min:
            continue
        table, indices = ramp(length * 3).reshape(length, 3) + 1, np.full((70, 40), 1, dtype)
        indices[-1, -1] = last
        out = np.zeros_like(table), np.zeros((70, 40, 3), np.float32)
        if -length <= last < length:
            np.testing.assert_array_equal(rows(table, indices, out=out)[1], table[indices])
        else:
            with pytest.raises(ny.CallError, match=f"out of range for an axis of size {length}"):
                rows(table, indices, out=out)
            assert not out[0].any() and not out[1].any()
    ny.release_cached_memory()
    rows(table, np.ones((7000, 40), dtype), out=(out[0], large := np.zeros((7000, 40, 3), np.float32)))
    assert ny.statistics().cached_bytes < large.nbytes
    assert rows(table[:0], indices[:0], out=(out[0][:0], out[1][:0]))[1].size == 0


def test_a_parameter_named_out_is_an_argument():
    @ny.kernel
    def accumulate(x, out):
        return out + x

    out = ramp(2)
    assert accumulate(ramp(2), out=out).tolist() == [0, 2]
    assert out.tolist() == [0, 1]
