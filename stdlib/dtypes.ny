# Constants, dtypes and their limits.
from typing import Any, NamedTuple

import nybble as ny

inf = 1e999
nan = float("nan")
pi = 3.141592653589793
e = 2.718281828459045
newaxis = None


def TypeVar(name, kind=None):
    """What each call chooses. With no kind it is a dtype where a signature indexes it, and else any type."""
    kinds = ("type", "size", "dtype", "shape")
    assert kind is None or kind in kinds, f'a type variable cannot have the kind "{kind}"; use one of {kinds}'
    return _dtype_variable(name, None if kind is None else [i for i in range(4) if kinds[i] == kind][0])


def dtype(spelling):
    """The dtype that a name stands for."""
    return _dtype(spelling)


def result_type(*operands):
    """The dtype in which tensors, numbers or dtypes meet."""
    return _result_type(operands)


def float_format(exponent_bits, mantissa_bits, bias=None, *, specials="ieee", signed=True, has_zero=True):
    """A binary float of your own. f32 must hold all its values."""
    if bias is None:
        bias = (1 << min(max(exponent_bits - 1, 0), 12)) - (specials != "fnuz")
    return _float_format(exponent_bits, mantissa_bits, bias, specials, signed, has_zero)


class FloatInfo(NamedTuple):
    bits: int
    exponent_bits: int
    mantissa_bits: int
    bias: int
    max: float
    min: float
    eps: float
    smallest_normal: float
    smallest_subnormal: float
    min_exponent: int
    max_exponent: int
    has_infinity: bool
    has_nan: bool
    nexp: int
    nmant: int
    tiny: float


class IntegerInfo(NamedTuple):
    bits: int
    min: int
    max: Any  # That of u64 is beyond an `int`, which is an i64.


def finfo(dtype):
    """The limits of a float dtype."""
    dtype = _dtype(dtype)
    assert dtype.kind == "float", f"{dtype} is not a float; use ny.iinfo for an integer"
    exponent_bits, mantissa_bits, bias, specials, signed, has_zero, least, greatest, top = _format_of(dtype)
    normal = 2.0**least
    eps = 2.0**-mantissa_bits
    return FloatInfo(
        bits=dtype.bits,
        exponent_bits=exponent_bits,
        mantissa_bits=mantissa_bits,
        bias=bias,
        max=top,
        min=-top if signed else 0.0 if has_zero else normal,
        eps=eps,
        smallest_normal=normal,
        smallest_subnormal=normal * eps if has_zero else normal,
        min_exponent=least,
        max_exponent=greatest,
        has_infinity=specials == "ieee",
        has_nan=specials != "none",
        nexp=exponent_bits,
        nmant=mantissa_bits,
        tiny=normal,
    )


def iinfo(dtype):
    """The limits of an integer dtype."""
    dtype = _dtype(dtype)
    assert _is_integer(dtype), f"{dtype} is not an integer; use ny.finfo for a float"
    least = -(1 << (dtype.bits - 1)) if dtype.kind == "int" else 0
    return IntegerInfo(dtype.bits, least, least + (1 << dtype.bits) - 1)


def _is_integer(dtype):
    return dtype.kind == "int" or dtype.kind == "uint"


def _is_complex(x):
    return x.dtype.kind == "complex"


def _unsigned(bits):
    return _dtype(f"u{bits}")


def _native(dtype):
    """The dtype that processors compute in."""
    if dtype.kind == "float" and dtype != ny.f64:
        return ny.f32
    if dtype.bits < 8:
        return ny.i8 if dtype.kind == "int" else ny.u8
    return dtype


def _arithmetic(dtype):
    """The dtype that arithmetic gives."""
    return ny.f32 if dtype.kind == "float" and dtype.bits < 16 else dtype
