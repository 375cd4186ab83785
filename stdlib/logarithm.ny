# Logarithms and powers.
#
# Each writes its argument as (1 + f) 2^k with 1 + f between sqrt(1/2) and sqrt(2). Then ln(1 + f) is
# 2 atanh(s) for s = f / (2 + f), whose series has only odd terms and converges fast.
import nybble as ny

_SQRT_HALF = 0.7071067811865476
_LOG10_E = 0.4342944819032518


def _log1p_near_zero(f):
    s = f / (2 + f)
    z = s * s
    # 2 s is f - s f, which leaves the rounding of s in the small term only.
    return ny.fma(s, ny.fma(z, _polynomial(z, _ATANH), -f), f)


def _exponent_as_float(k, like):
    return ny.cast(ny.i32(k), like.dtype)  # Before AVX-512, vectors convert only from i32.


def _log_from_parts(f, k):
    high, low = _pick(f, _LN2)
    n = _exponent_as_float(k, f)
    return ny.fma(n, high, ny.fma(n, low, _log1p_near_zero(f)))


def _with_log_limits(y, x):
    """`y` where x is positive and finite, and elsewhere what any logarithm of x is."""
    return ny.where(x > 0, ny.where(x < ny.inf, y, x), ny.where(x == 0, -ny.inf, ny.cast(ny.nan, x.dtype)))


def log(x):
    """The natural logarithm, within 1.5 ulps."""
    v = _widened(x)
    m, k = _split(v, _SQRT_HALF)
    return _narrowed(_with_log_limits(_log_from_parts(m - 1, k), v), x.dtype)


def log2(x):
    """The logarithm to base 2, within 2 ulps, and exact at powers of two."""
    v = _widened(x)
    m, k = _split(v, _SQRT_HALF)
    y = ny.fma(_log1p_near_zero(m - 1), _LOG2_E, _exponent_as_float(k, v))
    return _narrowed(_with_log_limits(y, v), x.dtype)


def log10(x):
    """The logarithm to base 10, within 2.5 ulps, and exact at powers of ten."""
    v = _widened(x)
    m, k = _split(v, _SQRT_HALF)
    high, low = _pick(v, _LOG10_2)
    n = _exponent_as_float(k, v)
    y = ny.fma(n, high, ny.fma(_log1p_near_zero(m - 1), _LOG10_E, n * low))
    return _narrowed(_with_log_limits(y, v), x.dtype)


def log1p(x):
    """log(1 + x), within 2 ulps even near zero."""
    v = _widened(x)
    m, k = _split_normal(1 + v, _SQRT_HALF)
    # While the 1 matters, f comes from x itself, since the sum has lost x's low bits.
    inverse = _power_of_two(-k, v)
    f = ny.where(k < 64, ny.fma(v, inverse, inverse - 1), m - 1)
    return _narrowed(ny.where(v == 0, v, _with_log_limits(_log_from_parts(f, k), 1 + v)), x.dtype)


def logaddexp(x, y):
    """log(exp(x) + exp(y)), without overflow."""
    dtype = _arithmetic(ny.result_type(x, y))
    a, b = [
        _widened(each if isinstance(each, int) and dtype.kind != "float" else dtype(each)) for each in (x, y)
    ]
    gap = ny.where(a == b, 0, ny.abs(a - b))  # Equal infinities have no difference.
    return _narrowed(ny.maximum(a, b) + log1p(ny.exp(-gap)), dtype)


def _log_in_two_parts(x):
    """ln(x) to about 64 bits, as a sum of two f64. A power multiplies its error by up to 745."""
    m, k = _split(x, _SQRT_HALF)
    f = m - 1
    divisor, divisor_low = _ordered_sum(2.0, f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = ny.fma(-s, divisor_low, ny.fma(-s, divisor, f)) * inverse

    z, z_low = _two_product(s, s)
    cube, cube_low = _two_product(z, s)
    third, third_low = _two_product(cube, 2 / 3)
    # The second constant is what f64 lacks of 2/3; the derivative of 2 atanh(s) is 2 (1 + z + z^2 + ...).
    third_low = ny.fma(ny.fma(z_low, s, cube_low), 2 / 3, ny.fma(cube, 3.700743415417188e-17, third_low))
    low = ny.fma(2 * s_low, ny.fma(z, z, z) + 1, third_low)

    ln2, ln2_low = _pick(x, _LN2)
    n = _exponent_as_float(k, x)
    high, lost = _two_product(n, ln2)
    low = low + ny.fma(n, ln2_low, lost)
    for term in (2 * s, third, cube * z * _horner(z, _ATANH_TAIL)):
        high, lost = _ordered_sum(high, term)
        low = low + lost
    return _ordered_sum(high, low)


def _exp_of_two_parts(high, low):
    """e^(high + low) in f64. Only the last sum loses much, so a result that f64 holds comes out exact."""
    v = _clamp_for_exp(high)
    n = ny.rint(v * _LOG2_E)
    ln2, ln2_low = _pick(v, _LN2)
    r = ny.fma(n, -ln2, v)
    r_low = ny.fma(n, -ln2_low, ny.where(v == high, low, 0.0))
    head, lost = _ordered_sum(1.0, r)
    curve = r * r * _polynomial(r, _EXPM1)
    return _scale_in_halves(head + (curve + ny.fma(r_low, head + curve, lost)), ny.i64(ny.i32(n)))


def _power_of_magnitude(a, y):
    """a^y for a >= 0, apart from 1^inf, 1^NaN and a^0."""
    if a.dtype == ny.f32:
        return ny.f32(ny.exp2(ny.f64(y) * log2(ny.f64(a))))
    log_high, log_low = _log_in_two_parts(a)
    high, low = _two_product(y, _with_log_limits(log_high, a))
    return _exp_of_two_parts(high, ny.fma(y, log_low, low))


def pow(x, y):
    """x**y. For floats it is within 1 ulp, with the special cases of C's pow."""
    dtype = _arithmetic(ny.result_type(x, y))
    if _is_integer(dtype):
        return x**y
    base = _widened(ny.cast(x, dtype))
    exponent = _widened(ny.cast(y, dtype))
    a = ny.abs(base)
    size = ny.where((exponent == 0) | (a == 1), 1.0, _power_of_magnitude(a, exponent))
    whole = ny.rint(exponent) == exponent
    odd = whole & (ny.rint(exponent * 0.5) != exponent * 0.5)
    no_real_root = (base < 0) & (a < ny.inf) & ~whole
    return _narrowed(ny.where(no_real_root, ny.nan, ny.where(odd, ny.copysign(size, base), size)), dtype)
