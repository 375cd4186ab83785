# The layout of repacked weights. It is opaque: only this file knows it, and it may change in any release.
#
# Lines are interleaved in groups of 16, a 32-bit word of each at a time, so that one vector holds the same
# few elements of the depth for 16 results. The scales of a group's lines lie side by side likewise.
import nybble as ny

_LINES = 16
_WORD_BYTES = 4


def _interleaved(rows, run):
    """[..., lines, n] as [..., groups, runs * _LINES * run], padded with zero bytes."""
    codes = ny.bitcast(rows, _unsigned(8 * rows.dtype.itemsize))
    runs = ny.moveaxis(_in_blocks(codes, run), -3, -1)
    groups = ny.moveaxis(_in_blocks(runs, _LINES), -2, -4)
    # Joining the axes makes the result lie in this order in memory, where it would follow that of `rows`.
    return ny.bitcast(groups.mT.reshape(groups.shape[:-3] + (_math_prod(groups.shape[-3:]),)), rows.dtype)


def _lines_of(part, name, dtype, shape, run, q):
    """The reverse, for rows of this shape."""
    batch, groups, runs = shape[:-2], _block_count(shape[-2], _LINES), _block_count(shape[-1], run)
    part = _conformed(part, name, dtype, batch + (groups, runs * _LINES * run), q)
    part = part.reshape(batch + (groups, runs, _LINES, run))
    return ny.swapaxes(part, -2, -3).reshape(batch + (groups * _LINES, runs * run))[
        ..., : shape[-2], : shape[-1]
    ]


def _deinterleaved(q):
    format = _described(q.format)
    dtype = _qdata_dtype(format)
    return (
        _lines_of(q.qdata, "qdata", dtype, _qdata_shape(q.shape, format), _WORD_BYTES // dtype.itemsize, q),
        _lines_of(q.scale, "scale", format.scale, _scale_shape(q.shape, format), 1, q),
    )


def repack(weights):
    """The same `Quantized` in a layout for `ny.linear`, for weights that are used many times."""
    qdata, scale = _rows_of(weights)
    assert weights.ndim > 1 and weights.axis == -1, (
        f"cannot repack {weights}; give a matrix whose blocks run along its last axis"
    )
    if 8 * _WORD_BYTES % _described(weights.format).element.bits != 0:
        return weights  # Its elements would straddle the words.
    return weights._replace(
        qdata=_interleaved(qdata, _WORD_BYTES // qdata.dtype.itemsize),
        scale=_interleaved(scale, 1),
        layout="interleaved",
    )
