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


def _position_in(items, item):
    return [i for i in range(len(items)) if items[i] == item][0]


def _merged(x, axes):
    """x with this many of its last axes made one."""
    return x.reshape(x.shape[:-axes] + (_math_prod(x.shape[-axes:]),))


def _items(value):
    """One value stands for a tuple of it."""
    return value if isinstance(value, tuple) else (value,)


def _with_rank(x, rank):
    """x with leading unit axes, if it has fewer axes."""
    return _reshape(x, (1,) * (rank - x.ndim) + x.shape)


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
    """x with an axis, or a tuple of them, moved. The others keep their order."""
    source, destination = _axes(_items(source), x.ndim), _axes(_items(destination), x.ndim)
    assert len(source) == len(destination), f"cannot move {source} to {destination}; give as many of each"
    order = [axis for axis in range(x.ndim) if axis not in source]
    for place in _axes(None, x.ndim):
        if place in destination:
            order = order[:place] + (source[_position_in(destination, place)],) + order[place:]
    return _transpose(x, order)


def expand_dims(x, axis):
    """x with new unit axes at these places of the result."""
    rank = x.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    added = _axes(axis, rank)
    return _convert(x, x.dtype)[[None if place in added else slice(None) for place in range(rank)]]


def _is_unit_axis(x, axis):
    """The result's rank cannot wait for the sizes, so each answer becomes a precondition."""
    size = x.shape[axis]
    if _is_constant(size):
        return size == 1
    if _is_constant(size <= 1) and size <= 1:  # A slice such as x[:1].
        assert size == 1, f"axis {axis} is empty, where it was taken to be 1; name the axes to remove"
        return True
    assert size != 1, (
        f"axis {axis} is 1 only as the kernel runs; name the axes to remove, as in squeeze({axis})"
    )
    return False


def squeeze(x, axis=None):
    """x without these unit axes, or without all: then one that is 1 only as the kernel runs is refused."""
    if axis is None:
        axis = [place for place in range(x.ndim) if _is_unit_axis(x, place)]
    removed = _axes(axis, x.ndim)
    return _reshape(x, [size for place, size in enumerate(x.shape) if place not in removed])


def flip(x, axis=None):
    """x reversed along these axes, or along all."""
    flipped = _axes(axis, x.ndim)
    return x[[slice(None, None, -1 if place in flipped else 1) for place in range(x.ndim)]]


def repeat(x, repeats, axis=None):
    """Each element `repeats` times in a row, along an axis or in the flattened tensor."""
    if axis is None:
        x, axis = ravel(x), 0
    axis = _axis(axis, x.ndim)
    copies = _broadcast(expand_dims(x, axis + 1), x.shape[: axis + 1] + (repeats,) + x.shape[axis + 1 :])
    return _reshape(copies, _replaced(x.shape, axis, x.shape[axis] * copies.shape[axis + 1]))


def tile(x, reps):
    """x repeated as a whole, this many times along each of the last axes."""
    reps = _items(reps)
    x = _with_rank(x, len(reps))
    for axis, count in enumerate(reps, x.ndim - len(reps)):
        copies = _broadcast(expand_dims(x, axis), x.shape[:axis] + (count,) + x.shape[axis:])
        x = _reshape(copies, _replaced(x.shape, axis, x.shape[axis] * copies.shape[axis]))
    return x


def roll(x, shift, axis=None):
    """x shifted along an axis or several, or in row-major order. What leaves one end enters the other."""
    if axis is None:
        return _reshape(roll(ravel(x), shift, 0), x.shape)
    shifts, axes = _items(shift), _items(axis)
    assert len(shifts) == len(axes) or 1 in (len(shifts), len(axes)), (
        f"the shifts {shift} do not suit the axes {axis}; give one for each"
    )
    for steps, place in zip(shifts * len(axes), axes * len(shifts))[: max(len(shifts), len(axes))]:
        size = x.shape[_axis(place, x.ndim)]
        x = _take(x, ny.arange(size) - steps % max(size, 1), place)
    return x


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
