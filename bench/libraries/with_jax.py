"""JAX under jit, in its natural spelling and with bit tricks."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bench.libraries import Function, Library, by_workload
from bench.libraries.bit_tricks import Operations
from bench.workloads import E4M3_MAX, EPSILON, LEAST_AMAX

OPERATIONS = Operations(lambda x: x.view(jnp.int32), lambda x: x.view(jnp.float32), jnp.maximum, jnp.minimum)
encode_e4m3, encode_e2m1 = OPERATIONS.encoder(4, 3), OPERATIONS.encoder(2, 1)


def cast_to_e4m3(x: Array) -> Array:
    return x.astype(jnp.float8_e4m3fn)


def e4m3_by_bits(x: Array) -> Any:
    return encode_e4m3(x.astype(jnp.float32)).astype(jnp.uint8)


def cast_to_e2m1(x: Array) -> Array:
    return lax.bitcast_convert_type(x.astype(jnp.float4_e2m1fn).reshape(len(x), -1, 2), jnp.uint8)


def e2m1_by_bits(x: Array) -> Any:
    return (encode_e2m1(x[:, 0::2]) | (encode_e2m1(x[:, 1::2]) << 4)).astype(jnp.uint8)


def swiglu(encode: Function) -> Function:
    def swiglu_to_e4m3(gate: Array, up: Array) -> tuple[Array, Array]:
        h = jax.nn.silu(gate.astype(jnp.float32)) * up.astype(jnp.float32)
        scale = jnp.maximum(jnp.abs(h).max(-1, keepdims=True), LEAST_AMAX) / E4M3_MAX
        return encode(h * (1 / scale)), scale

    return swiglu_to_e4m3


NATURAL: dict[str, Function] = {
    "f32_to_e4m3": cast_to_e4m3,
    "bf16_to_e4m3": cast_to_e4m3,
    "f32_to_e2m1": cast_to_e2m1,
    "e4m3_to_f32": lambda x: x.astype(jnp.float32),
    "swiglu_to_e4m3": swiglu(cast_to_e4m3),
    "softmax": jax.nn.softmax,
    "layer_norm": lambda x, weight, bias: jax.nn.standardize(x, epsilon=EPSILON) * weight + bias,
    "tanh_gelu": jax.nn.gelu,
    "axpy": lambda a, x, y: a * x + y,
    "sum_axis_0": lambda x: x.sum(0),
    "sum_axis_1": lambda x: x.sum(1),
    "f32_to_bf16": lambda x: x.astype(jnp.bfloat16),
    "add": jnp.add,
}
BY_BITS: dict[str, Function] = {
    "f32_to_e4m3": e4m3_by_bits,
    "bf16_to_e4m3": e4m3_by_bits,
    "f32_to_e2m1": e2m1_by_bits,
    "swiglu_to_e4m3": swiglu(e4m3_by_bits),
}


def bind(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    # JAX has no strides, so a transposed input is transposed inside the function, where XLA can fuse that.
    transposed = [np.isfortran(np.asarray(value)) for value in inputs]
    arrays = [jax.device_put(v.T if flip else v) for v, flip in zip(inputs, transposed, strict=True)]
    jax.block_until_ready(arrays)  # type: ignore[no-untyped-call]

    @jax.jit
    def compiled(*stored: Array) -> Any:
        return function(*(v.T if flip else v for v, flip in zip(stored, transposed, strict=True)))

    def call() -> Any:
        result = compiled(*arrays)
        (result[0] if isinstance(result, tuple) else result).block_until_ready()
        return result

    return call


LIBRARY = Library(jax.__version__, by_workload({"jax": NATURAL, "jax by hand": BY_BITS}), bind)
