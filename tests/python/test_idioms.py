"""NumPy's everyday functions, against NumPy: compiled on ordinary tensors, interpreted on awkward ones."""

import math
import warnings

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from numpy_oracle import NUMPY, agree, agree_on, assert_same, kernel, whole

SPECIAL = np.array([0.0, -0.0, 1, 1 + 1e-6, -2.5, 1e-9, 6e4, np.inf, -np.inf, np.nan])

# Of a tensor of rank 3, of any dtype and any sizes.
MOVES = [
    "ny.asarray(x), ny.asarray(x, dtype=x.dtype), ny.ascontiguousarray(x.T), x.astype(x.dtype, copy=False)",
    "ny.concat([x, x], axis=-1), ny.hstack([x, x]), ny.hstack([x.ravel()] * 2), ny.vstack([x.ravel()] * 2)",
    "ny.array_split(x, 3, axis=-1), ny.array_split(x, 5), ny.array_split(x, [1, 9], 1)",
    "ny.triu(x), ny.triu(x, k=2), ny.tril(x, -1), ny.tril(x.ravel()[:5], 1)",
    "ny.diagonal(x), x.diagonal(1, -1, 0), ny.diagonal(x, -2, 1, 2), ny.diagonal(x, 9)",
    "ny.diag(x.ravel()[:3]), ny.diag(x.ravel()[:3], 2), ny.diag(x.ravel()[:3], k=-1)",
    "ny.roll(x, (1, -2), (0, 2)), ny.roll(x, 1, (0, -1)), ny.roll(x, (1, 2), 1), ny.roll(x, (1, 2))",
    "ny.moveaxis(x, (0, 1), (-1, 0)), ny.moveaxis(x, (2, 0), (1, 2)), ny.moveaxis(x, -1, 1)",
    "ny.meshgrid(x, x[:1]), ny.meshgrid(x[:, :1, :1], x[:1, :1], x[:1, :, :1], indexing='ij', sparse=True)",
    "x.nbytes, x.itemsize, ny.array_equal(x, x), ny.array_equal(x, x[1:]), ny.array_equal(x, x.ravel())",
]
# The same, of numbers.
SUMS = [
    "ny.diff(x), ny.diff(x, 2, 0), ny.diff(x, 0), ny.diff(x, axis=1, prepend=x.dtype(1), append=x)",
    "ny.trace(x), x.trace(1, -1, -2), ny.outer(x, x[:1]), ny.absolute(x), ny.nan_to_num(x)",
    "ny.isclose(x, x + 1, atol=1), ny.allclose(x, x), ny.allclose(x, x + 1)",
]


def interpreted_as_numpy(expression, **arguments):
    found = kernel(f"def f({', '.join(arguments)}): return {expression}").interpret(*arguments.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = eval(expression.replace(".dtype(", ".dtype.type("), {"ny": NUMPY, **arguments})
    assert_same(found, expected)
    return expected


@pytest.mark.parametrize("expression", MOVES + SUMS)
def test_any_dtype_and_size(expression):
    dtypes = [np.int8, np.uint32, np.float16, np.complex64]
    if expression in MOVES:
        dtypes += [np.bool_, ml_dtypes.float8_e4m3fn, ml_dtypes.int4]
    for dtype in dtypes:
        interpreted_as_numpy(expression, x=whole(2, 3, 4).astype(np.int8).astype(dtype))
    for shape in (0, 3, 2), (2, 1, 0), (1, 1, 1), (3, 4, 7):
        x = whole(*shape)
        expected = interpreted_as_numpy(expression, x=x)
    assert_same(kernel(f"def f(x): return {expression}")(x), expected)


@pytest.mark.parametrize(
    "expression",
    [
        "ny.amax(x, -1, keepdims=True), ny.amin(x), ny.ptp(x, (0, 1)), ny.ptp(s), ny.mod(s, 3), ny.nanmax(s)",
        "ny.diag(x[0]), ny.diag(x[0], -1), ny.diag(x[0].T, 2)",
        "ny.eye(3, k=1), ny.eye(4, 2, k=-1, dtype=ny.int8)",
        "ny.clip(x, a_min=0, a_max=None), ny.clip(s, -200, 200), ny.clip(u, -1, 256), u.clip(3, 1000)",
        "ny.round(x / 7, 2), (x * 37).round(decimals=-1), ny.round(s, -1), ny.round(u, 1), ny.round(x / 2)",
        "[ny.pad(*each, 'reflect') for each in ((x, (2, 1)), (x[0], ((0, 0), (23, 12))), (x[0, :1], 2))]",
        "ny.hstack([x[0, 0, 0], x[0, 0]]), ny.vstack([x[0], x[0, 0]]), ny.ascontiguousarray(x[0, 0, 0])",
        "x.max().item(), s[:1, :1].item(), (x > 0).any().item(), x * u.max().item(), ny.diff(x > 0)",
        "ny.linspace(0, 1, 7), ny.linspace(-1, 2.5, x.shape[2], endpoint=False), ny.linspace(3, 5, 1)",
        "ny.linspace(0, 1, 0), ny.linspace(-5, 5, 8, dtype=ny.int32), ny.linspace(x[0, 0], x[1, 1, 0], 4)",
        "ny.linspace(0, 1e-323, 9), ny.linspace(0.1, 0.7, dtype=ny.float32), ny.linspace(2, 2, 3)",
        "ny.packbits(x > 0), ny.packbits(s, 0), ny.packbits(x > 0, -1, 'little'), ny.packbits(s[:0])",
        "ny.unpackbits(u), ny.unpackbits(u, 0, 99, bitorder='little'), ny.unpackbits(u, 1, 5)",
    ],
)
def test_numpy_expressions(expression):
    s = whole(3, 8, dtype=np.int8) * np.int8(13)
    agree_on(expression, x=whole(3, 4, 6), s=s, u=s.view(np.uint8))


def test_passed_numbers():
    x, u = whole(4, 5), np.uint8([0, 9, 255])
    source = """
        def f(x, u, k):
            return (ny.triu(x, k), ny.diag(x, k), ny.eye(3, k=k), ny.clip(u, k, 200 * abs(k)),
                    ny.round(x / 3, k), ny.linspace(k, 5, k + 2), ny.unpackbits(u, count=k),
                    ny.pad(x, k + 2, "reflect"))
    """
    agree(source, *[(x, u, k) for k in (-2, 2)])


def test_packbits_of_long_rows_of_bools():
    mask = (whole(3, 1001) > 0).view(np.uint8) * np.uint8(7)  # Any byte but 0 is true.
    assert_same(ny.packbits(mask.view(np.bool_), -1), np.packbits(mask, -1))


def test_empty_holds_zeros():
    assert_same(ny.empty((2, 3)), np.zeros((2, 3)))
    assert_same(ny.empty_like(whole(4), ny.i8), np.zeros(4, np.int8))


def test_ascontiguousarray_gives_row_major_order():
    f = kernel("def f(x): return ny.ascontiguousarray(x.T), ny.ascontiguousarray(x * 2)")
    for x in whole(5, 37), whole(37, 5).T, whole(3, 4, 5).transpose(1, 2, 0):
        assert_same(f(x), (x.T, x * 2))
        assert all(each.flags.c_contiguous for each in f(x))


VIEWS = [
    "uint8",
    "float8_e4m3fn",
    "int16",
    "float16",
    "uint32",
    "float32",
    "int64",
    "complex64",
    "complex128",
]


@pytest.mark.parametrize("source", VIEWS)
def test_views_of_any_width(source):
    x = np.random.default_rng(0).integers(0, 256, (3, 16 * 21), np.uint8).view(source)
    f = kernel(f"def f(x): return {', '.join(f'x.view(ny.{name})' for name in VIEWS)}")
    for run, part in (f, x), (f.interpret, x), (f.interpret, x[:, :0]), (f.interpret, x[0]):
        for found, name in zip(run(part), VIEWS, strict=True):
            expected = part.view(name)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_special_values(dtype):
    x = SPECIAL.astype(dtype)
    agree_on(
        """(ny.nan_to_num(x), ny.nan_to_num(x, nan=-1, posinf=7, neginf=ny.nan), ny.isclose(x, y),
            ny.isclose(x, y, 0.5, 1, equal_nan=True), ny.isclose(x, 1), ny.array_equal(x, x),
            ny.array_equal(x, x, equal_nan=True), ny.triu(x + y))""",
        x=x[:, None],
        y=x,
    )
    agree_on("ny.logaddexp(x, y), ny.logaddexp(x, 1)", 3 * float(np.finfo(dtype).eps), x=x[:, None], y=x)
    rows = np.array([[np.nan, np.nan], [np.nan, -np.inf], [np.inf, np.nan], [3, -1]], dtype)
    expected = interpreted_as_numpy("ny.nanmax(x, 1), ny.nanmin(x, -1, keepdims=True), ny.nanmax(x)", x=rows)
    assert_same(ny.nanmax(rows, 1), expected[0])


def test_narrow_floats_keep_their_dtype():
    x = np.array([1, np.nan, -np.inf, 3], ml_dtypes.float8_e5m2)
    assert_same(ny.nan_to_num(x), np.array([1, 0, -57344, 3], x.dtype))
    assert_same(ny.nanmax(x), x[3])


def test_rounding_to_decimals_does_not_overflow():
    assert_same(ny.round(np.float16([1000.5, 0.123]), 2), np.float16([1000.5, 0.12]))
    assert_same(ny.round(np.float32([3e38, -np.inf, np.nan]), 2), np.float32([3e38, -np.inf, np.nan]))


@pytest.mark.parametrize("size", [0, 1, 10, 256, 257, 701])
def test_searchsorted(size):
    ordered = np.sort(np.concatenate([SPECIAL[::-1], [np.nan], whole(701)])[:size]).astype(np.float32)
    values = np.concatenate([SPECIAL, np.arange(-10, 10, 0.5)]).astype(np.float32).reshape(5, -1)
    agree_on("[ny.searchsorted(a, v, side) for side in ('left', 'right')]", a=ordered, v=values)
    interpreted_as_numpy(
        "ny.searchsorted(a, 3), ny.searchsorted(a, a)", a=np.sort(whole(size, dtype=np.int8))
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.complex128])
def test_norms(dtype):
    x = whole(3, 4, 5, dtype=dtype) * (1 + 2j if dtype == np.complex128 else 1)
    agree_on(
        """(ny.linalg.norm(x), ny.linalg.norm(x, axis=-1, keepdims=True), ny.linalg.norm(x[0], "fro"),
            ny.linalg.norm(x[:0], ny.inf, 0), ny.linalg.norm(x[0, 0], 2), ny.linalg.norm(x[:0]),
            [ny.linalg.norm(x, order, 1) for order in (0, 1, 3, 0.5, ny.inf, -ny.inf)],
            [ny.linalg.norm(x, order, (2, 0)) for order in (None, 1, -1, ny.inf, -ny.inf)])""",
        1e-6,
        x=x,
    )


def test_linalg_is_reached_from_python_too():
    @ny.kernel
    def lengths(x):
        return ny.linalg.norm(x.astype(ny.float16), axis=-1)

    x = np.float32([[300, 400]])  # The squares are beyond f16.
    for function in lengths, ny.loads(ny.dumps(lengths)):
        assert_same(function(x), np.float16([500]))
    assert ny.linalg.norm(x, ord=1, axis=1) == 700


def test_numpys_names_for_dtypes_and_limits():
    assert (ny.float32, ny.bfloat16, ny.int8, ny.uint4) == (ny.f32, ny.bf16, ny.i8, ny.u4)
    f = kernel("def f(): return ny.finfo(ny.bfloat16).tiny, math.log10(1000)")
    assert f() == (float(ml_dtypes.finfo("bfloat16").tiny), math.log10(1000))
    assert ny.iinfo(ny.uint64).max == 2**64 - 1
    agree_on("ny.clip(x, -5, 2**63), x == ny.iinfo(x.dtype).max", x=np.uint64([1, 2**64 - 1]))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("u.view(ny.u32)", "multiple"),
        ("x.view(ny.u4)", "ny.unpack"),
        ("x[0, 0].view(ny.u8)", "no axis"),
        ("x.item()", "not one element"),
        ("ny.clip(x, 0, a_min=1)", "twice"),
        ("ny.clip(u, 300, 400)", "does not fit"),
        ("ny.round(x, 0.5)", "give an integer"),
        ("ny.roll(x, (1, 2, 3), (0, 1))", "one for each"),
        ("ny.moveaxis(x, (0, 1), 0)", "as many"),
        ("ny.pad(x[:0], 1, 'reflect')", "out of range"),
        ("ny.pad(x, -1, 'reflect')", "negative"),
        ("ny.diag(x[None])", "a vector or a matrix"),
        ("ny.linspace(0, 1, -1)", "negative"),
        ("ny.nanmax(x[:0])", "empty axis"),
        ("ny.packbits(x)", "bools or integers"),
        ("ny.unpackbits(u, count=-1000)", "too few bits"),
        ("ny.searchsorted(x, x)", "a vector"),
        ("ny.linalg.norm(x, 2)", "no matrix norm"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(ny.Error, match=message):
        kernel(f"def f(x, u): return {expression}").interpret(whole(2, 3), np.zeros(7, np.uint8))
