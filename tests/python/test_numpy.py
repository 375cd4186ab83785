"""NumPy arrays in and out, and nybble's dtypes beside NumPy's."""

import mmap
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny

NAMES = [
    "bool", "int4", "int8", "int16", "int32", "int64", "uint4", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "bfloat16", "complex64", "complex128", "float8_e3m4", "float8_e4m3",
    "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn",
]  # fmt: skip


@ny.kernel
def same(x):
    return x


@ny.kernel
def affine(x):
    return 2 * x + 1


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_crosses_both_ways(name):
    x = np.array([[1, 2, 4], [4, 1, 1]]).astype(name)
    result = same(x[:, ::-1])
    assert (type(result), result.dtype) == (np.ndarray, x.dtype)
    assert result.tobytes() == x[:, ::-1].tobytes()
    assert np.dtype(ny.dtype(x.dtype)) == x.dtype
    assert ny.dtype(x.dtype.type) == ny.dtype(name) == pickle.loads(pickle.dumps(ny.dtype(name)))


@pytest.mark.parametrize("name", [name for name in NAMES if "float" in name])
def test_finfo_agrees_with_ml_dtypes(name):
    ours, theirs = ny.finfo(name), ml_dtypes.finfo(name)
    for field in "max", "min", "eps", "smallest_normal", "smallest_subnormal":
        assert getattr(ours, field) == float(getattr(theirs, field)), field


def test_dtypes_that_cannot_be_told_are_refused():
    with pytest.raises(ny.Error, match=r"ambiguous.*float8_e4m3fn"):
        ny.dtype("e4m3")
    with pytest.raises(ny.Error, match="not a dtype"):
        ny.dtype(3)
    with pytest.raises(ny.Error, match="not a float"):
        ny.finfo(ny.i8)


def test_a_format_that_numpy_lacks_comes_back_as_a_tensor():
    assert ny.float_format(4, 3, specials="fn") == ny.float8_e4m3fn
    assert ny.float_format(5, 2, specials="fnuz") == ny.float8_e5m2fnuz
    e3m1 = ny.float_format(3, 1, specials="none")
    coded = e3m1(np.array([1.2, -5.5, 100], np.float32))
    assert (type(coded), coded.dtype, coded.shape) == (ny.Tensor, e3m1, (3,))
    assert ny.Tensor(coded, ny.u8).tolist() == [0b0_011_0, 0b1_101_1, 0b0_111_1]
    assert_array_equal(ny.f32(coded), np.array([1, -6, 24], np.float32), strict=True)
    with pytest.raises(ny.CallError, match=r"ny\.f32"):
        np.asarray(coded)


def misaligned(x):
    memory = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    memory[...] = x
    return memory


def field_of_records(x):
    records = np.zeros(x.shape, [("tag", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1::2, 2::3],
        lambda x: np.broadcast_to(x[:1], (5, x.shape[1])),
        lambda x: x[:0],
        lambda x: x[2, 3, ...],
        lambda x: x[2, 3],
        lambda x: x.astype(">f4"),
        lambda x: x.view(np.recarray),
        misaligned,
        field_of_records,
    ],
)
def test_any_layout_is_read(view):
    x = view(np.arange(7 * 37, dtype=np.float32).reshape(7, 37))
    assert_array_equal(affine(x), np.asarray(2 * x + 1), strict=True)


def test_negative_strides():
    assert affine(np.arange(12).reshape(3, 4)[::-1, ::-2]).tolist() == [[23, 19], [15, 11], [7, 3]]
    large = np.arange(1 << 21, dtype=np.int32).reshape(1024, -1)[::-1, ::-2]
    assert_array_equal(affine(large), 2 * large + 1)


def test_complex_views():
    x = (np.arange(12) + 1j * np.arange(12, 24)).astype(np.complex64).reshape(3, 4).T[::-1]
    assert_array_equal(affine(x), 2 * x + 1, strict=True)


def sparse(size):
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), np.uint8)


def test_offsets_past_32_bits():
    memory = sparse(2**31 + 32)
    memory[2147483664] = 77
    x = np.lib.stride_tricks.as_strided(memory, (3, 4), (2**30 + 8, 1))
    for run in same, same.interpret:
        assert run(x).tolist() == [[0] * 4, [0] * 4, [77, 0, 0, 0]]


def test_more_than_2_to_the_31_elements():
    count = 2**31 + 5
    memory = sparse(count)
    memory[-1] = 9
    assert ny.max(memory) == 9
    assert ny.sum(np.broadcast_to(np.uint8(1), (count,))) == count


def test_results_are_aligned_writable_and_independent():
    x = np.arange(5, dtype=np.float32)
    first, second = ny.compile("def both(x):\n    return x, x").both(x)
    assert first.ctypes.data % 64 == 0
    first += 1
    assert x.tolist() == second.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array(["a"]), "no dtype for <U1"),
        (np.array([None]), "no dtype for object"),
        (np.zeros(2, np.longdouble), "no dtype for float128"),
        (np.ma.array([1.0], mask=[True]), "mask"),
        ({}, "dict"),
        (2**64 + 1, "64 bits"),
    ],
)
def test_other_values_are_refused_by_name(value, message):
    with pytest.raises(ny.CallError, match=rf"affine\(\): argument `x`.*{message}"):
        affine(value)


def test_a_huge_integer_that_a_float_holds_is_that_float():
    assert ny.f32(2**127) == 2.0**127


def test_a_list_that_holds_itself_is_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ny.CallError, match="nest"):
        same(cycle)


def test_a_result_too_large_for_memory_is_an_error():
    with pytest.raises(ny.CallError, match="memory"):
        affine(np.broadcast_to(np.float32(1), (2**23, 2**23)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128, ny.u4, ny.float6_e2m3fn], ids=str)
def test_a_copy_of_any_layout_is_row_major(dtype):
    """At sizes that end inside a tile, and that threads share."""
    rng = np.random.default_rng(0)
    for shape in [(300_001,), (401, 803), (3, 70, 1, 1501), (33, 5, 41, 47)]:
        whole = rng.integers(0, 7, shape).astype(dtype)
        for _ in range(6):
            steps = tuple(slice(None, None, step) for step in rng.choice([1, 1, 1, 2, -1], len(shape)))
            view = whole[steps].transpose(rng.permutation(len(shape)))
            for packed in {False, ny.dtype(dtype).bits < 8}:
                assert ny.Tensor(view).copy(packed=packed).numpy().tobytes() == view.tobytes()
