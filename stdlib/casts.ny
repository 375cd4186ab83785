# Changing dtype: by value, by bits, and to and from packed bytes.
import nybble as ny


def _split_mix(z):
    """SplitMix64's output for the state z."""
    z = z + 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def random_bits(shape, seed):
    """A u32 for each element: a function of the seed and of the element's row-major position modulo 2**32."""
    assert _is_integer(seed.dtype) and seed.ndim == 0, f"the seed must be one integer, not {seed}"
    return _hashed(_positions(shape, ny.u32), seed)


def _hashed(position, seed):
    # The seed is mixed once, as a scalar. Its second half enters between the rounds, so that two seeds do not
    # give one sequence at different offsets.
    key = _split_mix(ny.u64(seed))
    h = position + ny.u32(key)
    h = (h ^ (h >> 16)) * 0x21F0AAAD
    h = (h ^ (h >> 15) ^ ny.u32(key >> 32)) * 0x735A2D97
    return h ^ (h >> 15)


def cast(x, dtype, rounding=None, saturate=False, seed=None):
    """x in another dtype, correctly rounded.

    The modes are "nearest_even" (the default to a float), "toward_zero" (the default to an integer),
    "nearest_away", "up", "down", "odd" and "stochastic", which needs a seed. With `saturate`, what is too
    large becomes the largest finite value. With a tensor of seeds, each element rounds as it would alone.
    """
    if rounding == "stochastic":
        assert seed is not None, "stochastic rounding needs a seed; pass seed=0, or any other integer"
        if seed.ndim > 0 and _is_integer(seed.dtype):
            x = ny.where(seed == seed, x, x)  # Broadcasts it.
            return _cast(x, dtype, rounding, saturate, ny.broadcast_to(_hashed(ny.u32(0), seed), x.shape))
        return _cast(x, dtype, rounding, saturate, random_bits(x.shape, seed))
    assert seed is None, 'only stochastic rounding takes a seed; add rounding="stochastic"'
    return _cast(x, dtype, rounding, saturate, None)


def astype(x, dtype, copy=True):
    """x in another dtype, with the default rounding. Tensors are values, so `copy` changes nothing."""
    return _cast(x, dtype, None, False, None)


def bitcast(x, dtype):
    """The bits of x, read as a dtype of the same width in bytes. A sub-byte code is in the low bits."""
    return _bitcast(x, dtype)


def pack(x):
    """Elements of under 8 bits as u8, along the last axis: low bits first, and each row starts on a byte."""
    return _pack(x)


def unpack(bytes, dtype, count=None):
    """The reverse of `pack`. Each row gives `count` elements, or as many as it holds."""
    return _unpack(bytes, dtype, count)


def _method_view(x, dtype):
    """The same bytes, lowest first. Between two widths, the last axis changes its length."""
    dtype = _dtype(dtype)
    if _is_complex(x) and dtype != x.dtype:
        assert x.ndim > 0, f"{x} has no axis to hold its parts; use `.real` and `.imag`"
        return _method_view(_merged(ny.stack([x.real, x.imag], -1), 2), dtype)
    if dtype.kind == "complex" and dtype != x.dtype:
        pairs = _grouped(_method_view(x, ny.f32 if dtype == ny.complex64 else ny.f64), 2, dtype)
        return _complex(pairs[..., 0], pairs[..., 1])
    if dtype.itemsize == x.dtype.itemsize:
        return _bitcast(x, dtype)
    assert x.ndim > 0, f"{x} has no axis to hold {dtype} of another width; reshape it"
    assert min(x.dtype.bits, dtype.bits) >= 8 or ny.bool in (x.dtype, dtype), (
        f"a view of {x} as {dtype} would give each narrow element a whole byte; use ny.pack or ny.unpack"
    )
    source, target = _unsigned(8 * x.dtype.itemsize), _unsigned(8 * dtype.itemsize)
    codes = _bitcast(x, source)
    if target.bits < source.bits:
        parts = [target(codes >> shift) for shift in range(0, source.bits, target.bits)]
        return _bitcast(_merged(ny.stack(parts, -1), 2), dtype)
    count = target.bits // source.bits
    return _bitcast(
        _fields_joined(_grouped(codes, count, dtype), range(0, target.bits, source.bits), target), dtype
    )


def _grouped(x, count, dtype):
    """[..., n] as [..., n // count, count], for a view as `dtype`."""
    assert x.ndim > 0 and x.shape[-1] % count == 0, (
        f"{dtype} takes {count} elements of {x} each; the last axis must be a multiple of that"
    )
    return x.reshape(x.shape[:-1] + (x.shape[-1] // count, count))


def _property_itemsize(x):
    return x.dtype.itemsize


def _property_nbytes(x):
    return x.size * x.dtype.itemsize


def _method_item(x):
    """The one element, as a Python number."""
    assert x.size == 1, f"{x} is not one element; index or reduce it"
    if x.dtype.kind == "bool":
        return x.reshape(())
    return (int if _is_integer(x.dtype) else complex if _is_complex(x) else float)(x.reshape(()))
