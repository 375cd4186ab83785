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


def eye(n, m=None, dtype=ny.f64):
    """An n by m matrix with ones on its diagonal."""
    return ny.astype(arange(n)[:, None] == arange(n if m is None else m), dtype)


def array(items, dtype=None):
    """A tensor of nested tuples or lists, whose items are numbers or tensors."""
    dtype = _result_type(items) if dtype is None else _dtype(dtype)
    if not isinstance(items, tuple):
        return _element(items, dtype)
    if _is_constant(items):
        return _table(items, dtype)
    return ny.stack([array(item, dtype) for item in items])
