# Operations on tensors that take a function of scalars. It is inlined, and fuses as a built-in does.
import nybble as ny


def _each_item(f, *values):
    """Applies f to the values, or to their items if they are tuples."""
    if not isinstance(values[0], tuple):
        return f(*values)
    return [_each_item(f, *items) for items in zip(*values, strict=True)]


def _first_tensor(value):
    return _first_tensor(value[0]) if isinstance(value, tuple) else value


def _with_element(tensor, index, value):
    tensor[index] = value
    return tensor


def tabulate(shape, f):
    """The tensor whose element at (i, j, ...) is f(i, j, ...). If f gives tensors or tuples, so does this."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    is_done, result = _tabulate(shape, f)
    if is_done:
        return result
    for position in range(_math_prod(shape)):
        index = [
            position // ny.maximum(1, _math_prod(shape[k + 1 :])) % ny.maximum(1, shape[k])
            for k in range(len(shape))
        ]
        result = _each_item(lambda part, item: _with_element(part, index, item), result, f(*index))
    return result


def _combine(f, a, b):
    """f on each pair of elements, in the dtypes of a."""
    result = _each(f, a, b)
    if result is None:
        shape = _first_tensor(a).shape
        result = tabulate(
            shape, lambda *at: f(_each_item(lambda x: x[at], a), _each_item(lambda x: x[at], b))
        )
    return _each_item(_in_dtype_of, result, a)


def _in_dtype_of(result, operand):
    assert result.ndim == operand.ndim and (result.dtype == operand.dtype or operand.dtype.bits < 16), (
        f"the function gives {result.dtype} for {operand.dtype}; it must give a scalar like its two"
    )
    return operand.dtype(result)


def _operands(init, x, axis):
    """Both in their common dtype, and the axis, which is not negative."""
    assert isinstance(init, tuple) == isinstance(x, tuple), "`init` and `x` must both be tuples, or neither"
    axis = _axis(axis, _first_tensor(x).ndim)
    shape = _first_tensor(x).shape
    init = _each_item(lambda start, part: _convert(start, _result_type((start, part))), init, x)
    return init, _each_item(lambda start, part: ny.broadcast_to(start.dtype(part), shape), init, x), axis


def _spread(value, like):
    return _each_item(lambda start, part: ny.broadcast_to(start, part.shape), value, like)


def _pairs(f, x, axis):
    """f of each element at an even place and the one after it."""
    count = _first_tensor(x).shape[axis] // 2

    def side(first):
        return _each_item(lambda part: _stepped(part, axis, first, 2, count), x)

    return _combine(f, side(0), side(1))


def reduce(f, init, x, axis=None):
    """Combines `init` and the elements along an axis, or all of them, by an associative f(a, b) of scalars.

    The elements keep their order, and `init` comes once, first. Both may be tuples, as for an argmax.
    """
    if axis is None:
        x, axis = _each_item(ny.ravel, x), 0
    init, x, axis = _operands(init, x, axis)
    known = None if isinstance(x, tuple) else _as_primitive(f, init, x)
    if known is not None:
        return _map(known[0], init, _reduce(known[0], known[1], axis))

    # Each turn halves the axis. An element without a partner joins those after it, which wait in `rest`.
    shape = _first_tensor(x).shape
    total = _each_item(lambda start: ny.broadcast_to(start, shape[:axis] + shape[axis + 1 :]), init)
    rest, has_rest = _halve(f, x, axis, total, False)
    x = _pairs(f, x, axis)
    while _first_tensor(x).shape[axis] > 0:
        rest, has_rest = _halve(f, x, axis, rest, has_rest)
        x = _pairs(f, x, axis)
    return _combine(f, total, rest) if has_rest else total


def _halve(f, x, axis, rest, has_rest):
    if _first_tensor(x).shape[axis] % 2 == 0:
        return rest, has_rest
    last = _each_item(
        lambda part, like: _stepped(part, axis, part.shape[axis] - 1, 1, 1).reshape(like.shape), x, rest
    )
    return (_combine(f, last, rest) if has_rest else last), True


def _running_totals(f, x, axis):
    """Scans the pairs, which gives the totals at odd places. Each at an even place takes one more step."""
    length = _first_tensor(x).shape[axis]
    if length < 2:
        return x
    odd = _running_totals(f, _pairs(f, x, axis), axis)
    count = (length - 1) // 2
    even = _combine(
        f,
        _each_item(lambda part: _stepped(part, axis, 0, 1, count), odd),
        _each_item(lambda part: _stepped(part, axis, 2, 2, count), x),
    )

    def weave(result, at_odd, at_even):
        before = (slice(None),) * axis
        result[before + (slice(1, None, 2),)] = at_odd
        result[before + (slice(2, None, 2),)] = at_even
        return result

    return _each_item(weave, x, odd, even)


def scan(f, init, x, axis=None):
    """What `reduce` gives for each prefix of an axis, or of the flattened tensor, with its last element."""
    if axis is None:
        x, axis = _each_item(ny.ravel, x), 0
    init, x, axis = _operands(init, x, axis)
    known = None if isinstance(x, tuple) else _as_primitive(f, init, x)
    if known is not None:
        return _map(known[0], init, _scan(known[0], known[1], axis))
    totals = _each_item(
        lambda part, like: _stepped(part, axis, 0, 1, like.shape[axis]), _running_totals(f, x, axis), x
    )
    return _combine(f, _spread(init, x), totals)


def argwhere(x, dtype=ny.i64):
    """The index of each element that is not zero, as a row, in row-major order."""
    is_kept = ny.ravel(ny.bool(x))
    places = ny.zeros(ny.count_nonzero(is_kept), ny.i64)
    count = 0
    for position in range(len(is_kept)):
        if is_kept[position]:
            places[count] = position
            count += 1
    columns = [
        places // ny.maximum(1, _math_prod(x.shape[k + 1 :])) % ny.maximum(1, x.shape[k])
        for k in range(x.ndim)
    ]
    return ny.astype(ny.stack(columns, -1), dtype)
