# Block formats. A value carries its format's name, or the `BlockFormat` of a format that has none.
from typing import Any, NamedTuple

import nybble as ny


class BlockFormat(NamedTuple):
    element: Any
    scale: Any
    block: Any  # A length, or (rows, length). None is a whole axis.
    tensor_scale: Any
    fraction_bits: Any


_LONGEST_BLOCK = 65536

_NAMED_FORMATS = (
    ("mxfp8", BlockFormat(ny.float8_e4m3fn, ny.float8_e8m0fnu, 32, False, 0)),
    ("mxfp8_e5m2", BlockFormat(ny.float8_e5m2, ny.float8_e8m0fnu, 32, False, 0)),
    ("mxfp6_e2m3", BlockFormat(ny.float6_e2m3fn, ny.float8_e8m0fnu, 32, False, 0)),
    ("mxfp6_e3m2", BlockFormat(ny.float6_e3m2fn, ny.float8_e8m0fnu, 32, False, 0)),
    ("mxfp4", BlockFormat(ny.float4_e2m1fn, ny.float8_e8m0fnu, 32, False, 0)),
    ("mxint8", BlockFormat(ny.i8, ny.float8_e8m0fnu, 32, False, 6)),
    ("nvfp4", BlockFormat(ny.float4_e2m1fn, ny.float8_e4m3fn, 16, True, 0)),
    ("fp8_1x128", BlockFormat(ny.float8_e4m3fn, ny.f32, 128, False, 0)),
    ("fp8_128x128", BlockFormat(ny.float8_e4m3fn, ny.f32, (128, 128), False, 0)),
    ("fp8_row", BlockFormat(ny.float8_e4m3fn, ny.f32, None, False, 0)),
    ("int4_g32", BlockFormat(ny.i4, ny.f16, 32, False, 0)),
)


def block_format_names():
    """The names that `quantize` takes."""
    return [name for name, _ in _NAMED_FORMATS]


def block_format(element, scale=None, block=32, tensor_scale=False, fraction_bits=0):
    """A block-scaled format of your own; or, given only a name, the description of that format.

    `block` is a length or (rows, length), in which None is a whole axis. With `tensor_scale`, one f32
    multiplies every block. An integer element stands for itself times 2**-fraction_bits.
    """
    if scale is None:
        assert isinstance(element, (str, BlockFormat)), "the scale's dtype is missing; pass it second"
        return _described(element)
    element, scale = _dtype(element), _dtype(scale)
    assert element.kind in ("float", "int") and _least(element) < 0, (
        f"{element} cannot be an element; use a float or an integer that has a sign"
    )
    assert element.bits <= 16, f"{element} is too wide for an element; use at most 16 bits"
    assert scale.kind == "float" and scale != ny.f64, f"{scale} cannot be a scale; use a float that f32 holds"
    fraction_bits = _constant(fraction_bits, "`fraction_bits`")
    assert fraction_bits in range(element.bits if element.kind == "int" else 1), (
        f"{element} cannot have {fraction_bits} fraction bits; only an integer can, fewer than its width"
    )
    lengths = [_constant(n, "a block's length") for n in (block if isinstance(block, tuple) else (block,))]
    assert len(lengths) in (1, 2) and all(
        [n is None or (isinstance(n, int) and 0 < n <= _LONGEST_BLOCK) for n in lengths]
    ), f"{block} is not a block; give a length from 1 to {_LONGEST_BLOCK} or None, or a pair of those"
    block = lengths[-1] if len(lengths) == 1 or lengths[0] == 1 else lengths
    return BlockFormat(
        element, scale, block, bool(_constant(tensor_scale, "`tensor_scale`")), int(fraction_bits)
    )


def _least(dtype):
    return ny.finfo(dtype).min if dtype.kind == "float" else ny.iinfo(dtype).min


def _described(format):
    if isinstance(format, BlockFormat):
        return block_format(*format)
    for name, description in _NAMED_FORMATS:
        if name == format:
            return description
    assert False, f"{format} is not a block format; use one of {block_format_names()}, or ny.block_format"


def _label(description):
    for name, named in _NAMED_FORMATS:
        if named == description:
            return name
    return description


def _block_length(format):
    return format.block[1] if isinstance(format.block, tuple) else format.block


def _block_rows(format):
    return format.block[0] if isinstance(format.block, tuple) else 1


def _element_limits(format):
    """The largest element, its exponent, and how many bits follow its leading one."""
    if format.element.kind == "float":
        info = ny.finfo(format.element)
        return info.max, info.max_exponent, info.mantissa_bits
    bits = format.element.bits - 2
    return ny.iinfo(format.element).max * 2.0**-format.fraction_bits, bits - format.fraction_bits, bits


def _has_power_of_two_scales(format):
    return ny.finfo(format.scale).mantissa_bits == 0
