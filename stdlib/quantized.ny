# `ny.Quantized`: how elements and scales are stored, and the methods and the type that the checker calls for.
#
# A tensor whose blocks run along another axis is stored as the transpose of one whose blocks run along the
# last. So the rest of the library swaps that axis to the end, and works on rows.
import nybble as ny

Quantized = _quantized_class()


def _swapped(x, axis):
    return ny.swapaxes(x, axis, -1)


def _swapped_shape(shape, axis):
    rank = len(shape)
    return _replaced(_replaced(shape, rank + axis, shape[-1]), rank - 1, shape[axis])


def _block_axis(axis, rank, format):
    """Counted from the end."""
    assert rank > 0, "a scalar has no axis for blocks to run along; reshape it"
    axis = _axis(axis, rank) - rank
    assert _block_rows(format) == 1 or (rank > 1 and axis >= -2), (
        f"blocks of {format.block} cover the last two axes; pass a matrix, with axis -1 or -2"
    )
    return axis


def _block_count(size, length):
    return 1 if length is None else (size + length - 1) // length


def _scale_shape(shape, format):
    across = (_block_count(shape[-1], _block_length(format)),)
    if _block_rows(format) == 1:
        return shape[:-1] + across
    return shape[:-2] + (_block_count(shape[-2], _block_rows(format)),) + across


def _qdata_shape(shape, format):
    bits = format.element.bits
    return shape[:-1] + ((shape[-1] * bits + 7) // 8,) if bits < 8 else shape


def _qdata_dtype(format):
    return ny.u8 if format.element.bits <= 8 else format.element


def _stored(elements):
    bits = elements.dtype.bits
    return ny.pack(elements) if bits < 8 else ny.bitcast(elements, ny.u8) if bits == 8 else elements


def _loaded(qdata, dtype, count):
    return ny.unpack(qdata, dtype, count) if dtype.bits < 8 else ny.bitcast(qdata, dtype)


def _assembled(shape, qdata, scale, tensor_scale, format, layout):
    extent = ny.zeros(shape + (0,), ny.u8)
    return _new_quantized(
        extent, qdata, scale, tensor_scale, _label(format), None if layout == -1 else layout
    )


def _conformed(part, name, dtype, shape, q):
    assert part.dtype == dtype, f"the {name} of {q} must be {dtype}, not {part.dtype}; view or cast it"
    assert part.ndim == len(shape), (
        f"the {name} of {q} must have {len(shape)} axes, not {part.ndim}; reshape it"
    )
    for axis, size in enumerate(shape):
        _require_equal(
            part.shape[axis],
            size,
            f"the {name} does not fit {q}",
            f"axis {axis} has size " + "{}, but must have {}",
        )
    return ny.broadcast_to(part, shape)


def _require_quantized(q):
    assert isinstance(q, Quantized), f"this takes a Quantized, not {q}; ny.quantize makes one"


def _rows_of(q):
    """The bytes and the scales, checked against the logical shape, with the blocks' axis last."""
    _require_quantized(q)
    if q.is_repacked:
        return _deinterleaved(q if q.axis == -1 else q.mT)
    format, axis = _described(q.format), q.axis
    shape = _swapped_shape(q.shape, axis)
    qdata = _conformed(
        q.qdata, "qdata", _qdata_dtype(format), _swapped_shape(_qdata_shape(shape, format), axis), q
    )
    scale = _conformed(q.scale, "scale", format.scale, _swapped_shape(_scale_shape(shape, format), axis), q)
    return _swapped(qdata, axis), _swapped(scale, axis)


def _elements_of(q):
    """The same, with the bytes read as elements."""
    qdata, scale = _rows_of(q)
    return _loaded(qdata, _described(q.format).element, q.shape[q.axis]), scale


def _given_tensor_scale(value, format):
    if value is None:
        return None
    assert format.tensor_scale, f"{_label(format)} has no tensor scale; leave `per_tensor_scale` out"
    assert value.dtype.kind == "float" or isinstance(value, int), f"the tensor scale is {value}; give a float"
    assert value.size == 1, f"the tensor scale is {value}; give one number"
    return ny.f32(value).reshape(())


def _quantized_from_parts(qdata, scale, format, per_tensor_scale=None, shape=None, axis=-1):
    """`ny.Quantized(...)`."""
    format = _described(format)
    axis = _block_axis(axis, qdata.ndim, format)
    assert qdata.dtype in (format.element, _qdata_dtype(format)), (
        f"the qdata cannot be {qdata.dtype}; give {_qdata_dtype(format)} or {format.element}"
    )
    rows = _swapped(qdata, axis)
    count = rows.shape[-1]
    if qdata.dtype == format.element:
        rows = _stored(rows)
    elif format.element.bits < 8:
        count = count * 8 // format.element.bits
    if shape is None:
        shape = _replaced(qdata.shape, qdata.ndim + axis, count)
    assert len(shape) == qdata.ndim, (
        f"the shape {shape} does not suit the qdata {qdata}; their ranks must match"
    )
    if scale.dtype == ny.u8 and format.scale.itemsize == 1:
        scale = ny.bitcast(scale, format.scale)
    tensor_scale = _given_tensor_scale(per_tensor_scale, format)
    assert tensor_scale is not None or not format.tensor_scale, (
        f"{_label(format)} has a tensor scale; pass `per_tensor_scale`, which is a multiplier"
    )
    q = _assembled(shape, _swapped(rows, axis), scale, tensor_scale, format, axis)
    _rows_of(q)
    return q


def _quantized_without_data(qdata, scale, format, per_tensor_scale, shape, axis):
    """For a host that views the caller's memory: all else that the constructor finds."""
    q = _quantized_from_parts(qdata, scale, format, per_tensor_scale, shape, axis)
    return q._replace(qdata=None, scale=q.scale.dtype)


def _quantized_type(format, axes):
    """`ny.Quantized[format, *axes]`. The parts are as they would be with blocks along the last axis."""
    format = _described(format)
    axes = [_constant(size, "the size of an axis") for size in axes]
    assert len(axes) > (_block_rows(format) != 1), (
        'the type has too few axes; write ny.Quantized[format, "m", "k"]'
    )

    def parts(axes, position, times, length):
        if position < -len(axes) or axes[position] in (None, ..., "?"):
            return axes
        if length == times:
            return axes
        count = axes[position] if times == 1 else f"({axes[position]}) * {times}"
        size = 1 if length is None else f"({count} + {length - 1}) // {length}"
        return _replaced(axes, len(axes) + position, size)

    qdata = parts(axes, -1, min(format.element.bits, 8), 8)
    scale = parts(parts(axes, -1, 1, _block_length(format)), -2, 1, _block_rows(format))
    return _new_quantized(
        ny.u8[axes + (0,)],
        _qdata_dtype(format)[qdata],
        format.scale[scale],
        ny.f32 if format.tensor_scale else None,
        _label(format),
        None,
    )


def _quantized_item(q, index):
    """`q[index]`, on the first axis."""
    assert (
        q.ndim + q.axis > 0 and not q.is_repacked and (q.ndim > 2 or _block_rows(_described(q.format)) == 1)
    ), f"the first axis of {q} cannot be indexed, as its blocks or its layout span it; dequantise it first"
    assert not isinstance(index, tuple) and index is not ..., (
        "only the first axis can be indexed; give one index"
    )
    qdata, scale = [_swapped(part, q.axis)[index] for part in _rows_of(q)]
    return q._replace(extent=q.extent[index], qdata=qdata, scale=scale)


def _quantized_rows(q, start, stop, step):
    return q[start:stop:step]


def _quantized_property_shape(q):
    return q.extent.shape[:-1]


def _quantized_property_ndim(q):
    return q.extent.ndim - 1


def _quantized_property_nbytes(q):
    total = q.qdata.size * q.qdata.dtype.itemsize + q.scale.size * q.scale.dtype.itemsize
    return total if q.per_tensor_scale is None else total + ny.f32.itemsize


def _quantized_property_dequantize(q):
    def values(dtype=ny.f32):
        return ny.dequantize(q, dtype)

    return values


def _quantized_property_is_repacked(q):
    return isinstance(q.layout, str)


def _quantized_property_axis(q):
    if q.is_repacked:
        return -1 if q.layout == "interleaved" else -2
    return -1 if q.layout is None else q.layout


def _quantized_property_mT(q):
    assert q.ndim > 1, f"{q} cannot be transposed; it needs two axes"
    extent = ny.swapaxes(q.extent, -2, -3)
    if q.is_repacked:
        return q._replace(extent=extent, layout="interleaved.T" if q.axis == -1 else "interleaved")
    layout = -2 if q.axis == -1 else None if q.axis == -2 else q.axis
    return q._replace(extent=extent, qdata=q.qdata.mT, scale=q.scale.mT, layout=layout)


def _quantized_property_T(q):
    assert q.ndim <= 2, f"`.T` is for a matrix, not {q}; `.mT` exchanges the last two axes"
    return q.mT if q.ndim == 2 else q
