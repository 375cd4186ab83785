"""A compiler for tensor kernels in which narrow floats are real types.

Every function of the language, such as `cast`, `softmax` or `sum`, is an attribute of this module, and works
both inside a kernel and directly on NumPy, PyTorch and JAX tensors.
"""

import builtins as _builtins
import importlib as _importlib
from math import e, inf, nan, pi

from . import _kernel, _native, checkpoint, futhark, rocroller
from ._build import BuildReport, build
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
from ._notebook import CompileWarning
from ._quantized import QuantizedType
from ._saving import dumps, load, loads, save
from ._statistics import Statistics, statistics

__version__ = "0.1.0"

newaxis = None

globals().update(
    {name: each for each in _native.built_in_dtypes() for name in (each.name, each._numpy_name) if name}
)
_EAGER_NAMES = [name for name in globals() if not name.startswith("_")]


def __getattr__(name: str) -> object:
    if name in ("torch", "linalg"):  # One imports PyTorch, and the other needs the standard library.
        return _importlib.import_module(f".{name}", __name__)
    # The standard library is parsed on first use, which keeps the import quick.
    if name == "__all__":  # `import *` leaves Python its own `sum` and `bool`.
        return [each for each in __dir__() if each == "compile" or not hasattr(_builtins, each)]
    if name in _kernel.LIBRARY_CLASSES:
        return globals().setdefault(name, _kernel.library_class(name))
    if name.startswith("_") or name not in _native.library_names():
        # An `obj` of its own keeps Python from offering `cos` for `cosh`.
        context = {"obj": None} if name in vars(_importlib.import_module("numpy")) else {}
        raise AttributeError(f"module 'nybble' has no attribute {name!r}", **context)
    return globals().setdefault(name, _kernel.library_kernel(name))


def __dir__() -> list[str]:
    return sorted({*_EAGER_NAMES, *_kernel.LIBRARY_CLASSES, *_native.library_names()})
