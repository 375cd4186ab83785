"""Casts against exact arithmetic, on the interpreter and on generated code."""

import functools

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from cast_model import (
    BUILT_IN_FLOATS,
    F32,
    F64,
    FLOATS,
    INTEGERS,
    MODES,
    NARROW_FLOATS,
    USER_FLOATS,
    cast_kernel,
)
from targets import compiling_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on overflow and signalling NaN.

BY_NAME = {each.name: each for each in FLOATS + INTEGERS}
EVERY_MODE = [(mode, saturate) for mode in MODES for saturate in (False, True)]


def name_of(each):
    return each.name


def check_casts(source, codes, casts):
    values = source.decode(codes)
    encoder = functools.cache(lambda target: target.encoder(values))
    kernel = cast_kernel(source, casts)
    runs = zip(casts, kernel.interpret(codes), kernel(codes), strict=True)
    for (target, mode, saturate), interpreted, compiled in runs:
        if source in INTEGERS and target in INTEGERS and not saturate:
            expected = target.wrap(values)
        else:
            expected = encoder(target)(mode, saturate)
        for engine, result in (("interpreter", interpreted), ("JIT", compiled)):
            wrong = np.flatnonzero(target.canonical(result) != expected)[:4]
            assert wrong.size == 0, (
                f"{engine}: {source.name} {values[wrong]} to {target.name}, {mode}, saturate={saturate}: "
                f"codes {result[wrong]}, not {expected[wrong]}"
            )


def sample_magnitudes(target):
    """Every code of a format of up to 16 bits; the ends and a random share of a wider one."""
    if target.bits <= 16:
        return np.arange(target.largest + 2)
    ends = [np.arange(-2, 3) + end for end in (2, 1 << target.mantissa_bits, target.largest - 1)]
    return np.concatenate([*ends, np.random.default_rng(0).integers(0, target.largest, 2000)])


def with_neighbours(points, source):
    """The codes in f32 or f64 of the points, their neighbours and the special values, of both signs."""
    info = np.finfo(f"f{source.storage.itemsize}")
    x = np.concatenate([points, [0, info.smallest_normal, 1, info.max, np.inf]]).astype(info.dtype)
    x = np.concatenate([x, np.nextafter(x, -np.inf), np.nextafter(x, np.inf)])
    nans = np.array([source.largest + 2, source.nan, source.sign_bit - 1], source.storage)
    codes = np.concatenate([x.view(source.storage), nans])
    return np.concatenate([codes, codes ^ source.storage.type(source.sign_bit)])


def ties_of(target, source):
    codes = sample_magnitudes(target)
    values = target.magnitude(codes)
    return with_neighbours(np.concatenate([values, (values + target.magnitude(codes + 1)) / 2]), source)


def hard_integers(source):
    """Numbers near a tie for every precision in use, at every width."""
    numbers = {*range(-300, 301), source.least, source.most}
    for width in range(source.bits + 1):
        for kept in (0, 1, 2, 3, 4, 5, 8, 11, 24, 53):
            half_step = 2**width >> (kept + 1)
            ties = (2**width - half_step, 2**width // 2 + half_step, 2**width // 2 + 3 * half_step)
            numbers |= {sign * (tie + nudge) for tie in ties for nudge in (-1, 0, 1) for sign in (1, -1)}
    return np.unique(source.wrap(numbers))


@pytest.mark.parametrize("each", BUILT_IN_FLOATS, ids=name_of)
def test_the_model_agrees_with_ml_dtypes(each):
    name = {"f16": "float16", "bf16": "bfloat16"}.get(each.name, each.name)
    if name == "float8_ue4m3":  # ml_dtypes lacks it, but its top value is published.
        assert each.decode(np.array([each.largest])) == 448
        return
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    np.testing.assert_array_equal(each.decode(each.all_codes()), each.all_codes().view(dtype).astype(float))


@pytest.mark.parametrize(
    ("name", "gfloat_name"),
    [
        ("bf16", "bfloat16"),
        ("float8_e4m3fn", "ocp_e4m3"),
        ("float8_e5m2", "ocp_e5m2"),
        ("float4_e2m1fn", "ocp_e2m1"),
    ],
)
def test_the_model_agrees_with_gfloat(name, gfloat_name):
    target, info = BY_NAME[name], getattr(gfloat.formats, f"format_info_{gfloat_name}")
    x = ties_of(target, F64).view(np.float64)
    x = x[abs(x) < 1e300]
    encode = target.encoder(x.astype(np.longdouble))
    modes = ("TiesToEven", "TiesToAway", "TowardZero", "TowardPositive", "TowardNegative")
    for mode, gfloat_mode in zip(MODES, modes, strict=False):
        for saturate in (True, False) if target.specials != "none" else (True,):
            expected = gfloat.round_ndarray(info, x, gfloat.RoundMode[gfloat_mode], saturate)
            np.testing.assert_array_equal(target.decode(encode(mode, saturate)).astype(float), expected)


@pytest.mark.parametrize("each", USER_FLOATS, ids=name_of)
def test_float_format_gives_the_named_dtype(each):
    options = {"specials": each.specials, "signed": each.signed, "has_zero": each.has_zero}
    assert ny.float_format(each.exponent_bits, each.mantissa_bits, each.bias, **options).name == each.name


@ny.kernel
def there_and_back(codes, narrow, wide):
    value = ny.cast(ny.bitcast(codes, narrow), wide)
    return value, ny.bitcast(ny.cast(value, narrow), codes.dtype)


@pytest.mark.parametrize("wide", [F32, F64], ids=name_of)
@pytest.mark.parametrize("each", NARROW_FLOATS, ids=name_of)
def test_every_code_decodes_and_encodes_again(each, wide):
    codes = each.all_codes()
    expected = each.decode(codes)
    is_number = ~np.isnan(expected)
    for run in (there_and_back.interpret, there_and_back):
        values, again = run(codes, each.dtype, wide.dtype)
        np.testing.assert_array_equal(values, expected)
        np.testing.assert_array_equal(np.signbit(values[is_number]), np.signbit(expected[is_number]))
        np.testing.assert_array_equal(again, np.where(is_number, codes, each.nan))


@pytest.mark.parametrize("source", [F32, F64], ids=name_of)
@pytest.mark.parametrize("target", FLOATS[:-1], ids=name_of)
def test_every_tie_and_its_neighbours(target, source):
    modes = [(mode, saturate) for mode, saturate in EVERY_MODE if saturate or target != source]
    check_casts(source, ties_of(target, source), [(target, *mode) for mode in modes])


@pytest.mark.parametrize("source", NARROW_FLOATS, ids=name_of)
def test_from_a_narrow_float_to_other_dtypes(source):
    random = np.random.default_rng(NARROW_FLOATS.index(source))
    codes = random.permutation(source.all_codes())[:4096]
    targets = random.choice([each for each in FLOATS + INTEGERS if each != source], 6, replace=False)
    check_casts(source, codes, [(each, *EVERY_MODE[random.integers(len(EVERY_MODE))]) for each in targets])


@pytest.mark.parametrize("target", [each for each in NARROW_FLOATS if each.bits <= 8], ids=name_of)
def test_every_bf16_by_byte_tables(target):
    source = BY_NAME["bf16"]
    modes = [("nearest_even", False), ("nearest_even", True), ("nearest_away", False), ("toward_zero", False)]
    codes = source.all_codes()
    encode = target.encoder(source.decode(codes))
    with compiling_for(schedule="znver5"):
        results = cast_kernel(source, [(target, *mode) for mode in modes])(codes)
    for mode, result in zip(modes, results, strict=True):
        np.testing.assert_array_equal(target.canonical(result), encode(*mode), str(mode))


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2"])
def test_every_bf16_times_a_power_of_two(name):
    x, powers = (
        BY_NAME["bf16"].all_codes().view(ml_dtypes.bfloat16),
        np.int32([[0], [1], [120], [130], [254]]),
    )
    source = f"import nybble as ny\ndef f(x, e): return ny.{name}(ny.f32(x) * ny.bitcast(e << 23, ny.f32))"
    with compiling_for(schedule="znver5"):
        found = ny.compile(source).f(x, powers).view(np.uint8)
    products = (x.astype(np.float32) * (powers << 23).view(np.float32)).ravel().astype(np.float64)
    expected = BY_NAME[name].encoder(products)("nearest_even", False)
    np.testing.assert_array_equal(BY_NAME[name].canonical(found.ravel()), expected)


@pytest.mark.parametrize("source", INTEGERS, ids=name_of)
def test_from_an_integer_rounds_once(source):
    random = np.random.default_rng(INTEGERS.index(source))
    casts = [(BY_NAME[name], "nearest_even", False) for name in ("bf16", "f32", "f64")]
    casts += [(F32, mode, False) for mode in MODES[1:]]
    casts += [(each, *EVERY_MODE[random.integers(len(EVERY_MODE))]) for each in random.choice(FLOATS, 6)]
    check_casts(source, hard_integers(source), casts)


@pytest.mark.parametrize("source", INTEGERS, ids=name_of)
def test_between_integers_wraps_or_clamps(source):
    casts = [(target, "toward_zero", saturate) for target in INTEGERS for saturate in (False, True)]
    check_casts(source, hard_integers(source), casts)


@pytest.mark.parametrize("source", [F32, F64], ids=name_of)
@pytest.mark.parametrize("target", INTEGERS, ids=name_of)
def test_to_an_integer_rounds_and_saturates(target, source):
    halves = np.arange(-4, 5) / 2
    points = np.concatenate([np.arange(600) / 2, (2.0 ** np.arange(67)[:, None] + halves).ravel()])
    check_casts(source, with_neighbours(points, source), [(target, mode, False) for mode in MODES])


@ny.kernel
def to_bool(codes, dtype):
    truth = ny.cast(ny.bitcast(codes, dtype), ny.bool)
    return truth, ny.f32(ny.cast(truth, dtype))


@pytest.mark.parametrize("name", ["bf16", "float8_e4m3fnuz", "float4_e2m1fn", "float8_e5m3fnu"])
def test_to_bool_is_whether_it_differs_from_zero(name):
    each = BY_NAME[name]
    for run in (to_bool.interpret, to_bool):
        for result in run(each.all_codes(), each.dtype):
            np.testing.assert_array_equal(result, each.decode(each.all_codes()) != 0)


def random_bits(count, seed):
    """As docs/numerics.md defines them."""
    key = (seed + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    high, low = divmod(key ^ key >> 31, 2**32)
    h = np.arange(count, dtype=np.uint32) + low
    h = (h ^ h >> 16) * 0x21F0AAAD
    h = (h ^ h >> 15 ^ high) * 0x735A2D97
    return h ^ h >> 15


@ny.kernel
def stochastic(x, dtype, like, seed):
    return ny.bitcast(ny.cast(x, dtype, rounding="stochastic", seed=seed), like)


@pytest.mark.parametrize("source", ["f32", "f64", "i64"])
@pytest.mark.parametrize("name", ["bf16", "float8_e4m3fn", "float8_e8m0fnu", "float4_e2m1fn", "f32", "i8"])
def test_stochastic_rounding_follows_the_seed_and_the_logical_index(name, source):
    target, random = BY_NAME[name], np.random.default_rng(1)
    x = random.normal(size=(61, 67)) * 2.0 ** random.integers(-14, 40 if source == "i64" else 9, (61, 67))
    x = x.astype(ny.dtype(source).dtype).clip(*((-128, 127) if name == "i8" else (None, None)))
    encode = target.encoder(x.ravel().astype(np.longdouble))
    for seed in (0, 2**40 + 1):
        expected = encode("stochastic", random=random_bits(x.size, seed)).reshape(x.shape)
        for run, layout in ((stochastic.interpret, x), (stochastic, x), (stochastic, x.copy("F"))):
            np.testing.assert_array_equal(run(layout, target.dtype, ny.dtype(target.storage), seed), expected)


@pytest.mark.parametrize("value", [0.01, -0.3, 2.2, 5.9])
def test_stochastic_rounding_is_unbiased(value):
    x = np.full(1_000_000, value, np.float32)
    rounded = ny.cast(x, ny.float4_e2m1fn, rounding="stochastic", seed=3).astype(float)
    assert abs(rounded.mean() - value) < 4 * rounded.std() / 1000
