# Making tensors. As in NumPy, the dtype defaults to f64 for floats and to i64 for integers.
import nybble as ny


def full(shape, fill_value, dtype=None):
    """A tensor of one value."""
    return _broadcast(fill_value if dtype is None else _element(fill_value, _dtype(dtype)), shape)


def _element(value, dtype):
    """A Python integer must fit in an integer dtype. Anything else is cast."""
    return _convert(value, dtype) if isinstance(value, int) and _is_integer(dtype) else dtype(value)


def zeros(shape, dtype=ny.f64):
    """A tensor of zeros."""
    return full(shape, 0, dtype)


def ones(shape, dtype=ny.f64):
    """A tensor of ones."""
    return full(shape, 1, dtype)


def full_like(x, fill_value, dtype=None):
    """A tensor of one value, with the shape of x and by default its dtype."""
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def zeros_like(x, dtype=None):
    """Zeros with the shape of x, and by default its dtype."""
    return full_like(x, 0, dtype)


def ones_like(x, dtype=None):
    """Ones with the shape of x, and by default its dtype."""
    return full_like(x, 1, dtype)


def empty(shape, dtype=ny.f64):
    """A tensor to fill in. It holds zeros."""
    return zeros(shape, dtype)


def empty_like(x, dtype=None):
    """A tensor to fill in, with the shape of x and by default its dtype. It holds zeros."""
    return zeros_like(x, dtype)


def arange(start, stop=None, step=1, dtype=None):
    """start, start + step and so on, up to but without stop. With one argument it starts from 0."""
    if stop is None:
        start, stop = 0, start
    if _is_integer(_result_type((start, stop, step))):
        values = _arange(range(start, stop, step))
    else:
        assert step != 0, "a step cannot be zero; use a positive or negative one"
        count = int(ny.ceil((stop - start) / step))
        values = ny.f64(start) + ny.f64(_arange(range(count))) * ny.f64(step)
    return values if dtype is None else ny.astype(values, dtype)


def linspace(start, stop, num=50, endpoint=True, *, dtype=None):
    """`num` evenly spaced values from start to stop, on a new first axis. Integers are their floors."""
    assert num >= 0, "`num` cannot be negative; give the number of values"
    common = _result_type((start, stop))
    common = _arithmetic(common) if common.kind in ("float", "complex") else ny.f64
    start, stop = common(start), common(stop)
    span, gaps = stop - start, max(num - 1 if endpoint else num, 1)
    index = arange(num)[(...,) + (None,) * span.ndim]
    step, places = span / gaps, common(index)
    values = ny.where(ny.any(step == 0), places / gaps * span, places * step) + start  # A step may underflow.
    values = ny.where(index == gaps, stop, values)
    if dtype is None:
        return values
    return ny.astype(ny.floor(values) if _is_integer(_dtype(dtype)) else values, dtype)


def meshgrid(*vectors, indexing="xy", sparse=False):
    """Each vector spread along its own axis of a grid. Unlike "ij", "xy" exchanges the first two."""
    assert indexing in ("xy", "ij"), f'there is no indexing "{indexing}"; use "xy" or "ij"'
    axes = _axes(None, len(vectors))
    if indexing == "xy" and len(axes) > 1:
        axes = (1, 0) + axes[2:]
    lines = [_reshape(x, _replaced((1,) * len(axes), axis, x.size)) for x, axis in zip(vectors, axes)]
    if _constant(sparse, "`sparse`"):
        return lines
    return [_broadcast(line, [vectors[axis].size for axis in axes]) for line in lines]


def eye(n, m=None, dtype=ny.f64, k=0):
    """An n by m matrix with ones on a diagonal: the main one, or the one k places above it."""
    return ny.astype(arange(n)[:, None] + k == arange(n if m is None else m), dtype)


def array(items, dtype=None):
    """A tensor of nested tuples or lists, whose items are numbers or tensors."""
    dtype = _result_type(items) if dtype is None else _dtype(dtype)
    if not isinstance(items, tuple):
        return _element(items, dtype)
    if _is_constant(items):
        return _table(items, dtype)
    return ny.stack([array(item, dtype) for item in items])


def ascontiguousarray(items, dtype=None):
    """`array`, with at least one axis. Returned from a kernel, it is in row-major order."""
    x = _with_rank(array(items, dtype), 1)
    return _reshape(ny.ravel(x), x.shape)
