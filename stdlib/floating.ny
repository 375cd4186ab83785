# The parts of a float, and the steps that the elementary functions share.
import nybble as ny


def _widened(x):
    """`x` in the dtype that elementary functions compute in."""
    if x.dtype == ny.f64 or isinstance(x, int):
        return ny.f64(x)
    assert x.dtype.kind == "float", f"this takes floats, not {x}; cast it first, as in ny.f32(x)"
    return ny.f32(x)


def _narrowed(y, dtype):
    """`y` as the result of a function whose argument had `dtype`."""
    if dtype.kind != "float":
        return y  # The argument was a Python integer.
    return ny.cast(y, _arithmetic(dtype))


def _pick(x, pair):
    """The first of two constants if `x` is f32, and the second if it is f64."""
    if x.dtype == ny.f64:
        return pair[1]
    return pair[0]


def _mantissa_bits(x):
    return _pick(x, (23, 52))


def _exponent_bias(x):
    return _pick(x, (127, 1023))


def _bits(x):
    return ny.bitcast(x, _pick(x, (ny.i32, ny.i64)))


def _horner(x, coefficients):
    total = coefficients[0]
    for c in coefficients[1:]:
        total = ny.fma(total, x, c)
    return total


def _polynomial(x, pair):
    return _horner(x, _pick(x, pair))


def _rounder(x):
    """Adding this rounds a small number to an integer, which then stands in the sum's low bits."""
    return _pick(x, (12582912.0, 6755399441055744.0))  # 1.5 * 2^23 and 1.5 * 2^52.


def _from_exponent_field(field, like):
    """The power of two, of `like`'s dtype, whose exponent field is the low bits of an integer."""
    return ny.bitcast(field << _mantissa_bits(like), like.dtype)


def _power_of_two(n, like):
    """2^n, which must be a normal number."""
    return _from_exponent_field(n + _exponent_bias(like), like)


def _split_normal(x, least):
    """(m, k) with x = m * 2^k and least <= m < 2 * least, for a positive normal x."""
    k = (_bits(x) - _bits(ny.cast(least, x.dtype))) >> _mantissa_bits(x)
    return ny.bitcast(_bits(x) - (k << _mantissa_bits(x)), x.dtype), k


def _split(x, least):
    """The same for subnormals too."""
    subnormal = x < _pick(x, (1.1754943508222875e-38, 2.2250738585072014e-308))
    m, k = _split_normal(ny.where(subnormal, x * 18446744073709551616.0, x), least)
    return m, ny.where(subnormal, k - 64, k)


def _two_product(a, b):
    """a * b, and what its rounding lost."""
    product = a * b
    return product, ny.fma(a, b, -product)


def _ordered_sum(large, small):
    """large + small, and what its rounding lost. `large` is zero, or no smaller in magnitude."""
    total = large + small
    return total, (large - total) + small


def frexp(x):
    """The pair (m, e) with x = m * 2**e and 0.5 <= abs(m) < 1; e is i32. Zero, inf and NaN give (x, 0)."""
    v = _widened(x)
    size = ny.abs(v)
    m, e = _split(size, 0.5)
    ordinary = (size > 0) & (size < ny.inf)
    return _narrowed(ny.where(ordinary, ny.copysign(m, v), v), x.dtype), ny.where(ordinary, ny.i32(e), 0)


def ldexp(x, n):
    """x * 2**n for an integer n, rounded once."""
    assert n.dtype.kind == "int" or n.dtype.kind == "uint", "the exponent of ldexp must be an integer"
    v = _widened(x)
    top = _exponent_bias(v)
    # Three normal factors span every finite ratio. The one nearest to 1 goes first, so that an early product
    # can be inexact only when the result is zero.
    rest = ny.cast(n, _pick(v, (ny.i32, ny.i64)), saturate=True)
    last = ny.clip(rest, 1 - top, top)
    middle = ny.clip(rest - last, 1 - top, top)
    first = ny.clip(rest - last - middle, 1 - top, top)
    return _narrowed(v * _power_of_two(first, v) * _power_of_two(middle, v) * _power_of_two(last, v), x.dtype)


def rsqrt(x):
    """1 / sqrt(x), within 1.5 ulps."""
    return _narrowed(1 / ny.sqrt(_widened(x)), x.dtype)
