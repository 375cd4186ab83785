# Exponentials, and the functions built on them.
#
# Each writes its argument as n ln(2) + r, takes e^r from a polynomial, and builds 2^n in a float's exponent
# field. A clamp keeps n in range, and lets NaN through to the polynomial.
import nybble as ny

_LOG2_E = 1.4426950408889634


def _nearest_power(x, factor, offset):
    """n = rint(x * factor) and 2^(n + offset). One step past the normal range, the power is 0 or infinity."""
    rounder = _rounder(x) + _exponent_bias(x) + offset
    shifted = ny.fma(x, factor, rounder)
    return shifted - rounder, _from_exponent_field(_bits(shifted), x)


def _add_ln2(x, n, step):
    """x + n * step * ln(2), where the two terms nearly cancel."""
    high, low = _pick(x, _LN2)
    return ny.fma(n, step * low, ny.fma(n, step * high, x))


def _exp_near_zero(r, coefficients):
    return ny.fma(_polynomial(r, coefficients), r, 1.0)


def _scale_in_halves(y, n):
    """y * 2^n for y near 1, where 2^n itself may overflow or underflow."""
    half = n >> 1
    return y * _power_of_two(half, y) * _power_of_two(n - half, y)


def _clamp_for_exp(x):
    """Past these bounds e^x rounds to 0 or infinity."""
    return ny.clip(x, _pick(x, (-105.0, -746.0)), _pick(x, (89.0, 710.0)))


def exp(x):
    """e**x, within 2.5 ulps."""
    v = _clamp_for_exp(_widened(x))
    # An even n lets one factor, used twice, reach both subnormals and infinity. That saves three
    # instructions, and the wider interval costs two.
    half_n, root = _nearest_power(v, _LOG2_E / 2, 0)
    return _narrowed(_exp_near_zero(_add_ln2(v, half_n, -2), _EXP_WIDE) * root * root, x.dtype)


def exp2(x):
    """2**x, within 2.5 ulps, and exact at integers."""
    v = _widened(x)
    v = ny.clip(v, _pick(v, (-151.0, -1076.0)), _pick(v, (128.0, 1024.0)))
    shifted = v + _rounder(v)
    n = _bits(shifted) - _bits(ny.cast(_rounder(v), v.dtype))
    return _narrowed(_scale_in_halves(_exp_near_zero(v - (shifted - _rounder(v)), _EXP2), n), x.dtype)


def _scaled_expm1(x, offset):
    """(e^x - 1) * 2^offset, where 2^offset * e^x is well inside the normal range."""
    n, power = _nearest_power(x, _LOG2_E, offset)
    r = _add_ln2(x, n, -1)
    return ny.fma(ny.fma(r * r, _polynomial(r, _EXPM1), r), power, power - 2.0**offset)


def expm1(x):
    """e**x - 1, within 2.5 ulps even near zero."""
    v = _widened(x)
    # Halving keeps 2^n finite up to the largest result, but would cost a subnormal its last bit.
    y = 2 * _scaled_expm1(ny.clip(v, -40.0, _pick(v, (89.0, 710.0))), -1)
    return _narrowed(ny.where(ny.abs(v) < 1e-20, v, y), x.dtype)


def tanh(x):
    """The hyperbolic tangent, within 3 ulps."""
    v = _widened(x)
    grown = _scaled_expm1(2 * ny.minimum(ny.abs(v), 20.0), 0)
    return _narrowed(ny.copysign(grown / (grown + 2), v), x.dtype)


def erf(x):
    """The error function, within 3 ulps."""
    v = _widened(x)
    # -ln(erfc(a)) is nearly a parabola, so one polynomial serves from zero until the result rounds to 1.
    a = ny.minimum(ny.abs(v), _pick(v, (4.0, 6.0)))
    return _narrowed(ny.copysign(_scaled_expm1(-ny.fma(a, _polynomial(a, _ERF), a), 0), v), x.dtype)


def _logistic_denominator(x, offset):
    """(1 + e^-x) * 2^offset. The caller bounds x from below."""
    v = ny.minimum(x, 40.0)
    n, power = _nearest_power(v, -_LOG2_E, offset)
    return ny.fma(_exp_near_zero(_add_ln2(-v, n, -1), _EXP), power, 2.0**offset)


def sigmoid(x):
    """1 / (1 + e**-x), within 4 ulps."""
    v = _widened(x)
    # Scaling both sides of the quotient keeps the denominator finite while the result is subnormal.
    v = ny.maximum(v, _pick(v, (-105.0, -746.0)))
    return _narrowed(2.0**-64 / _logistic_denominator(v, -64), x.dtype)
