# Counting bits, and bit fields.
import nybble as ny


def _as_unsigned(x):
    assert _is_integer(x.dtype), f"this takes integers, not {x.dtype}; ny.bitcast gives a float's bits"
    return _bitcast(x, _unsigned(x.dtype.bits))


def count_leading_zeros(x):
    """How many bits above the highest one are zero, in x's dtype."""
    code = _as_unsigned(x)
    if x.dtype.bits < 8:
        return x.dtype(_map("count_leading_zeros", ny.u8(code)) - (8 - x.dtype.bits))
    return _map("count_leading_zeros", x)


def bitwise_count(x):
    """How many bits of the magnitude are one, as u8."""
    return ny.u8(_map("count_ones", _as_unsigned(ny.abs(x))))


def _field_mask(offset, width, dtype):
    """The offset and the width in an unsigned dtype, and ones where the field is."""
    for bound in (offset, width):
        assert _is_integer(bound.dtype), f"a bit field's offset and width are integers, not {bound}"
    if offset.ndim == 0 and width.ndim == 0:
        assert 0 <= int(offset) and 0 <= int(width) and int(offset) + int(width) <= dtype.bits, (
            f"the field does not fit in {dtype.bits} bits; check its offset and width"
        )
    offset, width = dtype(offset), dtype(width)
    return offset, width, ((dtype(1) << width) - 1) << offset


def bitfield_extract(x, offset, width):
    """The `width` bits of x from bit `offset` up. A signed dtype extends the field's top bit."""
    code = _as_unsigned(x)
    offset, width, mask = _field_mask(offset, width, code.dtype)
    field = (code & mask) >> offset
    if x.dtype.kind == "uint":
        return field
    top = code.dtype(1) << (width - 1)
    return _bitcast((field ^ top) - top, x.dtype)


def bitfield_insert(x, value, offset, width):
    """x with the `width` bits from bit `offset` up replaced by the low bits of `value`."""
    code = _as_unsigned(x)
    assert value.dtype.kind in ("int", "uint", "bool"), f"the value must be an integer, not {value}"
    offset, width, mask = _field_mask(offset, width, code.dtype)
    return _bitcast((code & ~mask) | ((code.dtype(value) << offset) & mask), x.dtype)


def _fields_joined(fields, shifts, dtype):
    """The items of the last axis, each at its shift in one integer."""
    total = dtype(0)
    for i, shift in enumerate(shifts):
        total = total | (dtype(fields[..., i]) << shift)
    return total


def _bit_places(bitorder):
    assert bitorder in ("big", "little"), f'there is no bit order "{bitorder}"; use "big" or "little"'
    return tuple(range(8) if bitorder == "little" else range(7, -1, -1))


def packbits(x, axis=None, bitorder="big"):
    """Whether each element is not zero, as bits of u8, along an axis or flattened. Zeros pad the end."""
    assert x.dtype.kind in ("bool", "int", "uint"), f"this takes bools or integers, not {x}; compare it first"
    if axis is None:
        x, axis = ny.ravel(x), 0
    groups = _in_blocks(ny.bool(_swapped(x, axis)), 8)
    return _swapped(_fields_joined(groups, _bit_places(bitorder), ny.u8), axis)


def unpackbits(x, axis=None, count=None, bitorder="big"):
    """The reverse of `packbits`, as u8: all the bits, `count` of them, or all but the last -`count`."""
    assert x.dtype == ny.u8, f"this takes u8, not {x}; `.view(ny.u8)` gives its bytes"
    if axis is None:
        x, axis = ny.ravel(x), 0
    bits = _merged((_swapped(x, axis)[..., None] >> ny.array(_bit_places(bitorder), ny.u8)) & 1, 2)
    if count is not None:
        assert count >= -bits.shape[-1], f"{x} has too few bits to drop that many; check `count`"
        bits = ny.pad(bits, ((0, 0),) * (x.ndim - 1) + ((0, max(count - bits.shape[-1], 0)),))[..., :count]
    return _swapped(bits, axis)
