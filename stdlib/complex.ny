# Complex numbers, which are pairs of real tensors. The operators' functions get operands of one dtype.
import nybble as ny


def complex(real, imag):
    """real + imag * 1j."""
    return _complex(real, imag)


def real(x):
    """The real part."""
    return x.real


def imag(x):
    """The imaginary part."""
    return x.imag


def conj(x):
    """The complex conjugate."""
    return _complex(x.real, -x.imag) if _is_complex(x) else x


def _complex_negate(x):
    return _complex(-x.real, -x.imag)


def _complex_add(x, y):
    return _complex(x.real + y.real, x.imag + y.imag)


def _complex_subtract(x, y):
    return _complex(x.real - y.real, x.imag - y.imag)


def _complex_multiply(x, y):
    return _complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _complex_divide(x, y):
    """Smith's method: dividing through by the divisor's larger part avoids squaring it."""
    real_is_larger = ny.abs(y.real) >= ny.abs(y.imag)
    large, small = _where(real_is_larger, y.real, y.imag), _where(real_is_larger, y.imag, y.real)
    first, second = _where(real_is_larger, x.real, x.imag), _where(real_is_larger, x.imag, x.real)
    ratio = small / large
    divisor = large + small * ratio
    re = (first + second * ratio) / divisor
    im = _where(real_is_larger, second - first * ratio, first * ratio - second) / divisor
    by_zero = (large == 0) & (small == 0)
    return _complex(_where(by_zero, x.real / 0.0, re), _where(by_zero, x.imag / 0.0, im))


def _complex_equal(x, y):
    return (x.real == y.real) & (x.imag == y.imag)


def _complex_differ(x, y):
    return ~_complex_equal(x, y)


_method_conjugate = conj
