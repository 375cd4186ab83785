"""What the extension calls for all that is too rare or too slow to be worth C++.

PyTorch and JAX are only ever taken from `sys.modules`: a caller who holds their tensors has imported them.
"""

import collections.abc
import functools
import importlib
import numbers
import sys
import types
import typing
from typing import Any

import numpy as np

from . import _dtypes, _native
from ._capture import declared
from ._data import Data, data_class, defined_name, make_data
from ._dtypes import KINDS, TensorType, TypeVar
from ._generics import Applied, ForAll, Ref, Unique
from ._kernel import library_kernel
from ._methods import as_record
from ._native import CallError, Constant, DType, Error, Framework, Quantized, Role, Tensor
from ._quantized import (
    QuantizedType,
    quantized_item,
    quantized_matmul,
    quantized_reduce,
    quantized_repr,
    quantized_rmatmul,
    quantized_transpose,
    quantized_type,
    quantized_values,
)
from ._records import is_record_class, make_record, record_class, record_type
from ._tracing import TracedQuantized, TracedTensor

__all__ = [
    "data_class",
    "make_data",
    "make_record",
    "quantized_item",
    "quantized_matmul",
    "quantized_reduce",
    "quantized_repr",
    "quantized_rmatmul",
    "quantized_transpose",
    "quantized_type",
    "quantized_values",
    "record_class",
    "record_type",
]

tensor_type = TensorType.of

LOST_GRADIENT = (
    "the tensor requires a gradient, which a kernel would lose; use .detach(), torch.no_grad() or "
    "ny.torch.differentiable"
)

# As DLPack numbers them.
_CUDA_KINDS = (2, 13)
_LEGACY_STREAM = 1


def adapt(value: Any, role: Role) -> object:
    """Something that the extension can convert, in place of a value that it cannot."""
    if isinstance(value, Data):
        return value._value
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if isinstance(value, np.ndarray):
        return _from_numpy(value, role)
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value, role)
    if jax and isinstance(value, jax.Array):
        return _from_jax(jax, value, role)
    if isinstance(value, TracedQuantized | TracedTensor):
        return value.concrete()
    if type(value).__name__ == "PyCapsule":
        return _native.from_capsule(value)
    if hasattr(type(value), "__dlpack__"):
        return _by_protocol(value)
    constant = _compile_time_value(value)
    if constant is not None:
        return constant
    if method := as_record(value):
        return method
    if role == Role.CAPTURE:
        return Constant.unusable(_describe(value))
    raise CallError(f"{_describe(value)} is not a tensor, a number or anything else that kernels take")


def type_of(value: object) -> _native.Type:
    """The type of a data value or a kernel; a data type's definition; or what an annotation stands for."""
    if isinstance(value, Data):
        return value._value.type
    if isinstance(value, _native.KernelBase):
        return value.signature
    if isinstance(value, type) and not typing.get_origin(value) and issubclass(value, Data):
        definition: _native.Type = defined_name(value._owner).definition
        return definition
    return _native.type_of_annotation(declared(value, {}))


def from_dlpack(source: object) -> Tensor:
    """Views any tensor, or takes a DLPack capsule, without a copy."""
    return Tensor(source)


def _compile_time_value(value: Any) -> Any:
    if value is ...:
        return Constant.ellipsis()
    if value is _dtypes.dtype or value is TypeVar:
        return library_kernel(value.__name__)
    if isinstance(value, TypeVar):
        return Constant.dtype_variable(value.name, value.kind and _native.Kind(KINDS.index(value.kind)))
    if isinstance(value, typing.TypeVar):
        return Constant.dtype_variable(value.__name__, None)
    if any(value is each for each in (Data, Ref, Unique, ForAll, collections.abc.Callable, typing.Callable)):
        return Constant.generic(value.__name__)
    if isinstance(value, type) and not typing.get_origin(value) and issubclass(value, Data):
        return Constant.data_class(defined_name(value._owner), value._tag)
    if typing.get_origin(value) in (tuple, collections.abc.Callable):
        return declared(value, {})
    if isinstance(value, Applied):
        arguments = [each if isinstance(each, str) else declared(each, {}) for each in value.arguments]
        return Constant.applied(_compile_time_value(value.origin), arguments)
    if isinstance(value, TensorType):
        return Constant.tensor_type(value.element, [_axis(axis) for axis in value.axes])
    if value is Quantized:
        return Constant.record_class(Quantized._record())
    if isinstance(value, QuantizedType):
        return Quantized._type(value.format, value.axes)
    if is_record_class(value):
        return Constant.record_class(record_type(value))
    if isinstance(value, types.ModuleType) and value.__name__ in ("nybble", "math", "typing"):
        return Constant.module(value.__name__)
    if isinstance(value, float | complex):  # A subclass.
        return float(value) if isinstance(value, float) else complex(value)
    if isinstance(value, _native.DataType) or _dtypes.foreign_dtype_name(value):
        return element_dtype(value)
    name = _numpy_functions().get(id(value))
    return library_kernel(name) if name else None


@functools.cache
def _numpy_functions() -> dict[int, str]:
    """In a kernel, `np.abs` is `ny.abs`."""
    theirs = {**vars(np), "norm": np.linalg.norm}
    return {id(theirs[name]): name for name in _native.library_names() if name in theirs}


def _axis(axis: object) -> object:
    return int(axis) if isinstance(axis, numbers.Integral) else axis


def _describe(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return f"the module {value.__name__}"
    if isinstance(value, types.FunctionType):
        return "a Python function without @ny.kernel"
    return f"a Python {type(value).__name__}"


def _by_protocol(value: Any) -> Tensor:
    try:
        # Asking a device's tensor for a capsule could synchronise or copy.
        options = {}
        if hasattr(value, "__dlpack_device__"):
            kind, number = map(int, value.__dlpack_device__())
            _native.check_device(kind, number)
            if kind in _CUDA_KINDS:
                options["stream"] = _native.cuda_stream() or _LEGACY_STREAM
        try:
            capsule = value.__dlpack__(max_version=(1, 3), **options)
        except TypeError:
            capsule = value.__dlpack__(**options)
    except CallError:
        raise
    except Exception as error:
        raise CallError(f"the tensor cannot be exported by DLPack: {error}") from error
    return _native.from_capsule(capsule)


# NumPy


@functools.cache
def element_dtype(foreign: object) -> DType:
    try:
        return _dtypes.dtype(foreign)
    except Error:
        raise CallError(f"nybble has no dtype for {foreign}") from None


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any] | None:
    name = dtype._numpy_name
    if not name:
        return None
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    scalar_type: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar_type)


def _from_numpy(value: Any, role: Role) -> object:
    if type(value) is np.ndarray:
        if role == Role.OUT:
            raise CallError("the array is byte-swapped, or its strides are not whole elements")
        return value.astype(value.dtype.newbyteorder("="), order="C")
    if hasattr(value, "mask"):
        raise CallError("a masked array would lose its mask; pass its .filled() or .data")
    return np.asarray(value)


# PyTorch


def _from_torch(torch: Any, tensor: Any, role: Role) -> Tensor:
    if tensor.device.type not in ("cpu", "cuda"):
        raise CallError(
            f"the tensor is on the device '{tensor.device}', and nybble runs on the CPU and on CUDA"
        )
    if tensor.requires_grad and torch.is_grad_enabled():
        raise CallError(LOST_GRADIENT)
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise CallError("the tensor has a forward-mode tangent, which a kernel would lose; use .detach()")
    if role == Role.OUT:
        if tensor.is_conj() or tensor.is_neg():
            raise CallError("a conjugated or negated view cannot be written")
        if getattr(tensor, "_refuses_writes", False) and not isinstance(tensor, torch.nn.Parameter):
            raise CallError("a packed layer's `weight` is a decoded copy, so it cannot be written")
        mark_written(tensor)
    resolved = tensor.detach().resolve_conj().resolve_neg()
    if tensor.device.type == "cuda":
        return _from_cuda_torch(torch, resolved)
    plain = _by_protocol(resolved)
    # The integers of 1 to 7 bits are exported as if they had 8.
    dtype = element_dtype(tensor.dtype) if plain.dtype.bits == 8 else None
    return _native.wrap(plain, dtype, Framework.TORCH)


def _from_cuda_torch(torch: Any, tensor: Any) -> Tensor:
    """Only DLPack's C exchange API gives PyTorch's stream and allocator, and it takes only plain tensors."""
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        raise CallError("PyTorch's CUDA tensors need PyTorch 2.10 or later")
    plain = _native.from_plain_torch(tensor.as_subclass(torch.Tensor))
    if plain is None:
        raise CallError(
            f"a CUDA tensor of {tensor.dtype} with this class and layout cannot be exported by DLPack"
        )
    return plain


def mark_written(tensor: object) -> None:
    """Lets autograd notice if a tensor that it saved is overwritten."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


_formats: dict[object, object] = {}


def with_shared_format(parts: tuple[object, ...]) -> tuple[object, ...]:
    """A `Quantized`'s parts with one object for each format, since torch.compile tells dtypes by identity."""
    *arrays, format, layout = parts
    return *arrays, _formats.setdefault(format, format), layout


def torch_holds(dtype: DType) -> bool:
    """Under 8 bits it can import only pairs."""
    return hasattr(sys.modules["torch"], dtype._numpy_name + ("_x2" if dtype.bits < 8 else ""))


def to_torch(capsule: object) -> Any:
    return sys.modules["torch"].from_dlpack(capsule)


# JAX


@functools.cache
def _jax_tracing() -> Any:
    return importlib.import_module("._jax_tracing", __package__)


def call_on_tracers(kernel: object, arguments: tuple[object, ...], keywords: dict[str, object]) -> object:
    """For a call that has failed. NotImplemented unless JAX is tracing it, or has narrowed its integers."""
    if "jax" not in sys.modules:
        return NotImplemented
    result = _jax_tracing().call_widened(kernel, arguments, keywords)
    return _jax_tracing().call(kernel, arguments, keywords) if result is NotImplemented else result


def _from_jax(jax: Any, array: Any, role: Role) -> Tensor:
    _jax_tracing()  # So that a `Quantized` made of this array can be passed to a jitted function.
    if role == Role.OUT:
        raise CallError("a JAX array is read-only")
    if isinstance(array, jax.core.Tracer):
        raise CallError("the array is being traced, as by jax.jit, so it has no data")
    element = element_dtype(array.dtype)
    # JAX does not export its 4-bit integers.
    is_exported = element.bits >= 8 or element.kind == "float"
    return _native.wrap(_by_protocol(array) if is_exported else np.asarray(array), framework=Framework.JAX)


def jax_holds(dtype: DType) -> bool:
    """False also where it would narrow the dtype because x64 is off."""
    native = numpy_dtype(dtype)
    canonical = sys.modules["jax"].dtypes.canonicalize_dtype
    return native is not None and dtype.bits != 6 and bool(canonical(native) == native)


def to_jax(tensor: Tensor) -> Any:
    jax = sys.modules["jax"]
    if tensor.dtype.bits != 4:
        return jax.dlpack.from_dlpack(tensor)
    # It imports none of these by DLPack.
    return jax.device_put(tensor.numpy(), _jax_cpu()) if tensor.device == "cpu" else tensor


def default_jax_cpu() -> Any:
    _jax_tracing()  # As in `_from_jax`, which the extension passes by if this gives a device.
    return _jax_cpu() if sys.modules["jax"].default_backend() == "cpu" else None


@functools.cache
def _jax_cpu() -> Any:
    return sys.modules["jax"].local_devices(backend="cpu")[0]
