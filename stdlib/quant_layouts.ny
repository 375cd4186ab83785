# Other systems' layouts for the same elements and scales.
import nybble as ny


def _gguf_scales_per_group(format):
    assert format in ("mxfp4", "nvfp4"), f"GGUF has no {format}; it has mxfp4 and nvfp4"
    return 1 if format == "mxfp4" else 4


def to_gguf(q):
    """The u8 rows of a GGUF tensor of type MXFP4 or NVFP4. NVFP4's tensor scale is not in them."""
    elements, scale = _elements_of(q)
    scales, length = _gguf_scales_per_group(q.format), _described(q.format).block
    assert q.axis == -1, f"GGUF's blocks run along the last axis, and those of {q} do not; transpose it"
    assert q.shape[-1] % (scales * length) == 0, (
        f"GGUF needs the last axis of {q} to be a multiple of {scales * length}; pad it"
    )
    groups = q.shape[:-1] + (q.shape[-1] // (scales * length), scales)
    # A byte holds an element from each half of its block.
    halves = ny.bitcast(elements, ny.u8).reshape(groups + (2, length // 2))
    nibbles = _merged(halves[..., 0, :] | (halves[..., 1, :] << 4), 2)
    return _merged(ny.concatenate([ny.bitcast(scale, ny.u8).reshape(groups), nibbles], -1), 2)


def from_gguf(rows, format="mxfp4", per_tensor_scale=None):
    """The `Quantized` in the u8 rows of a GGUF tensor. NVFP4's tensor scale is 1 unless it is given."""
    scales, length = _gguf_scales_per_group(format), _described(format).block
    assert rows.dtype == ny.u8 and rows.ndim > 0, f"this takes rows of bytes, not {rows}; view them as u8"
    size = scales * (1 + length // 2)
    assert rows.shape[-1] % size == 0, f"the last axis of {rows} must be a multiple of {size} for {format}"
    groups = rows.reshape(rows.shape[:-1] + (rows.shape[-1] // size, size))
    nibbles = groups[..., scales:].reshape(groups.shape[:-1] + (scales, length // 2))
    codes = _merged(ny.concatenate([nibbles & 15, nibbles >> 4], -1), 3)
    if format == "nvfp4" and per_tensor_scale is None:
        per_tensor_scale = 1.0
    return Quantized(
        ny.bitcast(codes, ny.float4_e2m1fn), _merged(groups[..., :scales], 2), format, per_tensor_scale
    )


def swizzle_scales(scale):
    """Scales [..., rows, columns], or a `Quantized`'s, as the flat 128x4 tiles that Blackwell GPUs read."""
    if isinstance(scale, Quantized):
        scale = _rows_of(scale)[1]
    assert scale.ndim > 1, f"this takes a matrix of scales, not {scale}; give it an axis of rows"
    batch, (rows, columns) = scale.shape[:-2], scale.shape[-2:]
    down, across = _block_count(rows, 128), _block_count(columns, 4)
    codes = ny.bitcast(scale, _unsigned(8 * scale.dtype.itemsize))
    codes = ny.pad(codes, ((0, 0),) * len(batch) + ((0, 128 * down - rows), (0, 4 * across - columns)))
    tiles = ny.swapaxes(codes.reshape(batch + (down, 4, 32, across, 4)), -4, -2)
    return ny.bitcast(_merged(tiles, 5), scale.dtype)


def unswizzle_scales(tiles, shape):
    """The reverse of `swizzle_scales`. `shape` is that of the scales."""
    assert isinstance(shape, tuple) and len(shape) > 1, (
        f"{shape} is not the shape of a matrix; give (rows, columns)"
    )
    batch, (rows, columns) = shape[:-2], shape[-2:]
    down, across = _block_count(rows, 128), _block_count(columns, 4)
    padded = ny.swapaxes(tiles.reshape(batch + (down, across, 32, 4, 4)), -4, -2)
    return padded.reshape(batch + (128 * down, 4 * across))[..., :rows, :columns]
