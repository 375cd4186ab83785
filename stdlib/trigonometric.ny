# Sine and cosine, accurate for every argument and free of branches, so that they fuse.
#
# Both need x / pi modulo 2, to some 30 bits (f32) or 62 bits (f64) more than the result has, because a float
# can lie that close to a multiple of pi / 2. A large x is a multiple of a large power of two, so the leading
# bits of 1 / pi add only whole turns and are skipped: Payne and Hanek's reduction.
import nybble as ny


def _sine_f32(x, quarter_turns):
    """sin(x + quarter_turns * pi / 2), computed in f64, whose spare bits make two products enough."""
    v = ny.f64(x)
    high = ny.f64(_INVERSE_PI_RESIDUES[0][1])
    low = ny.f64(_INVERSE_PI_RESIDUES[0][2])
    for row in _INVERSE_PI_RESIDUES[1:]:
        reached = ny.abs(v) >= row[0]
        high = ny.where(reached, row[1], high)
        low = ny.where(reached, row[2], low)
    if quarter_turns == 0:
        shifted = ny.fma(v, high, _rounder(v))
        half_turns = shifted - _rounder(v)
    else:
        shifted = ny.fma(v, high, 0.5) + _rounder(v)
        half_turns = shifted - _rounder(v) - 0.5
    f = ny.fma(v, low, ny.fma(v, high, -half_turns))
    return ny.f32(_negated_if_odd(f * _horner(f * f, _SIN_HALF_TURNS), _bits(shifted)))


def _negated_if_odd(y, n):
    return ny.bitcast(_bits(y) ^ (ny.i64(n) << 63), ny.f64)


def _high_product(a, b):
    """The upper 64 bits of a * b, for u64 operands with a < 2^63."""
    a_high, a_low = a >> 32, a & 0xFFFFFFFF
    b_high, b_low = b >> 32, b & 0xFFFFFFFF
    middle = a_low * b_high + ((a_low * b_low) >> 32)
    return a_high * b_high + (middle >> 32) + ((a_high * b_low + (middle & 0xFFFFFFFF)) >> 32)


def _table_bits(start, word):
    """64 bits of the table of 1 / pi, from bit `start + 64 * word`."""
    words = ny.array(_INVERSE_PI_WORDS, ny.u64)
    index, shift = ny.i64(start >> 6), start & 63
    return (ny.take(words, index + word) << shift) | (ny.take(words, index + (word + 1)) >> (64 - shift))


def _turns_f64(a):
    """The fraction of a / (2 pi) as two u64, most significant first, for a >= 2^-27."""
    code = ny.bitcast(a, ny.u64)
    mantissa = (code & 0xFFFFFFFFFFFFF) | 0x10000000000000
    # The first bit of the table that matters: the exponent of the last place, field - 1075, plus 127.
    start = ny.maximum(code >> 52, 948) - 948
    first, second, third = _table_bits(start, 0), _table_bits(start, 1), _table_bits(start, 2)
    carried = _high_product(mantissa, third)
    low = mantissa * second + carried
    return mantissa * first + _high_product(mantissa, second) + ny.u64(low < carried), low


def _sine_f64(a, quarter_turns):
    """sin(a + quarter_turns * pi / 2) for a >= 2^-27."""
    high, low = _turns_f64(a)
    quadrant = ((high + (1 << 61)) >> 62) + quarter_turns
    # What is left, in quarter turns, in three pieces that each convert exactly.
    upper = ny.f64(ny.i64(high << 2) >> 12) * 2.0**-52
    middle = ny.f64(ny.i64(((high & 0x3FF) << 42) | (low >> 22))) * 2.0**-104
    f = ny.fma(ny.f64(ny.i64(low & 0x3FFFFF)), 2.0**-126, upper + middle)
    z = f * f
    sine = f * _horner(z, _SIN_QUARTER_TURNS)
    cosine = ny.fma(z, _horner(z, _COS_QUARTER_TURNS), 1.0)
    y = _negated_if_odd(ny.where((quadrant & 1) == 0, sine, cosine), quadrant >> 1)
    return ny.where(a < ny.inf, y, ny.nan)


def sin(x):
    """The sine of an angle in radians, within 3 ulps however large the angle is."""
    v = _widened(x)
    if v.dtype == ny.f32:
        return _narrowed(ny.where(v == 0, v, _sine_f32(v, 0)), x.dtype)
    y = _sine_f64(ny.abs(v), 0)
    return ny.where(ny.abs(v) < 2.0**-27, v, ny.where(v < 0, -y, y))


def cos(x):
    """The cosine of an angle in radians, within 3 ulps however large the angle is."""
    v = _widened(x)
    if v.dtype == ny.f32:
        return _narrowed(_sine_f32(v, 1), x.dtype)
    return ny.where(ny.abs(v) < 2.0**-27, 1.0, _sine_f64(ny.abs(v), 1))
