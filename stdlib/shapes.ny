# Rearranging elements.
import nybble as ny


def _axis(axis, rank):
    """One axis, counted from the front."""
    assert axis is not None and not isinstance(axis, tuple), f"this takes one axis, not {axis}"
    return _axes(axis, rank)[0]


def _along(x, axis, index):
    """x[:, ..., :, index], with the index on the axis."""
    return x[(slice(None),) * axis + (index,)]


def _replaced(items, position, item):
    return items[:position] + (item,) + items[position + 1 :]


def reshape(x, shape):
    """The same elements in row-major order under another shape, in which one size may be -1."""
    return _reshape(x, shape)


def ravel(x):
    """The elements in row-major order, on one axis."""
    return _reshape(x, x.size)


def broadcast_to(x, shape):
    """x repeated along new leading axes and along its unit axes."""
    return _broadcast(x, shape)


def transpose(x, axes=None):
    """x with its axes in the given order, or reversed."""
    order = _axes(None, x.ndim)[::-1] if axes is None else _axes(axes, x.ndim)
    assert len(order) == x.ndim, f"{axes} is not an order for the axes of {x}; name each of the {x.ndim} once"
    return _transpose(x, order)


def swapaxes(x, axis1, axis2):
    """x with two axes exchanged."""
    a, b = _axis(axis1, x.ndim), _axis(axis2, x.ndim)
    return _transpose(x, _replaced(_replaced(_axes(None, x.ndim), a, b), b, a))


def moveaxis(x, source, destination):
    """x with one axis moved, and the others in their order."""
    source, destination = _axis(source, x.ndim), _axis(destination, x.ndim)
    others = [axis for axis in range(x.ndim) if axis != source]
    return _transpose(x, others[:destination] + (source,) + others[destination:])


def expand_dims(x, axis):
    """x with new unit axes at these places of the result."""
    rank = x.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    added = _axes(axis, rank)
    return _convert(x, x.dtype)[[None if place in added else slice(None) for place in range(rank)]]


def squeeze(x, axis=None):
    """x without these unit axes, or without all that are known to be 1."""
    if axis is None:
        return _reshape(x, [size for size in x.shape if not _is_constant(size) or size != 1])
    removed = _axes(axis, x.ndim)
    return _reshape(x, [size for place, size in enumerate(x.shape) if place not in removed])


def flip(x, axis=None):
    """x reversed along these axes, or along all."""
    flipped = _axes(axis, x.ndim)
    return x[[slice(None, None, -1 if place in flipped else 1) for place in range(x.ndim)]]


def _require_pieces(tensors):
    assert isinstance(tensors, tuple) and len(tensors) > 0, (
        f"{tensors} is not a list of tensors; write [a, b]"
    )


def concatenate(tensors, axis=0):
    """The tensors joined along an axis that they have. With axis=None they are flattened first."""
    _require_pieces(tensors)
    if axis is None:
        return _concatenate([ravel(x) for x in tensors], 0)
    return _concatenate(tensors, axis)


def stack(tensors, axis=0):
    """The tensors joined along a new axis."""
    _require_pieces(tensors)
    dtype = _result_type(tensors)
    axis = _axis(axis, tensors[0].ndim + 1)
    for x in tensors:
        assert x.ndim == tensors[0].ndim, f"cannot stack {tensors[0]} and {x}; their ranks must match"
    return _concatenate([expand_dims(_convert(x, dtype), axis) for x in tensors], axis)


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


def pad(x, pad_width, mode="constant", constant_values=0):
    """x with (before, after) more elements on each axis: a constant, or with mode="edge" its end elements."""
    assert mode in ("constant", "edge"), f'there is no mode "{mode}"; use "constant" or "edge"'
    values = _pairs_by_axis(constant_values, x.ndim)
    for axis, widths in enumerate(_pairs_by_axis(pad_width, x.ndim)):
        margins = []
        for width, value, end in zip(widths, values[axis], (0, -1)):
            filler = (
                _element(value, x.dtype) if mode == "constant" else expand_dims(_along(x, axis, end), axis)
            )
            margins.append(_broadcast(filler, _replaced(x.shape, axis, width)))
        x = _concatenate((margins[0], x, margins[1]), axis)
    return x


def repeat(x, repeats, axis=None):
    """Each element `repeats` times in a row, along an axis or in the flattened tensor."""
    if axis is None:
        x, axis = ravel(x), 0
    axis = _axis(axis, x.ndim)
    copies = _broadcast(expand_dims(x, axis + 1), x.shape[: axis + 1] + (repeats,) + x.shape[axis + 1 :])
    return _reshape(copies, _replaced(x.shape, axis, x.shape[axis] * copies.shape[axis + 1]))


def tile(x, reps):
    """x repeated as a whole, this many times along each of the last axes."""
    reps = reps if isinstance(reps, tuple) else (reps,)
    x = _reshape(x, (1,) * (len(reps) - x.ndim) + x.shape)
    for axis, count in enumerate(reps, x.ndim - len(reps)):
        copies = _broadcast(expand_dims(x, axis), x.shape[:axis] + (count,) + x.shape[axis:])
        x = _reshape(copies, _replaced(x.shape, axis, x.shape[axis] * copies.shape[axis]))
    return x


def roll(x, shift, axis=None):
    """x shifted along an axis, or in row-major order. What leaves one end enters the other."""
    if axis is None:
        return _reshape(roll(ravel(x), shift, 0), x.shape)
    size = x.shape[_axis(axis, x.ndim)]
    return _take(x, ny.arange(size) - shift % max(size, 1), axis)


def take(x, indices, axis=None):
    """The elements at these indices along an axis, or in the flattened tensor."""
    if isinstance(indices, tuple):
        indices = ny.array(indices, ny.i64)
    return _take(ravel(x), indices, 0) if axis is None else _take(x, indices, axis)


def take_along_axis(x, indices, axis=-1):
    """For each place on the other axes, the elements at that place's own indices."""
    assert indices.ndim == x.ndim, f"the indices {indices} do not suit {x}; their ranks must match"
    places = [ny.arange(size)[(...,) + (None,) * (x.ndim - 1 - i)] for i, size in enumerate(x.shape)]
    return x[_replaced(places, _axis(axis, x.ndim), indices)]


def _method_reshape(x, *shape):
    return _reshape(x, shape[0] if len(shape) == 1 else shape)


def _method_transpose(x, *axes):
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


def _method_copy(x):
    return x


def _property_mT(x):
    return swapaxes(x, -1, -2)


_method_flatten = ravel
_property_T = transpose
