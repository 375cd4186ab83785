"""Operators, subscripts and the library's functions, against NumPy or exact arithmetic."""

import itertools
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from numpy_oracle import agree, agree_on, assert_same, kernel, whole

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -3.5, 7.0, 1e-40, 6e4, -1e30, np.inf, -np.inf, np.nan]


def specials(dtype):
    with np.errstate(over="ignore"):
        return np.array(SPECIAL).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_operators_on_special_values(dtype):
    x = specials(dtype)
    agree_on(
        """(x + y, x - y, x * y, x / y, x // y, x % y, ny.fmod(x, y), -x, x ** 2, x ** -1, x < y,
            x >= y, x == y, x != y, ny.abs(x), ny.sign(x), ny.sqrt(x), ny.rint(x), ny.floor(x),
            ny.ceil(x), ny.trunc(x), ny.isnan(x), ny.isinf(x), ny.isfinite(x), ny.signbit(x),
            ny.copysign(x, y), ny.clip(x, -1, 2), x * 0.1, 2 - x)""",
        x=x[:, None],
        y=x,
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_operators(dtype):
    limits = np.iinfo(dtype)
    x = np.array([0, 1, 5, 100, limits.max, limits.min, limits.min + 7], dtype)
    agree_on(
        """(x + y, x - y, x * y, x // y, x % y, ny.fmod(x, y), x / y, x & y, x | y, x ^ y, ~x, x << 3,
            x >> 2, x ** 3, x ** 9, ny.abs(x), ny.sign(x), ny.minimum(x, y), x < y, x < 1000,
            ny.bitwise_count(x))""",
        x=x[:, None],
        y=x[x != 0],
    )


def test_integer_powers_wrap():
    agree_on("x ** n", x=whole(5, 1, dtype=np.int16), n=np.array([0, 1, 2, 11, 32767], np.int16))


def test_bools():
    x = np.array([False, True])
    agree_on("x & y, x | y, x ^ y, ~x, x + y, x * y, x < y, x == y, x * z", x=x[:, None], y=x, z=whole(2))


@pytest.mark.parametrize(
    "expression",
    [
        "x[1], x[-1, 2], x[..., 0], x[:, None], x[None, ..., None], x[1:, ::2, ::-1], x[1, 2, 3]",
        "x[:, i], x[i, :, 1], x[1, :, i], x[:, i, i], x[i, :, i], x[i[:, None], i], x[:, [0, 2]]",
        "x.T, x.mT, x.transpose(1, 0, 2), ny.swapaxes(x, 0, -1), ny.moveaxis(x, 0, 2), ny.flip(x, 1)",
        "x.reshape(-1), x.reshape(3, -1, 2), x.reshape((x.shape[0], 1, -1)), x.ravel(), x.T.reshape(6, 12)",
        "ny.expand_dims(x, (0, -1)), x[:, :, None].squeeze(), ny.broadcast_to(x[0], (2, *x.shape))",
        "ny.concatenate([x, x[1:], x]), ny.concatenate((x, -x), -1), ny.concatenate([x, x], None)",
        "ny.stack([x, -x], 1), ny.stack([x, x], -1), ny.split(x, 2, 1), ny.split(x, [1, 3], -1)",
        "ny.pad(x, 1), ny.pad(x, ((0, 0), (1, 2), (3, 0)), constant_values=7), ny.pad(x, (2, 1), 'edge')",
        "ny.repeat(x, 2, 1), x.repeat(3), ny.tile(x, (2, 1)), ny.roll(x, -2, 1), ny.roll(x, 5)",
        "ny.take(x, i), ny.take(x, i, -1), ny.take_along_axis(x, x.argmax(1, keepdims=True), 1)",
        "x - x[:1], x - x[:, -1:], x[1:] - x[:-1], ny.concatenate([x[:1], x[1:]]) + x",
        "x.sum(), x.sum((0, 2)), ny.sum(x, -1, keepdims=True), x[0, 0].prod(), x.cumsum(1), ny.cumsum(x)",
        "x.max(), x.min((1, 2)), x.argmax(), x.argmin(0), ny.argmax(x, -1, keepdims=True), x.mean(1)",
        "(x > 8).any(1), ny.all(x, (0, 1)), (x > 0).sum(), ny.count_nonzero(x, 2)",
        "i.sum(), i.mean(), i.cumsum(), i.max(), i.argmin()",
        "ny.zeros_like(x), ny.ones(x.shape[1:]), ny.full((2, 3), 7), ny.full_like(i, 3), ny.eye(3, 4)",
        "ny.arange(5), ny.arange(x.shape[2], 0, -2), ny.arange(0, 1, 0.25), ny.arange(4, dtype=ny.f32)",
        "ny.array([[1, 2], [3, 4]]), ny.array([1.5, 2], ny.f32), ny.array([x[0, 0, 0], x[1, 1, 1]])",
        "x.shape, x.ndim, x.size, len(x), x.astype(ny.i32), x.view(ny.i32), ny.where(x > 0, x, 0)",
        "x / math.sqrt(16), x * math.pi, x * x.shape[0] ** -0.5, min(x.shape[0], 2), max(1, 2.5), abs(-3)",
    ],
)
def test_numpy_expressions(expression):
    agree_on(expression, x=whole(3, 4, 6), i=np.array([2, -1, 0], np.int32))


def test_slices_follow_python_at_every_size():
    bounds = ["", "0", "2", "7", "-1", "-3", "-7"]
    slices = [f"x[{a}:{b}:{step}]" for a, b, step in itertools.product(bounds, bounds, (1, 2, -1, -3))]
    f = kernel(f"def f(x: f32['n']): return {', '.join(slices)}")
    for size in (0, 1, 2, 5, 9):
        x = np.arange(size, dtype=np.float32)
        assert_same(f.interpret(x), [eval(text, {"x": x}) for text in slices])


def test_passed_bounds_may_have_either_sign():
    x = whole(5)
    calls = [(x, a, b) for a, b in itertools.product((-9, -5, -2, 0, 3, 9), repeat=2)]
    calls.append((x, -(2**63), 2**63 - 1))
    agree("def f(x, a, b): return x[a:b], x[a:b:-2], x[a % 5], x[-(a % 5)]", *calls)


def test_nan_wins_in_extremes():
    x = np.array([[1, np.nan, 5, np.nan], [2, 7, 7, -1]], np.float32)
    agree_on("x.max(1), x.min(1), x.argmax(1), x.argmin(1), x.argmax()", x=x)


def test_statistics():
    x = np.random.default_rng(1).normal(100, 1, (5, 40))
    agree_on("x.var(), x.std(0), ny.var(x, 1, ddof=1, keepdims=True), ny.hypot(x * 1e200, 3e202)", 1e-13, x=x)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(dtype):
    x = (whole(3, 4) + 1j * whole(3, 4, seed=1) + 0.5).astype(dtype)
    agree_on(
        """(x + y, x - 2, x * y, x / y, 1 / x, -x, x ** 2, x * 1j, x.real * 2j, x * x.imag, ny.abs(x),
            x.conj(), x == y, x.sum(), x.mean(0), x.var(1), x.cumsum(1), x.T[1:],
            ny.where(x.real > 0, x, 0), ny.stack([x, x]))""",
        1e-6,
        x=x,
        y=x[0],
    )


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        (ny.f16, ny.bf16, ny.f32),
        (ny.f16, ny.f32, ny.f32),
        (ny.bf16, ny.bf16, ny.bf16),
        (ny.float8_e4m3fn, ny.float8_e4m3fn, ny.f32),
        (ny.float8_e4m3fn, ny.f16, ny.f16),
        (ny.u8, ny.i8, ny.i16),
        (ny.i4, ny.i4, ny.i4),
        (ny.u32, ny.i32, ny.i64),
        (ny.bool, ny.bf16, ny.bf16),
        (ny.complex64, ny.f64, ny.complex128),
    ],
)
def test_promotion(a, b, result):
    assert kernel(f"def f(x: ny.{a.name}, y: ny.{b.name}): return x + y").type.endswith(f"-> {result.name}")


def test_python_numbers_adapt():
    f = kernel("def f(x, k): return x * k * x.shape[0] / ny.sqrt(4) * ny.where(x > 0, 1.0, 0.5)")
    x = whole(4, dtype=np.float16)
    assert_same(f(x, 3), x * 6 * np.where(x > 0, 1, 0.5).astype(np.float16))


def test_narrow_integers_wrap():
    x = np.arange(-8, 8).astype(ml_dtypes.int4)
    wrapped = (np.arange(-8, 8) * 3 + 8) % 16 - 8
    assert ny.multiply(x, 3).astype(int).tolist() == wrapped.tolist()
    assert ny.count_leading_zeros(x).astype(int).tolist() == [4 - (v % 16).bit_length() for v in range(-8, 8)]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_fma_rounds_once(dtype):
    # Each product is a tie, or near one, and the addend is too small for f32 or f64 to keep.
    rng = np.random.default_rng(2)
    x = rng.uniform(64, 128, 400).astype(dtype)
    y = rng.choice([1.5, -1.5, 1.25], 400).astype(dtype)
    z = (rng.choice([-1, 1], 400) * float(ml_dtypes.finfo(dtype).smallest_subnormal)).astype(dtype)
    result = ny.fma(x, y, z)
    codes = result.view(np.uint16)
    for i in range(400):
        exact = Fraction(float(x[i])) * Fraction(float(y[i])) + Fraction(float(z[i]))
        below, found, above = (
            abs(Fraction(float((codes[i] + np.uint16(1) - np.uint16(d)).view(dtype))) - exact)
            for d in range(3)
        )
        assert found < min(below, above)


def test_bit_fields():
    x = np.array([0x12345678, 0xF0E1D2C3], np.uint32)
    for offset, width in [(0, 32), (4, 8), (28, 4), (5, 0)]:
        mask = (1 << width) - 1
        fields = [int(v) >> offset & mask for v in x]
        signed = [v - (1 << width) if width and v >> (width - 1) else v for v in fields]
        assert ny.bitfield_extract(x, offset, width).tolist() == fields
        assert ny.bitfield_extract(x.view(np.int32), offset, width).tolist() == signed
        inserted = [int(v) & ~(mask << offset) | (0xAB & mask) << offset for v in x]
        assert ny.bitfield_insert(x, 0xAB, offset, width).tolist() == inserted


def test_pack_and_unpack():
    x = np.array([[1, 2, 3], [15, 0, 7]]).astype(ml_dtypes.uint4)
    packed = ny.pack(x)
    assert packed.tolist() == [[0x21, 0x03], [0x0F, 0x07]]
    assert ny.unpack(packed, ny.u4, count=3).astype(int).tolist() == x.astype(int).tolist()
    assert ny.unpack(packed, dtype=ny.u4).shape == (2, 4)


def test_random_bits_are_the_documented_hash():
    def documented(seed, position):
        z = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        key = z ^ z >> 31
        h = (position + key) % 2**32
        h = (h ^ h >> 16) * 0x21F0AAAD % 2**32
        h = (h ^ h >> 15 ^ key >> 32) * 0x735A2D97 % 2**32
        return h ^ h >> 15

    f = kernel("def f(x, seed): return ny.random_bits(x.shape, seed)")
    for seed in (0, -1, 2**63 + 5):
        assert f(whole(3, 5), seed).ravel().tolist() == [documented(seed, i) for i in range(15)]


def test_stochastic_rounding_is_unbiased():
    rounded = ny.cast(np.full(1 << 16, 1.1, np.float32), ny.float4_e2m1fn, rounding="stochastic", seed=7)
    assert set(rounded.astype(float)) == {1.0, 1.5}
    assert abs(rounded.astype(float).mean() - 1.1) < 0.004  # Five standard errors.


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "bfloat16"])
def test_limits_of_floats(name):
    f = kernel("def f(t): i = ny.finfo(t); return i.max, i.min, i.eps, i.smallest_subnormal, i.nmant")
    limits = ml_dtypes.finfo(name)
    expected = limits.max, limits.min, limits.eps, limits.smallest_subnormal, limits.nmant
    assert f(ny.dtype(name)) == tuple(float(each) for each in expected)


def test_a_format_defined_in_source():
    f = kernel("""
        TINY = ny.float_format(2, 2, specials="none")
        def f(x): return f32(TINY(x))
    """)
    assert f(np.array([0.3, 1.3, 100], np.float32)).tolist() == [0.25, 1.25, 7]


def test_direct_calls_take_keywords():
    x = whole(3, 4)
    assert_same(ny.sum(x, axis=(0, 1), keepdims=True), x.sum((0, 1), keepdims=True))
    assert_same(ny.reshape(x, shape=(2, -1)), x.reshape(2, -1))
    assert_same(ny.pad(x, pad_width=(1, 2), constant_values=3), np.pad(x, (1, 2), constant_values=3))
    assert_same(ny.concatenate([x, x], axis=1), np.concatenate([x, x], 1))
    assert_same(ny.clip(x, max=2), x.clip(max=2))
    assert_same(ny.transpose(x, axes=(1, 0)), x.T)
    assert_same(ny.arange(2, 11, step=3), np.arange(2, 11, 3))
    assert_same(ny.zeros((2, 3), dtype=ny.f32), np.zeros((2, 3), np.float32))
    assert_same(ny.roll(x, shift=1, axis=1), np.roll(x, 1, 1))
    assert_same(ny.tile(x, 2), np.tile(x, 2))
    assert_same(ny.split(x, 2, axis=1), np.split(x, 2, 1))
