"""Kernels inside jax.jit, as pure callbacks. Importing this also makes `Quantized` a pytree."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from . import _hooks
from ._native import CallError, CompileError, DType, Quantized, Tensor, parse_dtype
from ._tracing import Abstract, Call, TracedQuantized, TracedTensor, caller, codes_dtype, flatten, unflatten

_ARRAYS_OF_QUANTIZED = 4
_array_type: Any = jax.ShapeDtypeStruct
_WIDER = {"int32": parse_dtype("i64"), "uint32": parse_dtype("u64")}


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


def _without_gradient(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """It raises only if a gradient reaches its results, so `jax.lax.stop_gradient` may come after it."""

    def forward(*arguments: Any) -> tuple[Any, list[None]]:
        values = [jax.lax.stop_gradient(each.value) for each in arguments]
        return function(*values), [None] * len(arguments)

    def backward(nothing: list[None], gradients: list[Any]) -> tuple[None, ...]:
        if all(isinstance(each, jax.custom_derivatives.SymbolicZero) for each in gradients):
            return tuple(nothing)
        raise CallError(f"{name}(): a kernel has no gradient; use jax.lax.stop_gradient or jax.custom_vjp")

    guarded = jax.custom_vjp(lambda *arguments: function(*arguments))
    guarded.defvjp(forward, backward, symbolic_zeros=True)
    return guarded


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
    callback = functools.partial(jax.pure_callback, run, types, vmap_method="sequential")
    # An integer may be a float's code, yet JAX takes its gradient for zero. A bare callback always raises.
    has_floats = any(each.dtype.kind in ("float", "complex") for each in results)
    can_carry_refusal = has_floats and not any(as_codes for _, as_codes in carriers)
    arrays = (_without_gradient(callback, kernel.__name__) if can_carry_refusal else callback)(*tracers)
    held = [
        TracedTensor(array, result.dtype) if as_codes else array
        for array, result, (_, as_codes) in zip(arrays, results, carriers, strict=True)
    ]
    return unflatten(traced.result_tree, iter(held), traced.result_constants)


def call_widened(kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Without x64 JAX has no 64-bit integers, so its 32-bit ones serve where those are declared.

    NotImplemented if no argument is such.
    """
    names, values = [*kernel.parameters[: len(arguments)], *keywords], (*arguments, *keywords.values())
    narrow = {
        name: _WIDER[value.dtype.name]
        for name, value in zip(names, values, strict=False)
        if isinstance(value, jax.Array) and value.dtype.name in _WIDER
    }
    if not narrow or len(names) != len(values) or _hooks.jax_holds(_WIDER["int32"]):
        return NotImplemented
    declared = dict(zip(kernel.parameters, map(_dtype_of, kernel.signature.parameters), strict=False))
    casts = {name: dtype for name, dtype in narrow.items() if declared.get(name) == dtype}
    if not casts or not declared.keys() >= keywords.keys():
        return NotImplemented
    passed = [
        f"{name}=" * (i >= len(arguments))
        + (f"ny.{casts[name]}(arguments[{i}])" if name in casts else f"arguments[{i}]")
        for i, name in enumerate(names)
    ]
    try:
        return caller(", ".join(passed))(kernel, values, ())
    except CompileError as error:  # The kernel itself has been checked, so the fault is in the arguments.
        raise CallError(f"{kernel.__name__}(): {error}") from None


def _dtype_of(declared: Any) -> DType | None:
    return getattr(getattr(declared, "element", declared), "dtype", None)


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
