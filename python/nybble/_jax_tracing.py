"""Kernels inside jax.jit, as pure callbacks. Importing this also makes `Quantized` a pytree."""

from typing import Any

import jax
import numpy as np

from . import _hooks
from ._native import CallError, DType, Quantized, Tensor
from ._tracing import Abstract, Call, TracedQuantized, TracedTensor, codes_dtype, flatten, unflatten

_ARRAYS_OF_QUANTIZED = 4
_array_type: Any = jax.ShapeDtypeStruct


def _is_tracer(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def _is_number(tracer: Any) -> bool:
    """A Python number that was an argument of the jitted function. It still adapts to the other operand."""
    return bool(tracer.ndim == 0 and jax.typeof(tracer).weak_type)


class _AnyInteger(int):
    """An example, which unlike a plain int is never taken as the value."""


def _example(number: Any) -> object:
    one = np.ones((), number.dtype).item()
    return _AnyInteger(one) if type(one) is int else one


def _carrier(dtype: DType) -> tuple[np.dtype[Any], bool]:
    """The dtype that a result travels in, and whether that holds only its codes."""
    native = _hooks.numpy_dtype(dtype)
    if native is None or dtype.bits == 6:
        return codes_dtype(dtype).dtype, True
    carrier = np.dtype(jax.dtypes.canonicalize_dtype(native))
    if carrier != native and dtype.kind in ("float", "complex"):
        raise CallError(f"a result is {dtype}, which JAX would round; cast it, or turn on jax_enable_x64")
    return carrier, False


def _carried(result: object, carrier: np.dtype[Any], as_codes: bool) -> np.ndarray[Any, Any]:
    tensor = Tensor(result)
    array = (Tensor(tensor.copy(), codes_dtype(tensor.dtype)) if as_codes else tensor).numpy()
    if array.dtype != carrier and not np.array_equal(array.astype(carrier), array):
        raise CallError(f"a result does not fit in {carrier}; turn on jax_enable_x64")
    return array.astype(carrier, copy=False)


def call(kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """NotImplemented if no argument is traced."""
    tracers: list[Any] = []
    constants: list[Any] = []
    try:
        tree = flatten((arguments, tuple(keywords.values())), _is_tracer, tracers, constants)
    except RecursionError:  # A list that holds itself, which the call has refused already.
        return NotImplemented
    if not tracers or ("out" in keywords and "out" not in kernel.parameters):
        return NotImplemented
    traced = Call(kernel, tuple(keywords), tree, constants)
    numbers = [_is_number(each) for each in tracers]
    results = traced.results(
        [
            _example(each) if is_number else Abstract(_hooks.element_dtype(each.dtype), each.shape)
            for each, is_number in zip(tracers, numbers, strict=True)
        ]
    )
    carriers = [_carrier(result.dtype) for result in results]

    def run(*arrays: Any) -> list[Any]:
        # NumPy's arrays, since calling back into JAX from here can deadlock.
        views = [np.asarray(array) for array in arrays]
        found = traced.run(
            [view.item() if number else view for view, number in zip(views, numbers, strict=True)]
        )
        return [_carried(each, *carrier) for each, carrier in zip(found, carriers, strict=True)]

    types = [_array_type(each.shape, dtype) for each, (dtype, _) in zip(results, carriers, strict=True)]
    arrays = jax.pure_callback(run, types, *tracers, vmap_method="sequential")
    held = [
        TracedTensor(array, result.dtype) if as_codes else array
        for array, result, (_, as_codes) in zip(arrays, results, carriers, strict=True)
    ]
    return unflatten(traced.result_tree, iter(held), traced.result_constants)


def _is_concrete(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray | np.generic | Tensor) and not _is_tracer(value)


def _quantized_parts(q: Any) -> tuple[Any, Any]:
    parts = q._parts
    return parts[:_ARRAYS_OF_QUANTIZED], parts[_ARRAYS_OF_QUANTIZED:]


def _quantized_of(constants: Any, arrays: Any) -> Any:
    q = TracedQuantized(*arrays, *constants)
    return q.concrete() if all(_is_concrete(each) for each in arrays if each is not None) else q


def _tensor_of(dtype: DType, arrays: Any) -> Any:
    tensor = TracedTensor(arrays[0], dtype)
    return tensor.concrete() if _is_concrete(tensor.codes) else tensor


jax.tree_util.register_pytree_node(Quantized, _quantized_parts, _quantized_of)
jax.tree_util.register_pytree_node(TracedQuantized, _quantized_parts, _quantized_of)
jax.tree_util.register_pytree_node(TracedTensor, lambda tensor: ((tensor.codes,), tensor.dtype), _tensor_of)
