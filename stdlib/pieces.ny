# Joining, splitting and padding.
import nybble as ny


def _require_pieces(tensors):
    assert isinstance(tensors, tuple) and len(tensors) > 0, (
        f"{tensors} is not a list of tensors; write [a, b]"
    )


def concatenate(tensors, axis=0):
    """The tensors joined along an axis that they have. With axis=None they are flattened first."""
    _require_pieces(tensors)
    if axis is None:
        return _concatenate([ny.ravel(x) for x in tensors], 0)
    return _concatenate(tensors, axis)


def stack(tensors, axis=0):
    """The tensors joined along a new axis."""
    _require_pieces(tensors)
    dtype = _result_type(tensors)
    axis = _axis(axis, tensors[0].ndim + 1)
    for x in tensors:
        assert x.ndim == tensors[0].ndim, f"cannot stack {tensors[0]} and {x}; their ranks must match"
    return _concatenate([ny.expand_dims(_convert(x, dtype), axis) for x in tensors], axis)


def hstack(tensors):
    """The tensors joined along axis 1, or end to end if they are vectors."""
    _require_pieces(tensors)
    return concatenate([_with_rank(x, 1) for x in tensors], 0 if tensors[0].ndim < 2 else 1)


def vstack(tensors):
    """The tensors joined along axis 0, with each vector as a row."""
    _require_pieces(tensors)
    return concatenate([_with_rank(x, 2) for x in tensors])


def split(x, sections, axis=0):
    """A tuple of this many equal parts, or of the parts between these positions."""
    axis = _axis(axis, x.ndim)
    size = x.shape[axis]
    if isinstance(sections, tuple):
        return [_along(x, axis, slice(a, b)) for a, b in zip((0, *sections), (*sections, None))]
    count = _constant(sections, "the number of sections")
    assert count > 0 and size % count == 0, f"axis {axis} of {x} does not split into {count} equal parts"
    part = size // count
    return [_along(x, axis, slice(i * part, (i + 1) * part)) for i in range(count)]


def array_split(x, sections, axis=0):
    """`split`, but the parts need not be equal: the first ones are one longer."""
    if isinstance(sections, tuple):
        return split(x, sections, axis)
    size, count = x.shape[_axis(axis, x.ndim)], _constant(sections, "the number of sections")
    assert count > 0, f"cannot split into {count} parts; ask for at least one"
    return [
        _stepped(x, axis, i * (size // count) + min(i, size % count), 1, (size + count - 1 - i) // count)
        for i in range(count)
    ]


def _pair(value):
    if not isinstance(value, tuple):
        return value, value
    assert len(value) in (1, 2), f"{value} is not a pair; write (before, after)"
    return value[0], value[-1]


def _pairs_by_axis(value, rank):
    """(before, after) for each axis, from a number, a pair, or a pair for each axis."""
    if not isinstance(value, tuple) or not any([isinstance(item, tuple) for item in value]):
        return (_pair(value),) * rank
    assert len(value) in (1, rank), (
        f"{value} does not suit a tensor of rank {rank}; give one pair for each axis"
    )
    return [_pair(item) for item in value] * (rank // len(value))


def _margin(x, axis, end, width, mode, value):
    """What goes before an axis, if `end` is 0, or after it, if `end` is -1."""
    shape, size = _replaced(x.shape, axis, width), x.shape[axis]
    if mode == "constant" or (_is_constant(width) and width == 0):
        return _broadcast(_element(value, x.dtype), shape)
    if mode == "edge":
        return _broadcast(ny.expand_dims(_along(x, axis, end), axis), shape)
    assert width >= 0, "a width cannot be negative; slice the tensor to shorten it"
    period = max(2 * size - 2, 1)
    phase = (ny.arange(width) + (-width if end == 0 else size)) % period
    return _take(x, ny.minimum(phase, period - phase), axis)


def pad(x, pad_width, mode="constant", constant_values=0):
    """x with (before, after) more elements on each axis.

    They are constants; or with mode="edge" its end elements; or with "reflect" its mirror image about those.
    """
    modes = ("constant", "edge", "reflect")
    assert mode in modes, f'there is no mode "{mode}"; use one of {modes}'
    values = _pairs_by_axis(constant_values, x.ndim)
    for axis, widths in enumerate(_pairs_by_axis(pad_width, x.ndim)):
        before, after = [_margin(x, axis, end, widths[end], mode, values[axis][end]) for end in (0, -1)]
        x = _concatenate((before, x, after), axis)
    return x
