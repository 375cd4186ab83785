"""Element types, and the tensor types made from them."""

import sys
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _native
from ._native import DataType, DType, Error, Specials

_SPECIALS = {
    "ieee": Specials.IEEE,
    "fn": Specials.NAN_ALL_ONES,
    "fnuz": Specials.NAN_NEGATIVE_ZERO,
    "none": Specials.NONE,
}


def dtype(spelling: object) -> DType:
    """The dtype for a name, or for a dtype of NumPy, ml_dtypes, PyTorch, JAX or DLPack.

    A name may be nybble's, NumPy's, PyTorch's, DLPack's, safetensors', Futhark's or rocRoller's. An ambiguous
    one, such as "e4m3", is refused with the candidates.
    """
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, DataType):
        return spelling.element
    name = spelling if isinstance(spelling, str) else foreign_dtype_name(spelling)
    if name is None:
        raise Error(f"{spelling!r} is not a dtype")
    return _native.parse_dtype(name)


def foreign_dtype_name(value: Any) -> str | None:
    """The name of another library's dtype, or of a Python number type."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, np.dtype):
        return str(value.name)
    # JAX's scalar types carry NumPy's dtype in an attribute.
    if isinstance(value, type) and (
        value in (bool, int, float, complex)
        or value in np.sctypeDict.values()
        or isinstance(getattr(value, "dtype", None), np.dtype)
    ):
        return str(np.dtype(value).name)
    return None


def float_format(
    exponent_bits: int,
    mantissa_bits: int,
    bias: int | None = None,
    *,
    specials: Literal["ieee", "fn", "fnuz", "none"] = "ieee",
    signed: bool = True,
    has_zero: bool = True,
) -> DType:
    """A binary float of your own, usable wherever a built-in one is. f32 must hold all its values.

    `specials` says which codes are not finite: "ieee" gives the top exponent to the infinities and NaNs, "fn"
    has only a NaN with all bits set, "fnuz" only a NaN in place of -0, and "none" has neither. The bias
    defaults to 2 ** (exponent_bits - 1) - 1, or one more for "fnuz". Without `has_zero`, exponent code 0 is
    an ordinary binade, as in E8M0.
    """
    for name, number in {
        "exponent_bits": exponent_bits,
        "mantissa_bits": mantissa_bits,
        "bias": bias or 0,
    }.items():
        if not isinstance(number, int | np.integer) or abs(number) > 4096:
            raise Error(f"float_format(): {name} must be a small integer, not {number!r}")
    if specials not in _SPECIALS:
        raise Error(f"float_format(): specials must be one of {', '.join(_SPECIALS)}, not {specials!r}")
    if bias is None:
        bias = (1 << min(max(exponent_bits - 1, 0), 12)) - (specials != "fnuz")
    return _native.float_dtype(
        exponent_bits, mantissa_bits, bias, _SPECIALS[specials], bool(signed), bool(has_zero)
    )


class FloatInfo(NamedTuple):
    """The limits of a float format."""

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


def finfo(spelling: object) -> FloatInfo:
    """The limits of a float dtype."""
    element = dtype(spelling)
    if element.kind != "float":
        raise Error(f"finfo(): {element} is not a float")
    layout = element._format
    smallest_normal = 2.0**layout.min_exponent
    eps = 2.0**-layout.mantissa_bits
    least_magnitude = 0.0 if layout.has_zero else smallest_normal
    return FloatInfo(
        bits=element.bits,
        exponent_bits=layout.exponent_bits,
        mantissa_bits=layout.mantissa_bits,
        bias=layout.bias,
        max=layout.max,
        min=-layout.max if layout.signed else least_magnitude,
        eps=eps,
        smallest_normal=smallest_normal,
        smallest_subnormal=smallest_normal * eps if layout.has_zero else smallest_normal,
        min_exponent=layout.min_exponent,
        max_exponent=layout.max_exponent,
        has_infinity=layout.specials == Specials.IEEE,
        has_nan=layout.specials != Specials.NONE,
    )


@dataclass(frozen=True)
class TypeVar:
    """A dtype that each call chooses. Index it as a dtype: `T["n"]`."""

    name: str
    kind: Literal["dtype"] = "dtype"

    def __post_init__(self) -> None:
        if self.kind != "dtype":
            raise Error(f"TypeVar(): kind must be 'dtype', not {self.kind!r}")

    def __getitem__(self, axes: object) -> "TensorType":
        return TensorType.of(self, axes)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class TensorType:
    """What indexing a dtype gives: `f32[3, "n"]`, `u8[..., "k // 2"]`, `f32[None]`."""

    element: DType | TypeVar
    axes: tuple[object, ...]

    @staticmethod
    def of(element: DType | TypeVar, axes: object) -> "TensorType":
        return TensorType(element, axes if isinstance(axes, tuple) else (axes,))

    def __repr__(self) -> str:
        axes = ", ".join("..." if axis is ... else repr(axis) for axis in self.axes)
        return f"{self.element!r}[{axes or '()'}]"
