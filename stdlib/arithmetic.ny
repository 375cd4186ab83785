# Elementwise arithmetic, and the operators that no primitive provides.
import nybble as ny


def where(condition, x, y):
    """x where the condition is true, and y elsewhere."""
    return _where(condition, x, y)


def minimum(x, y):
    """The smaller of each pair. NaN wins, and -0 is below +0."""
    return _map("min", x, y)


def maximum(x, y):
    """The larger of each pair. NaN wins, and +0 is above -0."""
    return _map("max", x, y)


def clip(x, min=None, max=None, *, a_min=None, a_max=None):
    """x limited to [min, max], which NumPy also calls `a_min` and `a_max`. NaN stays NaN."""
    assert (min is None or a_min is None) and (max is None or a_max is None), (
        "a bound is given twice; `a_min` is `min`, and `a_max` is `max`"
    )
    low, high = a_min if min is None else min, a_max if max is None else max
    # A Python integer beyond the dtype's range limits nothing.
    is_narrow_integer = _is_integer(x.dtype) and x.dtype != ny.i64
    if low is not None:
        if is_narrow_integer and isinstance(low, int) and low.dtype == ny.i64:
            low = _map("max", low, ny.iinfo(x.dtype).min)
        x = _map("max", x, low)
    if high is not None:
        if is_narrow_integer and isinstance(high, int) and x.dtype != ny.u64:
            high = _map("min", high, ny.iinfo(x.dtype).max)
        x = _map("min", x, high)
    return x


def abs(x):
    """The magnitude."""
    if _is_complex(x):
        return hypot(x.real, x.imag)
    return x if x.dtype.kind in ("uint", "bool") else _map("abs", x)


def sign(x):
    """-1, 0 or 1, and NaN for NaN."""
    if x.dtype.kind == "uint":
        return _map("min", x, 1)
    x = _convert(x, _arithmetic(x.dtype))
    return _where(x > 0, 1, _where(x < 0, -1, abs(x)))


def square(x):
    """x * x."""
    return x * x


def reciprocal(x):
    """1 / x."""
    return 1 / x


def sqrt(x):
    """The square root, correctly rounded."""
    return _map("sqrt", x)


def hypot(x, y):
    """sqrt(x * x + y * y), within 2 ulps and without overflow on the way."""
    dtype = _arithmetic(ny.result_type(x, y))
    assert dtype.kind == "float", f"this takes floats, not {dtype}; cast first, as in ny.f32(x)"
    a, b = abs(_convert(x, ny.f64)), abs(_convert(y, ny.f64))
    if dtype == ny.f64:
        larger = _map("max", a, b)
        scale = _where(larger > 2.0**500, 2.0**-600, _where(larger < 2.0**-500, 2.0**600, 1.0))
        length = sqrt(fma(a * scale, a * scale, square(b * scale))) / scale
    else:
        length = sqrt(a * a + b * b)
    return dtype(_where((a == ny.inf) | (b == ny.inf), ny.inf, length))


def fma(x, y, z):
    """x * y + z, rounded once."""
    dtype = _result_type((x, y, z))
    if dtype.kind != "float":
        return x * y + z
    if dtype == ny.f32 or dtype == ny.f64 or dtype.bits < 16:
        return _map("fma", x, y, z)
    # The product is exact in f64. Rounding the sum to odd there makes the second rounding harmless.
    product = ny.f64(_convert(x, dtype)) * ny.f64(_convert(y, dtype))
    addend = ny.f64(_convert(z, dtype))
    total = product + addend
    kept = total - product
    lost = (product - (total - kept)) + (addend - kept)
    code = _bitcast(total, ny.i64)
    odd = (code - ny.i64((lost < 0) != (total < 0))) | 1
    return dtype(_where(abs(lost) > 0, _bitcast(odd, ny.f64), total))


def _rounded(primitive, x):
    return x if _is_integer(x.dtype) else _map(primitive, x)


def rint(x):
    """The nearest integer, with ties to even."""
    return _rounded("round_even", x)


def round(x, decimals=0):
    """The nearest multiple of 10**-decimals, with ties to even: as in NumPy, by scaling there and back."""
    decimals = _constant(decimals, "`decimals`")
    assert isinstance(decimals, int), f"`decimals` is {decimals}; give an integer"
    if decimals == 0 or (decimals > 0 and _is_integer(x.dtype)):
        return rint(x)
    if _is_integer(x.dtype):
        return x.dtype((ny.u64 if x.dtype.kind == "uint" else ny.i64)(round(ny.f64(x), decimals)))
    v = _widened(x)
    if decimals < 0:
        return _narrowed(rint(v / 10.0**-decimals) * 10.0**-decimals, x.dtype)
    scaled = v * 10.0**decimals
    return _narrowed(_where(abs(scaled) < ny.inf, rint(scaled) / 10.0**decimals, v), x.dtype)


def floor(x):
    """The greatest integer that is not above x."""
    return _rounded("floor", x)


def ceil(x):
    """The least integer that is not below x."""
    return _rounded("ceil", x)


def trunc(x):
    """The nearest integer toward zero."""
    return _rounded("trunc", x)


def fmod(x, y):
    """The remainder with the sign of x, as in C."""
    if ny.result_type(x, y).kind == "float":
        return _map("fmod", x, y)
    remainder = x % y
    return _where((remainder != 0) & ((x < 0) != (y < 0)), remainder - y, remainder)


def _float_remainder(x, y):
    remainder = _map("fmod", x, y)
    moved = _where((remainder < 0) != (y < 0), remainder + y, remainder)
    return _where(remainder == 0, copysign(0.0, y), moved)


def _float_floor_divide(x, y):
    """The quotient that goes with `x % y`, which floor(x / y) is not when the division rounds up."""
    a, b = _native(x.dtype)(x), _native(y.dtype)(y)
    remainder = _map("fmod", a, b)
    quotient = (a - remainder) / b
    quotient = _where((remainder != 0) & ((remainder < 0) != (b < 0)), quotient - 1, quotient)
    whole = floor(quotient)
    whole = _where(quotient - whole > 0.5, whole + 1, whole)
    return x.dtype(_where(b == 0, a / b, _where(quotient == 0, copysign(0.0, a / b), whole)))


def _constant_power(x, n):
    """x ** n by squaring, for an integer n that is known at compile time."""
    if n < 0:
        assert _is_complex(x), "an integer has no negative powers; cast it to a float first"
        return 1 / _constant_power(x, -n)
    if n == 0:
        return ny.ones_like(x)
    if n == 1:
        return x
    if n > 2 and _native(x.dtype) != x.dtype:
        return x.dtype(_constant_power(_native(x.dtype)(x), n))
    root = _constant_power(x, n // 2)
    return root * root * x if n % 2 else root * root


def _integer_power(x, n):
    assert _is_integer(x.dtype), (
        f"{x.dtype} has only constant integer powers; write the exponent as a literal"
    )
    if n.dtype.kind == "int":
        assert ny.all(n >= 0), "an integer has no negative powers; cast it to a float first"
    result = x.dtype(1)
    for bit in tuple(range(n.dtype.bits - (n.dtype.kind == "int"))):
        result = _where(((n >> bit) & 1) != 0, result * x, result)
        x = x * x
    return result


def _signed_code(x):
    """The bits of a float, as an integer with the same sign."""
    if x.dtype == ny.f16 or x.dtype == ny.bf16:
        return _bitcast(x, ny.i16)
    return _bitcast(x, ny.i64) if x.dtype == ny.f64 else _bitcast(ny.f32(x), ny.i32)


def signbit(x):
    """Whether the sign is negative, as it is for -0."""
    return _signed_code(x) < 0 if x.dtype.kind == "float" else x < 0


def copysign(x, y):
    """The magnitude of x with the sign of y."""
    dtype = _arithmetic(ny.result_type(x, y))
    assert dtype.kind == "float", f"this takes floats, not {dtype}; cast first, as in ny.f32(x)"
    magnitude, signs = _signed_code(_convert(x, dtype)), _signed_code(_convert(y, dtype))
    top = 1 << (signs.dtype.bits - 1)
    code = (magnitude & (top - 1)) | (signs & -top)
    return dtype(_bitcast(code, dtype if code.dtype == ny.i16 else _native(dtype)))


def nan_to_num(x, *, nan=0.0, posinf=None, neginf=None):
    """x with NaN and the infinities replaced: by default by 0, and by the largest finite values."""
    if _is_complex(x):
        return _complex(
            *[nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)]
        )
    if x.dtype.kind != "float":
        return x
    limits = ny.finfo(x.dtype)
    above, below = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    finite = _where(x == ny.inf, x.dtype(above), _where(x == -ny.inf, x.dtype(below), x))
    return _where(x != x, x.dtype(nan), finite)


def diff(x, n=1, axis=-1, prepend=None, append=None):
    """Each element less the one before it along an axis, n times over. For bools, whether they differ."""
    axis, n = _axis(axis, x.ndim), _constant(n, "`n`")
    assert n >= 0, f"`n` is {n}; it cannot be negative"
    if n == 0:
        return x
    pieces = [piece for piece in (prepend, x, append) if piece is not None]
    dtype, edge = _result_type(pieces), _replaced(x.shape, axis, 1)
    x = _concatenate([piece if piece.ndim else ny.full(edge, piece, dtype) for piece in pieces], axis)
    for _ in tuple(range(n)):
        earlier, later = [_stepped(x, axis, first, 1, max(x.shape[axis] - 1, 0)) for first in (0, 1)]
        x = later != earlier if dtype == ny.bool else later - earlier
    return x
