"""A compiler for tensor kernels in which narrow floats are real types.

Every function of the language, such as `cast`, `softmax` or `sum`, is an attribute of this module, and works
both inside a kernel and directly on NumPy, PyTorch and JAX tensors.
"""

import importlib
from math import e, inf, nan, pi
from typing import Any

from . import _kernel, _native, checkpoint, futhark, rocroller
from ._build import BuildReport, build
from ._capture import CompileWarning
from ._data import Data
from ._dtypes import TensorType, TypeVar, dtype
from ._generics import ForAll, Ref, Unique
from ._hooks import from_dlpack, type_of
from ._kernel import Kernel, Module, compile, kernel, types_of
from ._native import (
    CallError,
    CompileError,
    DataType,
    DType,
    Error,
    FileError,
    InternalError,
    Kind,
    Quantized,
    Tensor,
    Type,
    cuda_stream,
    release_cached_memory,
    set_cuda_stream,
    set_thread_count,
    synchronize,
    thread_count,
)
from ._quantized import QuantizedType
from ._saving import dumps, load, loads, save
from ._statistics import Statistics, statistics

__version__ = "0.1.0"

__all__ = [
    "BuildReport",
    "CallError",
    "CompileError",
    "CompileWarning",
    "DType",
    "Data",
    "DataType",
    "Error",
    "FileError",
    "ForAll",
    "InternalError",
    "Kernel",
    "Kind",
    "Module",
    "Quantized",
    "QuantizedType",
    "Ref",
    "Statistics",
    "Tensor",
    "TensorType",
    "Type",
    "TypeVar",
    "Unique",
    "build",
    "checkpoint",
    "compile",
    "cuda_stream",
    "dtype",
    "dumps",
    "e",
    "from_dlpack",
    "futhark",
    "inf",
    "kernel",
    "load",
    "loads",
    "nan",
    "newaxis",
    "pi",
    "release_cached_memory",
    "rocroller",
    "save",
    "set_cuda_stream",
    "set_thread_count",
    "statistics",
    "synchronize",
    "thread_count",
    "type_of",
    "types_of",
]

newaxis = None

_BUILT_IN_DTYPES = {each.name: each for each in _native.built_in_dtypes()}
globals().update(_BUILT_IN_DTYPES)


def __getattr__(name: str) -> Any:
    if name == "torch":  # It imports PyTorch.
        return importlib.import_module(".torch", __name__)
    # The standard library is parsed on first use, which keeps the import quick.
    if name[:1].isupper() and (cls := _kernel.library_class(name)) is not None:
        return globals().setdefault(name, cls)
    if name.startswith("_") or name not in _native.library_names():
        meant = [ours for ours, each in _BUILT_IN_DTYPES.items() if each._numpy_name == name]
        hint = f"; did you mean 'ny.{meant[0]}'?" if name and meant else ""
        raise AttributeError(f"module 'nybble' has no attribute {name!r}{hint}")
    return globals().setdefault(name, _kernel.library_kernel(name))


def __dir__() -> list[str]:
    return sorted({*__all__, *_BUILT_IN_DTYPES, *_native.library_names()})
