# Matrix products of tensors and of `Quantized` values.
from typing import Any, NamedTuple

import nybble as ny


class _Factor(NamedTuple):
    """One side of a product, with the depth last."""

    elements: Any  # [..., lines, depth]
    block_scales: Any = None  # [..., lines, blocks]
    block: Any = None
    line_scales: Any = None  # [..., lines, 1]. These and the tensor scale multiply the sums.
    tensor_scale: Any = None


def _factor(operand, depth_axis, total):
    if not isinstance(operand, Quantized):
        return _Factor(_swapped(operand, depth_axis))
    if operand.axis != depth_axis:  # Scales that differ across lines within a block belong to each element.
        return _Factor(_swapped(ny.dequantize(operand, total), depth_axis))
    format = _described(operand.format)
    elements, scale = _elements_of(operand)
    scales = _for_each_row(
        _scale_values(scale, format, total), format, elements.shape[max(-2, -elements.ndim)]
    )
    if _block_length(format) is None:
        return _Factor(elements, line_scales=scales, tensor_scale=operand.per_tensor_scale)
    return _Factor(elements, scales, _block_length(format), tensor_scale=operand.per_tensor_scale)


def _each_part(factor, change):
    """Rearranges all but the last axis."""
    elements, block_scales, line_scales = [
        None if part is None else change(part)
        for part in (factor.elements, factor.block_scales, factor.line_scales)
    ]
    return _Factor(elements, block_scales, factor.block, line_scales, factor.tensor_scale)


def _sums(a, b, total):
    if total.bits == 64 and _is_integer(total):  # No processor has these dot products.
        return ny.sum(total(a.elements)[..., :, None, :] * total(b.elements)[..., None, :, :], -1)
    sums = _contract(total, a.elements, a.block_scales, a.block, b.elements, b.block_scales, b.block)
    for scale in (
        a.line_scales,
        None if b.line_scales is None else b.line_scales.mT,
        a.tensor_scale,
        b.tensor_scale,
    ):
        if scale is not None:
            sums = sums * scale
    return sums


def _batched_sums(a, b, total):
    """With NumPy's rules for vectors and for batch axes."""
    a_shape, b_shape = a.elements.shape[:-1], b.elements.shape[:-1]
    if len(b_shape) <= 1:  # Every row of every batch meets the same lines, so they make one product.
        a = _each_part(a, lambda part: part.reshape(_math_prod(a_shape), part.shape[-1]))
        b = _each_part(b, lambda part: part.reshape(_math_prod(b_shape), part.shape[-1]))
        return _sums(a, b, total).reshape(a_shape + b_shape)
    rank = max(len(a_shape), len(b_shape)) - 1
    batch = []
    for axis, (m, n) in enumerate(zip(*[((1,) * rank + shape[:-1])[-rank:] for shape in (a_shape, b_shape)])):
        is_unit = [_is_constant(size) and size == 1 for size in (m, n)]
        if not any(is_unit):
            _require_equal(
                m, n, "the batch axes differ", f"on axis {axis}, " + "{} and {} must match, or one be 1"
            )
        batch.append(n if is_unit[0] else m)
    a = _each_part(a, lambda part: ny.broadcast_to(part, batch + (a_shape[-1:] or (1,)) + part.shape[-1:]))
    b = _each_part(b, lambda part: ny.broadcast_to(part, batch + part.shape[-2:]))
    return _sums(a, b, total).reshape(batch + a_shape[-1:] + b_shape[-1:])


def _product_dtype(*operands):
    dtypes = [ny.f32 if isinstance(x, Quantized) else x.dtype for x in operands]
    for dtype in dtypes:
        assert dtype.kind not in ("bool", "handle"), (
            f"cannot multiply matrices of {dtype}; cast them to numbers"
        )
    if all([_is_integer(dtype) for dtype in dtypes]):
        common = _result_type(dtypes)
        return common if common.bits == 64 else ny.i64 if common == ny.u32 else ny.i32
    return _result_type([ny.f32 if dtype.bits <= 8 else _arithmetic(dtype) for dtype in dtypes])


def _complex_sums(a, b, b_depth_axis, total):
    def sums(x, y):
        return _batched_sums(_factor(x, -1, total), _factor(y, b_depth_axis, total), total)

    if isinstance(a, Quantized) or not _is_complex(a):
        return _complex(sums(a, b.real), sums(a, b.imag))
    if isinstance(b, Quantized) or not _is_complex(b):
        return _complex(sums(a.real, b), sums(a.imag, b))
    return _complex(sums(a.real, b.real) - sums(a.imag, b.imag), sums(a.real, b.imag) + sums(a.imag, b.real))


def _total_of_product(natural, dtype, accumulate):
    """The real dtype that the sums have."""
    if accumulate is not None:
        total = _dtype(accumulate)
        choices = (ny.f32, ny.f64) + ((ny.i32, ny.i64) if _is_integer(natural) else ())
        assert total in choices, f"cannot accumulate {natural} in {total}; use one of {choices}"
        return total
    if _is_integer(natural):
        return ny.i64 if dtype is not None and _dtype(dtype).bits == 64 and natural == ny.i32 else natural
    is_wide = natural in (ny.f64, ny.complex128) or (
        dtype is not None and _dtype(dtype) in (ny.f64, ny.complex128)
    )
    return ny.f64 if is_wide else ny.f32


def _product(a, b, b_depth_axis, addend, dtype, accumulate):
    assert a.ndim > 0 and b.ndim > 0, f"cannot multiply {a} and {b} as matrices; use `*` for a scalar"
    b_depth_axis = max(b_depth_axis, -b.ndim)
    _require_equal(
        a.shape[-1],
        b.shape[b_depth_axis],
        f"cannot multiply {a} and {b}",
        f"axis {a.ndim - 1} of the first and axis {b.ndim + b_depth_axis} of the second, "
        + "{} and {}, must match",
    )
    natural = _product_dtype(a, b)
    total = _total_of_product(natural, dtype, accumulate)
    if natural.kind == "complex":
        sums = _complex_sums(a, b, b_depth_axis, total)
    else:
        sums = _batched_sums(_factor(a, -1, total), _factor(b, b_depth_axis, total), total)
    result = natural if accumulate is None else sums.dtype
    if addend is not None:
        result = _result_type((result, addend))
        sums = sums + (addend if addend.ndim == 0 else ny.broadcast_to(addend, sums.shape))
    return ny.astype(sums, result if dtype is None else dtype)


def matmul(a, b, c=None, dtype=None, accumulate=None):
    """a @ b + c, with NumPy's rules for vectors and batch axes. Either side may be narrow or `Quantized`.

    Floats are summed in f32, or in f64 if an operand is or `accumulate=ny.f64` asks. The result is f32 for
    narrow or quantised operands and i32 for small integers, unless `dtype` says otherwise.
    """
    return _product(a, b, -2, c, dtype, accumulate)


def linear(x, weights, bias=None, dtype=None, accumulate=None):
    """x @ weights.T + bias: `matmul` for weights whose rows, and so their blocks, run along the depth."""
    return _product(x, weights, -1, bias, dtype, accumulate)
