# Functions that give bools.
import nybble as ny


def isnan(x):
    """Whether x is NaN."""
    return x != x


def isinf(x):
    """Whether x is infinite."""
    if _is_complex(x):
        return isinf(x.real) | isinf(x.imag)
    return ny.abs(x) == ny.inf if x.dtype.kind == "float" else ny.zeros_like(x, ny.bool)


def isfinite(x):
    """Whether x is neither infinite nor NaN."""
    if _is_complex(x):
        return isfinite(x.real) & isfinite(x.imag)
    return ny.abs(x) < ny.inf if x.dtype.kind == "float" else ny.ones_like(x, ny.bool)


def logical_not(x):
    """Whether x is zero."""
    return ~ny.bool(x)


def logical_and(x, y):
    """Whether neither is zero."""
    return ny.bool(x) & ny.bool(y)


def logical_or(x, y):
    """Whether either is not zero."""
    return ny.bool(x) | ny.bool(y)


def logical_xor(x, y):
    """Whether exactly one is not zero."""
    return ny.bool(x) ^ ny.bool(y)


def isclose(x, y, rtol=1e-5, atol=1e-8, equal_nan=False):
    """Whether abs(x - y) <= atol + rtol * abs(y). An infinity is close only to itself."""
    if _result_type((x, y)).kind not in ("float", "complex"):
        x, y = ny.f64(x), ny.f64(y)
    is_close = ((ny.abs(x - y) <= atol + rtol * ny.abs(y)) & isfinite(y)) | (x == y)
    return is_close | (isnan(x) & isnan(y) & bool(equal_nan))


def allclose(x, y, rtol=1e-5, atol=1e-8, equal_nan=False):
    """Whether `isclose` holds everywhere."""
    return ny.all(isclose(x, y, rtol, atol, equal_nan))


def array_equal(x, y, equal_nan=False):
    """Whether the two have one shape and equal elements."""
    if x.shape != y.shape:
        return False
    return ny.all((x == y) | (isnan(x) & isnan(y) & bool(equal_nan)))
