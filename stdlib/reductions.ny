# Reductions and scans. `axis` is one axis, a tuple of them, or None for all.
import nybble as ny


def _reduce_axes(primitive, x, axes):
    for axis in _axes(None, x.ndim)[::-1]:
        if axis in axes:
            x = _reduce(primitive, x, axis)
    return x


def _kept(x, axes, keepdims):
    return ny.expand_dims(x, axes) if _constant(keepdims, "`keepdims`") else x


def _total_dtype(x, dtype):
    """What a sum or a product gives. Integers get 64 bits unless the caller says otherwise."""
    assert x.dtype.kind != "handle", f"cannot compute with {x}; handles can only be moved"
    if dtype is not None:
        assert _dtype(dtype).kind not in ("bool", "handle"), (
            f"cannot accumulate in {dtype}; use a number's dtype"
        )
        return _dtype(dtype)
    if x.dtype.kind in ("float", "complex"):
        return _arithmetic(x.dtype)
    return ny.u64 if x.dtype.kind == "uint" else ny.i64


def _accumulate(primitive, x, dtype, combine):
    """Combines in the native dtype, and rounds once."""
    wide = _native(dtype)(x)
    if dtype.kind != "complex":
        return dtype(combine(primitive, wide))
    assert primitive == "add", f"cannot multiply the elements of {x}; complex numbers have only sums"
    return _complex(combine(primitive, wide.real), combine(primitive, wide.imag))


def _total(primitive, x, axis, dtype, keepdims):
    axes = _axes(axis, x.ndim)
    total = _accumulate(primitive, x, _total_dtype(x, dtype), lambda how, part: _reduce_axes(how, part, axes))
    return _kept(total, axes, keepdims)


def sum(x, axis=None, dtype=None, keepdims=False):
    """The sum. Floats accumulate in f32 or wider, and integers in 64 bits."""
    return _total("add", x, axis, dtype, keepdims)


def prod(x, axis=None, dtype=None, keepdims=False):
    """The product. Floats accumulate in f32 or wider, and integers in 64 bits."""
    if isinstance(x, tuple) and _python_all([isinstance(item, int) for item in x]):
        if axis is None and dtype is None and not keepdims:
            return _math_prod(x)  # Of a shape, it is a size.
    return _total("mul", x, axis, dtype, keepdims)


def _running(primitive, x, axis, dtype):
    if axis is None:
        x, axis = ny.ravel(x), 0
    return _accumulate(primitive, x, _total_dtype(x, dtype), lambda how, part: _scan(how, part, axis))


def cumsum(x, axis=None, dtype=None):
    """The running sum along an axis, or of the flattened tensor."""
    return _running("add", x, axis, dtype)


def cumprod(x, axis=None, dtype=None):
    """The running product along an axis, or of the flattened tensor."""
    return _running("mul", x, axis, dtype)


def _average_dtype(x, dtype):
    dtype = _total_dtype(x, dtype)
    return ny.f64 if _is_integer(dtype) else dtype


def _count(x, axes):
    return _math_prod([x.shape[axis] for axis in axes])


def mean(x, axis=None, dtype=None, keepdims=False):
    """The sum over the count. Integers give f64."""
    axes, dtype = _axes(axis, x.ndim), _average_dtype(x, dtype)
    return dtype(sum(x, axes, _native(dtype), keepdims) / _count(x, axes))


def _variance(x, axis, dtype, ddof, keepdims):
    """In two passes, and in the native dtype."""
    axes = _axes(axis, x.ndim)
    wide = _native(dtype)(x)
    distance = wide - mean(wide, axes, keepdims=True)
    squares = (distance * ny.conj(distance)).real
    return sum(squares, axes, keepdims=keepdims) / ny.maximum(_count(x, axes) - ddof, 0)


def var(x, axis=None, dtype=None, ddof=0, keepdims=False):
    """The sum of squared distances from the mean, over the count less `ddof`."""
    dtype = _average_dtype(x, dtype)
    variance = _variance(x, axis, dtype, ddof, keepdims)
    return variance if dtype.kind == "complex" else dtype(variance)


def std(x, axis=None, dtype=None, ddof=0, keepdims=False):
    """The square root of the variance."""
    dtype = _average_dtype(x, dtype)
    deviation = ny.sqrt(_variance(x, axis, dtype, ddof, keepdims))
    return deviation if dtype.kind == "complex" else dtype(deviation)


def _extreme(primitive, x, axes):
    """In the native dtype."""
    assert x.dtype.kind not in ("complex", "handle"), f"the elements of {x} have no order; use real numbers"
    for axis in axes:
        assert x.shape[axis] > 0, f"an empty axis has no extreme; axis {axis} needs at least one element"
    if x.dtype == ny.bool:
        primitive = "or" if primitive == "max" else "and"
    return _reduce_axes(primitive, _native(x.dtype)(x), axes)


def max(x, axis=None, keepdims=False):
    """The largest element. NaN wins, and +0 is above -0."""
    axes = _axes(axis, x.ndim)
    return _kept(x.dtype(_extreme("max", x, axes)), axes, keepdims)


def min(x, axis=None, keepdims=False):
    """The smallest element. NaN wins, and -0 is below +0."""
    axes = _axes(axis, x.ndim)
    return _kept(x.dtype(_extreme("min", x, axes)), axes, keepdims)


def ptp(x, axis=None, keepdims=False):
    """The largest element less the smallest. Integers wrap."""
    return max(x, axis, keepdims) - min(x, axis, keepdims)


def _extreme_number(extreme, loser, x, axis, keepdims):
    if x.dtype.kind != "float":
        return extreme(x, axis, keepdims)
    wide = _native(x.dtype)(x)
    best = extreme(_where(wide == wide, wide, loser), axis, keepdims)
    return x.dtype(_where(any(wide == wide, axis, keepdims), best, ny.nan))


def nanmax(x, axis=None, keepdims=False):
    """The largest element that is not NaN, or NaN if there is none."""
    return _extreme_number(max, -ny.inf, x, axis, keepdims)


def nanmin(x, axis=None, keepdims=False):
    """The smallest element that is not NaN, or NaN if there is none."""
    return _extreme_number(min, ny.inf, x, axis, keepdims)


def _just_below(best):
    """What only `best` and NaN are not at or below, among numbers whose greatest is `best`."""
    bits = ny.where(best > 0, _bits(best) - 1, _bits(-ny.abs(best)) + 1)  # Below -inf lies a NaN.
    return ny.where(ny.isnan(best), ny.inf, ny.bitcast(bits, best.dtype))


def _first_extreme(primitive, x, axis, keepdims):
    axes = _axes(None if axis is None else _axis(axis, x.ndim), x.ndim)
    wide = _native(x.dtype)(x)
    best = ny.expand_dims(_extreme(primitive, x, axes), axes)
    if x.dtype.kind != "float":
        found = wide == best
    elif primitive == "max":
        found = ~(wide <= _just_below(best))
    else:
        found = ~(wide >= -_just_below(-best))
    positions = _positions([size if place in axes else 1 for place, size in enumerate(x.shape)], ny.i64)
    return _kept(_reduce_axes("min", _where(found, positions, _count(x, axes)), axes), axes, keepdims)


def argmax(x, axis=None, keepdims=False):
    """The index of the first largest element, or of the first NaN, along an axis or in row-major order."""
    return _first_extreme("max", x, axis, keepdims)


def argmin(x, axis=None, keepdims=False):
    """The index of the first smallest element, or of the first NaN, along an axis or in row-major order."""
    return _first_extreme("min", x, axis, keepdims)


def any(x, axis=None, keepdims=False):
    """Whether some element is not zero."""
    axes = _axes(axis, x.ndim)
    return _kept(_reduce_axes("or", ny.bool(x), axes), axes, keepdims)


def all(x, axis=None, keepdims=False):
    """Whether no element is zero."""
    axes = _axes(axis, x.ndim)
    return _kept(_reduce_axes("and", ny.bool(x), axes), axes, keepdims)


def count_nonzero(x, axis=None, keepdims=False):
    """How many elements are not zero."""
    return sum(ny.bool(x), axis, keepdims=keepdims)
