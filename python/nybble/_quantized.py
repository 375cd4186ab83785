"""The methods of `ny.Quantized` that are too rare to be worth C++."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ._dtypes import _Annotation
from ._kernel import library_kernel
from ._native import CallError, CompileError, Quantized


@dataclass(frozen=True)
class QuantizedType(_Annotation):
    """What indexing `ny.Quantized` gives: a format and a logical shape."""

    format: object
    axes: tuple[object, ...]

    def __repr__(self) -> str:
        items = ("..." if item is ... else repr(item) for item in (self.format, *self.axes))
        return f"Quantized[{', '.join(items)}]"


def quantized_type(items: object) -> QuantizedType:
    format, *axes = items if isinstance(items, tuple) else (items,)
    made = QuantizedType(format, tuple(int(axis) if isinstance(axis, Integral) else axis for axis in axes))
    try:  # Later, an annotation that cannot be converted would count as none.
        Quantized._type(made.format, made.axes)
    except CallError as error:
        raise CompileError(str(error)) from None
    return made


def quantized_repr(q: Quantized) -> str:
    layout = ", repacked" if q.is_repacked else f", blocks along axis {q.axis}" if q.axis != -1 else ""
    return f"<nybble {QuantizedType(q.format, q.shape)}{layout}>"


def quantized_values(q: Quantized, dtype: object) -> Any:
    return library_kernel("dequantize")(q, dtype)


def quantized_matmul(q: Quantized, other: object) -> Any:
    return library_kernel("matmul")(q, other)


def quantized_rmatmul(q: Quantized, other: object) -> Any:
    return library_kernel("matmul")(other, q)


def quantized_transpose(q: Quantized) -> Quantized:
    if q.ndim > 2:
        raise CallError(f"`.T` is for a matrix, not {q!r}; `.mT` exchanges the last two axes")
    return q.mT if q.ndim == 2 else q


def quantized_item(q: Quantized, index: Any) -> Any:
    if isinstance(index, slice):
        return library_kernel("_quantized_rows")(q, index.start, index.stop, index.step)
    if isinstance(index, tuple):
        raise CallError(f"only the first axis of {q!r} can be indexed; for others, use ny.dequantize first")
    if isinstance(index, list):  # A kernel would take it for a tuple.
        index = np.array(index, None if index else np.int64)
    if isinstance(index, int) and not -q.shape[0] <= index < q.shape[0]:
        raise IndexError(f"index {index} is out of range for {q!r}")
    return library_kernel("_quantized_item")(q, index)


def quantized_reduce(q: Quantized) -> tuple[object, ...]:
    if q.is_repacked:
        raise CallError(
            "a repacked layout may change between releases; keep the weights that it was made from"
        )
    # The class of a format's record belongs to this process, so its fields travel in its place.
    format = q.format if isinstance(q.format, str) else [_portable(field) for field in q.format]
    # PyTorch cannot unpickle its own 8-bit floats, and `Quantized` takes their codes.
    is_byte = library_kernel("block_format")(q.format).scale.bits == 8
    scale = library_kernel("bitcast")(q.scale, "u8") if is_byte else q.scale
    return _restore, (q.qdata, scale, format, q.per_tensor_scale, q.shape, q.axis)


def _portable(field: object) -> object:
    return getattr(field, "name", field)


def _restore(qdata: object, scale: object, format: Any, *rest: Any) -> Quantized:
    return Quantized(
        qdata, scale, format if isinstance(format, str) else library_kernel("block_format")(*format), *rest
    )
