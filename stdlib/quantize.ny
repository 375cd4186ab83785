# Quantising to a block format, and back.
import nybble as ny


def _in_blocks(x, length):
    """[..., n] as [..., blocks, length], with zeros after a ragged tail."""
    if length is None:
        return x[..., None, :]
    count = _block_count(x.shape[-1], length)
    zeros = ny.zeros(x.shape[:-1] + (count * length - x.shape[-1],), x.dtype)
    return ny.concatenate([x, zeros], -1).reshape(x.shape[:-1] + (count, length))


def _joined(blocks, size):
    """The reverse."""
    return blocks.reshape(blocks.shape[:-2] + (blocks.shape[-2] * blocks.shape[-1],))[..., :size]


def _for_each_row(values, format, rows):
    """Values for blocks that span several rows, repeated for each of them."""
    height = _block_rows(format)
    if height == 1:
        return values
    return ny.repeat(values, rows if height is None else height, -2)[..., :rows, :]


def _largest(magnitudes, axes):
    """Zero if there are none."""
    top = _reduce_axes("max", magnitudes, _axes(axes, magnitudes.ndim))
    return top if _is_constant(magnitudes.shape[-1]) and axes == -1 else ny.maximum(top, 0)


def _block_maxima(blocks, format):
    amax = _largest(ny.abs(blocks), -1)
    if _block_rows(format) == 1:
        return amax
    return _largest(_in_blocks(amax.mT, _block_rows(format)), -1).mT


def _working_dtype(x, format, rounding):
    """One in which scaling by a power of two cannot change the element that a value rounds to."""
    assert x.dtype.kind == "float", f"this takes floats, not {x}; cast it first, as in ny.f32(x)"
    reaches_subnormals = (
        format.element.kind == "float" and ny.finfo(format.element).smallest_subnormal < 2.0**-120
    )
    feels_underflow = reaches_subnormals or rounding in ("up", "down", "odd")
    return ny.f64 if x.dtype == ny.f64 or (feels_underflow and _has_power_of_two_scales(format)) else ny.f32


def _rounded_elements(scaled, format, rounding, seed):
    if format.element.kind == "int":
        # The most negative integer is left out, so that the range is symmetric.
        scaled = ny.maximum(scaled * 2.0**format.fraction_bits, -ny.iinfo(format.element).max)
    return ny.cast(scaled, format.element, rounding or "nearest_even", True, seed)


def _encoded(x, format, axis, scaling_mode, per_tensor_scale, rounding, seed, preset):
    """The elements in blocks, the block scales and the tensor scale, with the blocks' axis last."""
    recipe = _default_recipe if preset is None else _preset_recipe(preset, format, rounding)
    rows = _swapped(x, axis)
    blocks = _in_blocks(_working_dtype(x, format, rounding)(rows), _block_length(format))
    amax = _block_maxima(blocks, format)
    is_finite = amax < ny.inf

    def spread(values):
        return _for_each_row(values, format, rows.shape[-2 if rows.ndim > 1 else 0])[..., None]

    tensor_scale = _given_tensor_scale(per_tensor_scale, format)
    if tensor_scale is not None:
        assert (tensor_scale > 0) & (tensor_scale < ny.inf), "the tensor scale must be positive and finite"
    elif format.tensor_scale:
        tensor_scale = _fitted_tensor_scale(_largest(ny.where(is_finite, amax, 0), None), format)
    scale, scaled = recipe(blocks, amax, spread, format, scaling_mode, tensor_scale)
    scale = ny.where(is_finite, scale, format.scale(ny.nan))
    scaled = ny.where(spread(is_finite), scaled, 0)
    if rounding != "stochastic":
        return (
            _rounded_elements(scaled, format, rounding or _preset_rounding(preset), seed),
            scale,
            tensor_scale,
        )
    # The random bits follow each element's place in `x`.
    elements = _rounded_elements(_swapped(_joined(scaled, rows.shape[-1]), axis), format, rounding, seed)
    return _in_blocks(_swapped(elements, axis), _block_length(format)), scale, tensor_scale


def _scale_values(scale, format, dtype):
    """What multiplies an element as it is stored."""
    return dtype(scale) * 2.0**-format.fraction_bits if format.fraction_bits else dtype(scale)


def _without_overshoot(values, dtype):
    """The cast, but finite wherever quantising, which less than doubles a value, can take one of `dtype`."""
    limits = ny.finfo(dtype)
    if limits.max_exponent >= 127:  # The choice of scales sees to these.
        return dtype(values)
    return dtype(ny.where(ny.abs(values) < 2 * limits.max, ny.clip(values, -limits.max, limits.max), values))


def _decoded(blocks, scale, tensor_scale, format, size, dtype):
    assert dtype.kind == "float", f"cannot dequantise to {dtype}; use a float dtype"
    wide = _native(dtype)
    factors = _for_each_row(_scale_values(scale, format, wide), format, blocks.shape[max(-3, -blocks.ndim)])
    values = wide(blocks) * factors[..., None]
    return _joined(_without_overshoot(values if tensor_scale is None else values * tensor_scale, dtype), size)


def quantize(
    x, format, axis=-1, scaling_mode=None, per_tensor_scale=None, rounding=None, seed=None, preset=None
):
    """x as narrow elements, with a scale for each block along an axis.

    `format` is a name such as "mxfp4", or an `ny.block_format`. `scaling_mode` chooses power-of-two scales:
    "fit" (the default), "floor", "rceil", "ceil" or "even". A format with a tensor scale finds it in an extra
    pass, unless it is given. `rounding` and `seed` are as in `ny.cast`. `preset` gives another tool's bytes:
    "torchao", "microxcaling", "ggml" or "deepseek".
    """
    format = _described(format)
    axis = _block_axis(axis, x.ndim, format)
    blocks, scale, tensor_scale = _encoded(
        x, format, axis, scaling_mode, per_tensor_scale, rounding, seed, preset
    )
    qdata = _stored(_joined(blocks, x.shape[axis]))
    return _assembled(x.shape, _swapped(qdata, axis), _swapped(scale, axis), tensor_scale, format, axis)


def dequantize(q, dtype=ny.f32):
    """The values of a `Quantized`: element * scale * tensor scale in f32 (or f64), and then in `dtype`.

    In f16 and narrower floats, a value under twice the largest becomes the largest, and not infinity.
    """
    elements, scale = _elements_of(q)
    format = _described(q.format)
    blocks = _in_blocks(elements, _block_length(format))
    return _swapped(
        _decoded(blocks, scale, q.per_tensor_scale, format, q.shape[q.axis], _dtype(dtype)), q.axis
    )


def fake_quantize(
    x,
    format,
    axis=-1,
    scaling_mode=None,
    per_tensor_scale=None,
    rounding=None,
    seed=None,
    preset=None,
    dtype=None,
):
    """`dequantize(quantize(x, ...), dtype)` in one pass. The dtype is by default that of x."""
    format = _described(format)
    axis = _block_axis(axis, x.ndim, format)
    blocks, scale, tensor_scale = _encoded(
        x, format, axis, scaling_mode, per_tensor_scale, rounding, seed, preset
    )
    dtype = _arithmetic(x.dtype) if dtype is None else _dtype(dtype)
    return _swapped(_decoded(blocks, scale, tensor_scale, format, x.shape[axis], dtype), axis)
