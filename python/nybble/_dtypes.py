"""Element types, and the tensor types made from them."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _native
from ._native import DataType, DType, Error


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


KINDS = ("type", "size", "dtype", "shape")  # In the order of `ny.Kind`.


class _Annotation:
    def __call__(self, *arguments: object) -> Any:
        """The `typing` of Python 3.10 takes only what is callable for a type."""
        raise Error(f"{self!r} is a type, which cannot be called outside a kernel")

    def __or__(self, other: object) -> type[object]:
        """A union, such as `f32["n"] | None`, leaves the choice to the call."""
        return object

    __ror__ = __or__


@dataclass(frozen=True)
class TypeVar(_Annotation):
    """What each call chooses: any type, a dtype (`T["n"]`), a size (`f32[N]`) or a run of axes.

    With no kind it is a dtype where a signature indexes it, and otherwise any type.
    """

    name: str
    kind: Literal["type", "size", "dtype", "shape"] | None = None

    def __post_init__(self) -> None:
        if self.kind is not None and self.kind not in KINDS:
            raise Error(f"TypeVar(): kind must be one of {', '.join(map(repr, KINDS))}, not {self.kind!r}")

    def __typing_subst__(self, argument: object) -> object:
        """Makes `tuple[T, T]` a generic alias."""
        return argument

    def __getitem__(self, axes: object) -> "TensorType":
        return TensorType.of(self, axes)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class TensorType(_Annotation):
    """What indexing a dtype gives: `f32[3, "n"]`, `u8[..., "k // 2"]`, `f32[None]`."""

    element: DType | TypeVar
    axes: tuple[object, ...]

    @staticmethod
    def of(element: DType | TypeVar, axes: object) -> "TensorType":
        return TensorType(element, axes if isinstance(axes, tuple) else (axes,))

    def __repr__(self) -> str:
        axes = ", ".join("..." if axis is ... else repr(axis) for axis in self.axes)
        return f"{self.element!r}[{axes or '()'}]"
