"""The elementary functions against MPFR. The bounds are those of docs/maths.md."""

import math

import gmpy2
import ml_dtypes
import numpy as np
import pytest

import nybble as ny

FLOATS = [np.float32, np.float64]
SAMPLES = 2000

# Name: the exact function, the bound in ulps, and intervals to sample besides the whole line.
UNARY = {
    "rsqrt": (lambda x: 1 / gmpy2.sqrt(x), 1.5, [(1, 4)]),
    "exp": (gmpy2.exp, 2.5, [(-2, 2), (-105, 90), (-746, -707), (700, 710)]),
    "exp2": (gmpy2.exp2, 2.5, [(-2, 2), (-151, 129), (-1076, -1020), (1020, 1025)]),
    "expm1": (gmpy2.expm1, 2.5, [(-2, 2), (-40, 90), (700, 710)]),
    "log": (gmpy2.log, 1.5, [(0.25, 4), (0.999, 1.001)]),
    "log2": (gmpy2.log2, 2, [(0.25, 4), (0.999, 1.001)]),
    "log10": (gmpy2.log10, 2.5, [(0.25, 4), (0.999, 1.001)]),
    "log1p": (gmpy2.log1p, 2, [(-1, 4), (-1, -0.999), (-0.001, 0.001)]),
    "tanh": (gmpy2.tanh, 3, [(-1, 1), (-21, 21)]),
    "erf": (gmpy2.erf, 3, [(-1, 1), (-7, 7)]),
    "sigmoid": (lambda x: 1 / (1 + gmpy2.exp(-x)), 4, [(-4, 4), (-106, 42), (-747, -700)]),
    "sin": (gmpy2.sin, 3, [(-7, 7), (-1e5, 1e5)]),
    "cos": (gmpy2.cos, 3, [(-7, 7), (-1e5, 1e5)]),
}


@pytest.fixture(autouse=True)
def wide_mpfr():
    with gmpy2.context(precision=160):
        yield


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, info.eps, 0.5, 1, 2, 3, 2.5, info.max, np.inf]
    return np.array([*sizes, *(-np.array(sizes, dtype)), np.nan], dtype)


def any_bits(rng, dtype, count=SAMPLES):
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return values[np.isfinite(values)]


def ulps(found, exact, dtype):
    """The error of one result. NaN, infinities and the sign of zero must be exactly right."""
    info = ml_dtypes.finfo(dtype)
    found = float(found)
    if gmpy2.is_nan(exact) or np.isnan(found):
        return 0 if gmpy2.is_nan(exact) and np.isnan(found) else np.inf
    if found == 0 and gmpy2.is_signed(exact) != np.signbit(found):
        return np.inf
    if gmpy2.is_infinite(exact) or exact == 0:
        return 0 if found == exact else np.inf
    overflow = gmpy2.exp2(info.maxexp)
    exact, value = (max(-overflow, min(overflow, gmpy2.mpfr(v))) for v in (exact, found))
    exponent = min(max(gmpy2.get_exp(exact) - 1, info.minexp), info.maxexp - 1)
    return float(abs(value - exact) / gmpy2.exp2(exponent - info.nmant))


def assert_within(bound, function, oracle, *arguments):
    found = function(*arguments)
    assert found.dtype == arguments[0].dtype
    points = list(zip(*(argument.astype(np.float64).tolist() for argument in arguments), strict=True))
    errors = [ulps(y, oracle(*map(gmpy2.mpfr, p)), found.dtype) for y, p in zip(found, points, strict=True)]
    worst = int(np.argmax(errors))
    assert errors[worst] <= bound, f"{errors[worst]} ulps at {points[worst]}, which gave {found[worst]}"


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_unary_functions_hold_their_bounds(name, dtype):
    oracle, bound, intervals = UNARY[name]
    rng = np.random.default_rng(1)
    small = rng.choice([-1, 1], SAMPLES) * np.exp2(rng.uniform(-70, 0, SAMPLES))
    subnormal = np.finfo(dtype).smallest_normal * rng.uniform(-1, 1, 100)
    drawn = [rng.uniform(low, high, SAMPLES) for low, high in intervals]
    x = np.concatenate([special_values(dtype), any_bits(rng, dtype), small, subnormal, *drawn]).astype(dtype)
    assert_within(bound, getattr(ny, name), oracle, x)


def nearest_to_right_angles(dtype):
    """In each binade, the floats closest to multiples of pi / 2, from continued fractions."""
    info = np.finfo(dtype)
    with gmpy2.context(precision=1400):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            rest = gmpy2.frac(gmpy2.exp2(exponent + 1) / gmpy2.const_pi())
            earlier, denominator = 0, 1
            while denominator < 2 ** (info.nmant + 1):
                rest = 1 / rest
                earlier, denominator = denominator, int(gmpy2.floor(rest)) * denominator + earlier
                rest = gmpy2.frac(rest)
            yield float(earlier * gmpy2.exp2(exponent))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_nearest_to_the_zeros(name, dtype):
    oracle, bound, _ = UNARY[name]
    assert_within(bound, getattr(ny, name), oracle, np.array(list(nearest_to_right_angles(dtype)), dtype))


def exact_tanh_gelu(x):
    return x / (1 + gmpy2.exp(-gmpy2.sqrt(8 / gmpy2.const_pi()) * (x + gmpy2.mpfr("0.044715") * x**3)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("function", "oracle", "bound", "least"),
    [
        (lambda x: ny.silu(x), lambda x: x / (1 + gmpy2.exp(-x)), 5, -88),
        (lambda x: ny.gelu(x), lambda x: x * gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2, 12, -40),
        (lambda x: ny.gelu(x, approximate="tanh"), exact_tanh_gelu, 4, -1),
        (lambda x: ny.gelu(x, approximate="tanh"), exact_tanh_gelu, 24, -4),
        (lambda x: ny.gelu(x, approximate="tanh"), exact_tanh_gelu, 200, -10),
    ],
    ids=["silu", "gelu", "tanh-gelu", "tanh-gelu-to-4", "tanh-gelu-to-10"],
)
def test_activations_hold_their_bounds(function, oracle, bound, least, dtype):
    rng = np.random.default_rng(4)
    drawn = [rng.uniform(least, 1, SAMPLES), rng.normal(size=SAMPLES)]
    x = np.concatenate([special_values(dtype), any_bits(rng, dtype), *drawn]).astype(dtype)
    assert_within(bound, function, oracle, x[~(x < least)])
    far_left = np.array([-np.inf, np.finfo(dtype).min, -1000], dtype)
    assert_within(0, function, lambda _: gmpy2.mpfr("-0"), far_left)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_holds_its_bound(dtype):
    rng = np.random.default_rng(2)
    info = np.finfo(dtype)
    near_one = 1 + rng.choice([-1, 1], SAMPLES) * np.exp2(rng.uniform(-20, -1, SAMPLES))
    x = np.concatenate([np.abs(any_bits(rng, dtype)), near_one]).astype(dtype)
    y = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, x.size) / np.log2(x.astype(np.float64))
    assert_within(1, ny.pow, lambda a, b: a**b, x, y.astype(dtype))
    assert_within(1, ny.pow, lambda a, b: a**b, -x, np.rint(y).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_has_the_special_cases_of_c(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(special_values(dtype), special_values(dtype)))
    assert_within(1, ny.pow, lambda a, b: a**b, x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_that_a_float_holds_are_exact(dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), n)
    np.testing.assert_array_equal(ny.exp2(n.astype(dtype)), powers)
    np.testing.assert_array_equal(ny.log2(powers), n)
    tens = np.arange(math.ceil(math.log10(info.tiny)), int(math.log10(info.max)) + 1)
    np.testing.assert_array_equal(ny.log10(np.array([f"1e{n}" for n in tens]).astype(dtype)), tens)
    cases = [(a, b, a**b) for a in range(-300, 300) for b in range(54) if abs(a**b) <= 2 ** (info.nmant + 1)]
    base, exponent, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(ny.pow(base, exponent), expected)
    zero = np.zeros(1, dtype)
    assert [ny.exp(zero)[0], ny.cos(zero)[0], ny.sigmoid(zero)[0]] == [1, 1, 0.5]


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
def test_frexp_and_ldexp_are_exact(dtype):
    rng = np.random.default_rng(3)
    info = np.finfo(dtype)
    subnormal = (info.smallest_normal * rng.uniform(-1, 1, 500)).astype(dtype)
    x = np.concatenate([special_values(dtype), any_bits(rng, dtype, 20000), subnormal])
    mantissa, exponent = ny.frexp(x)
    assert (mantissa.dtype, exponent.dtype) == (dtype, np.int32)
    np.testing.assert_array_equal(mantissa, np.frexp(x)[0])
    np.testing.assert_array_equal(exponent, np.frexp(x)[1])

    reach = 3 * info.maxexp
    to_subnormal = info.minexp - exponent - rng.integers(0, info.nmant + 2, x.size)
    for n in (rng.integers(-reach, reach, x.size), to_subnormal, rng.choice([-(2**40), 2**40], x.size)):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(ny.ldexp(x, n), np.ldexp(x, n))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin"])
def test_half_precision_rounds_the_f32_result(name, dtype):
    x = np.arange(0, 2**16, 37, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        assert_within(0.501, getattr(ny, name), UNARY[name][0], x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [*UNARY, "silu", "gelu"])
def test_each_function_fuses_and_matches_the_interpreter(name, dtype):
    rng = np.random.default_rng(5)
    x = np.concatenate([special_values(dtype), any_bits(rng, dtype, 200), rng.normal(0, 9, 200)]).astype(
        dtype
    )
    function = getattr(ny, name)
    before = ny.statistics().allocations
    found = function(x)
    assert ny.statistics().allocations == before + 1
    np.testing.assert_array_equal(found, function.interpret(x))


def test_python_numbers_adapt_to_the_other_operand():
    x = np.array([1, 4, 16], np.float32)
    for found, expected in [
        (ny.pow(x, 0.5), [1, 2, 4]),
        (ny.pow(2, x), [2, 16, 65536]),
        (ny.ldexp(x, -2), [0.25, 1, 4]),
    ]:
        np.testing.assert_array_equal(found, np.array(expected, np.float32), strict=True)


def test_narrower_floats_give_f32():
    x = np.array([-3, 0.25, 6], ml_dtypes.float8_e4m3fn)
    found = ny.exp(x)
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, ny.exp(x.astype(np.float32)))
    np.testing.assert_array_equal(ny.pow(x, 1.3), ny.pow(x.astype(np.float32), 1.3), strict=True)


def test_pow_of_integers_is_an_integer():
    np.testing.assert_array_equal(ny.pow(np.arange(4), 3), np.arange(4) ** 3, strict=True)


def test_integers_need_a_cast():
    with pytest.raises(ny.Error, match="takes floats, not i64"):
        ny.exp(np.arange(3))
