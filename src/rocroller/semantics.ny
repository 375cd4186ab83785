# What rocRoller's nodes mean, where that is more than one of nybble's operators. A lowered expression carries
# the functions of this file that it calls, so it is a module like any other.
import nybble as ny


def _unsigned(x):
    """The same bits as an unsigned integer."""
    if x.dtype.kind == "bool":
        return ny.u8(x)
    size = x.dtype.itemsize
    return ny.bitcast(x, ny.u8 if size == 1 else ny.u16 if size == 2 else ny.u32 if size == 4 else ny.u64)


def _of_bits(bits, dtype):
    """The low bytes of an integer, read as the dtype."""
    if dtype.kind == "bool":
        return ny.u8(bits) != 0
    return ny.bitcast(_unsigned(dtype(0)).dtype(bits), dtype)


def _divide(a, b):
    """C's quotient, which is rounded toward zero."""
    if a.dtype.kind != "int":
        return a // b
    quotient = a // b
    return quotient + a.dtype((quotient * b != a) & ((a < 0) != (b < 0)))


def _multiply_high(a, b):
    if a.dtype.bits < 64:
        wide = ny.i64 if a.dtype.kind == "int" else ny.u64
        return a.dtype(wide(a) * wide(b) >> a.dtype.bits)
    x, y = ny.u64(a), ny.u64(b)
    x0, x1, y0, y1 = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x1 * y0 + (x0 * y0 >> 32)
    high = x1 * y1 + (middle >> 32) + (x0 * y1 + (middle & 0xFFFFFFFF) >> 32)
    if a.dtype.kind == "uint":
        return high
    return ny.i64(high) - (a >> 63 & b) - (b >> 63 & a)


def _not_null(pointer):
    assert ny.all(pointer != 0), "a null pointer cannot be moved or subtracted"
    return pointer


def _random_number(x):
    state = ny.u32(x)
    return x.dtype(state << 1 ^ (state >> 31) * 0xC5)


def _log2(d):
    """Rounded down, and 0 for 0."""
    return d.dtype.bits - 1 - ny.count_leading_zeros(d | 1)


def _quotient_digit(u, d):
    """u * 2**32 divided by d, with the remainder, where u < d and d has its top bit set (Knuth's algorithm D)."""
    high, low = d >> 32, d & 0xFFFFFFFF
    digit = u // high
    rest = u - digit * high
    for _ in (0, 1):
        is_over = (rest >> 32 == 0) & ((digit >> 32 != 0) | (digit * low > rest << 32))
        digit, rest = digit - ny.u64(is_over), ny.where(is_over, rest + high, rest)
    return digit, (u << 32) - digit * d


def _magic_multiple(divisor):
    """libdivide's branch-free multiplier."""
    d = ny.u64(_unsigned(ny.abs(divisor)))
    is_power = d & d - 1 == 0
    d = ny.where(is_power, 3, d)
    k = _log2(d)
    if divisor.dtype.bits == 64:
        high, rest = _quotient_digit(ny.u64(1 << 63), d << 63 - k)
        quotient = high << 32 | _quotient_digit(rest, d << 63 - k)[0]
    else:
        # d divides no power of two, so a dividend one less has the same quotient, and it fits in 64 bits.
        quotient = (ny.u64(2**64 - 1) >> (32 if divisor.dtype.kind == "int" else 31) - k) // d
    of_zero = ny.iinfo(divisor.dtype).max // 2
    return ny.where(divisor == 0, of_zero, ny.where(is_power, 0, divisor.dtype(quotient + 1)))


def _magic_shifts(d):
    shift = ny.i32(_log2(d)) - ny.i32(d & d - 1 == 0)
    return ny.where(d == 0, 0, ny.where(d == 1, -(2**31), shift))


def _magic_shift_and_sign(divisor):
    d = _unsigned(ny.abs(divisor))
    return ny.u32(_log2(d)) + ny.u32(d & d - 1 != 0) * 64 + ny.u32(divisor < 0) * 128


def _to_bfloat16(x):
    return ny.bitcast(ny.u16(ny.where(ny.isnan(x), 0xFFC1, _unsigned(x) >> 16)), ny.bf16)


def _keep_specials(x, rounded, infinity, nan):
    """`rounded`, but with these codes, and x's sign, where x is not finite."""
    special = ny.where(ny.isnan(x), ny.u8(nan), ny.u8(infinity)) | ny.u8(_unsigned(x) >> 24) & 0x80
    return ny.bitcast(ny.where(ny.isfinite(x), _unsigned(rounded), special), rounded.dtype)


def _to_finite(x, dtype):
    """For a format with no special codes, where NaN becomes the largest value of its sign."""
    return ny.cast(ny.where(ny.isnan(x), ny.copysign(ny.inf, x), x), dtype, saturate=True)


def _pack(x, count, is_one_value):
    """A packed value is its elements, along the last axis. A single value fills the pack."""
    if is_one_value or x.ndim == 0:
        return ny.broadcast_to(x[..., None], (*x.shape, count))
    assert x.shape[-1] % count == 0, "the last axis does not fill whole packs"
    return x


def _place(words, field, offset, width):
    """The 32-bit words of a value, with a u64 field or-ed in at this bit."""
    return [
        words[i] | ny.u32(field << offset - 32 * i if offset >= 32 * i else field >> 32 * i - offset)
        if -32 < 32 * i - offset < width
        else words[i]
        for i in tuple(range(len(words)))
    ]


def _field(words, offset, width):
    """Up to 64 bits of a value, as a u64."""
    field = ny.u64(0)
    for i in tuple(range(offset // 32, (offset + width + 31) // 32)):
        word = ny.u64(words[i])
        field = field | (word << 32 * i - offset if 32 * i >= offset else word >> offset - 32 * i)
    return field & 2**width - 1


def _words(x, count):
    """The 32-bit words of a value that has `count` elements."""
    if x.dtype.kind == "complex":
        elements = (x.real, x.imag)
    elif count == 1:
        elements = (x,)
    else:
        assert x.ndim > 0 and x.shape[-1] == count, "the last axis must hold exactly one pack"
        elements = [x[..., i] for i in tuple(range(count))]
    width = elements[0].dtype.bits
    words = (ny.u32(0),) * ((len(elements) * width + 31) // 32)
    for i, element in enumerate(elements):
        words = _place(words, ny.u64(_unsigned(element)) & 2**width - 1, i * width, width)
    return words


def _of_words(words, dtype, count):
    """The reverse of `_words`."""
    if dtype.kind == "complex":
        part = ny.f32 if dtype.bits == 64 else ny.f64
        return ny.complex(*[_of_bits(_field(words, at, part.bits), part) for at in (0, part.bits)])
    elements = [_of_bits(_field(words, i * dtype.bits, dtype.bits), dtype) for i in tuple(range(count))]
    if count == 1:
        return elements[0]
    common = ny.u32(0)
    for word in words:
        common = common | word
    return ny.stack([ny.broadcast_to(element, common.shape) for element in elements], axis=-1)


def _extract(words, offset, width, is_signed):
    field = _field(words, offset, width)
    if is_signed and width > 0:
        field = (field ^ 2 ** (width - 1)) - 2 ** (width - 1)
    return ny.u32(field), ny.u32(field >> 32), ny.u32(0), ny.u32(0)


def _combine(source, words, source_offset, offset, width, source_is_zero, destination_is_zero):
    """A promise that bits are zero skips their mask, so a false one shows, as it does in rocRoller."""
    if not destination_is_zero:
        masks = _place((ny.u32(0),) * len(words), ny.u64(2**width - 1), offset, width)
        words = [word & ~mask for word, mask in zip(words, masks)]
    if source_is_zero and len(words) == 1:
        return (words[0] | ny.u32(ny.u64(source[0]) << offset >> source_offset),)
    return _place(words, _field(source, source_offset, width), offset, width)


def _scaled(x, scale, axis):
    """In f64, which holds each product. A scale covers a block of the axis, or everything."""
    if scale.ndim == 0:
        return ny.f64(x) * ny.f64(scale)
    assert x.shape[axis] % scale.shape[axis] == 0, "the scales do not divide the matrix into whole blocks"
    positions = ny.arange(x.shape[axis]) // (x.shape[axis] // scale.shape[axis])
    return ny.f64(x) * ny.take(ny.f64(scale), positions, axis)


def _multiply_matrices(a, b, c, accumulator):
    assert a.ndim >= 2 and b.ndim >= 2, "a matrix product needs matrices: A is [m, k] and B is [k, n]"
    return accumulator(a) @ accumulator(b) + accumulator(c)
