"""JAX under jit, in its natural spelling and with bit tricks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bench.libraries import Function, Library, by_workload
from bench.libraries.bit_tricks import Operations
from bench.libraries.block_tricks import Arrays, Codec, fused_linear
from bench.workloads import wide
from bench.workloads.blocks import NVFP4, Format, flatten
from bench.workloads.dense import E4M3_MAX, EPSILON, LEAST_AMAX

OPERATIONS = Operations(
    lambda x: x.view(jnp.int32), lambda x: x.view(jnp.float32), jnp.maximum, jnp.minimum, jnp.minimum
)
encode_e4m3, encode_e2m1 = OPERATIONS.encoder(4, 3), OPERATIONS.encoder(2, 1)


def cast_to_e4m3(x: Array) -> Array:
    return x.astype(jnp.float8_e4m3fn)


def e4m3_by_bits(x: Array) -> Any:
    return encode_e4m3(x.astype(jnp.float32)).astype(jnp.uint8)


def as_pairs(x: Array) -> Array:
    return lax.bitcast_convert_type(x.reshape(len(x), -1, 2), jnp.uint8)


def cast_to_e2m1(x: Array) -> Array:
    return as_pairs(x.astype(jnp.float4_e2m1fn))


def e2m1_by_bits(x: Array) -> Any:
    return (encode_e2m1(x[:, 0::2]) | (encode_e2m1(x[:, 1::2]) << 4)).astype(jnp.uint8)


def swiglu(encode: Function) -> Function:
    def swiglu_to_e4m3(gate: Array, up: Array) -> tuple[Array, Array]:
        h = jax.nn.silu(gate.astype(jnp.float32)) * up.astype(jnp.float32)
        scale = jnp.maximum(jnp.abs(h).max(-1, keepdims=True), LEAST_AMAX) / E4M3_MAX
        return encode(h * (1 / scale)), scale

    return swiglu_to_e4m3


ARRAYS = Arrays(
    OPERATIONS,
    f32=lambda x: x.astype(jnp.float32),
    i32=lambda x: x.astype(jnp.int32),
    u8=lambda x: x.astype(jnp.uint8),
    block_max=lambda x: x.max(-1, keepdims=True),
    rsqrt=lax.rsqrt,
    pack=lambda x: as_pairs(encode_e2m1(x).astype(jnp.uint4)),
    unpack=lambda x: x.view(jnp.int32)[..., None] >> jnp.arange(0, 32, 4),
)


def natural_codec(format: Format) -> Codec:
    def narrowed(x: Array) -> tuple[Array, Array]:
        blocks = x.astype(jnp.float32).reshape(len(x), -1, format.block)
        amax = jnp.abs(blocks).max(-1, keepdims=True)
        if format is NVFP4:
            scale = (amax / format.largest).astype(format.scale)
        else:
            scale = (
                ((amax.view(jnp.int32) >> 23) - int(np.log2(format.largest)))
                .astype(jnp.uint8)
                .view(format.scale)
            )
        return (blocks / scale.astype(jnp.float32)).clip(-format.largest, format.largest).astype(
            format.element
        ), scale

    def widened(elements: Array, scale: Array) -> Array:
        return (elements.astype(jnp.float32) * scale.astype(jnp.float32)).reshape(len(scale), -1)

    def quantize(x: Array) -> tuple[Array, Array]:
        elements, scale = narrowed(x)
        return as_pairs(elements) if format.packed else elements.reshape(x.shape).view(jnp.uint8), scale[
            ..., 0
        ]

    def dequantize(codes: Array, scale: Array) -> Array:
        elements = lax.bitcast_convert_type(codes, format.element).reshape(*scale.shape, -1)
        return widened(elements, scale.view(format.scale)[..., None])

    return Codec(quantize, dequantize, lambda x: widened(*narrowed(x)))


def linear(x: Array, weights: Array) -> Array:
    return x @ weights.T


def bf16_linear(x: Array, weights: Array) -> Array:
    """Exact for MX operands, and faster on a CPU that multiplies bf16."""
    return jnp.matmul(
        x.astype(jnp.bfloat16), weights.astype(jnp.bfloat16).T, preferred_element_type=jnp.float32
    )


def from_e4m3_by_bits(x: Array) -> Any:
    return OPERATIONS.decoder(4, 3)(x.view(jnp.uint8).astype(jnp.int32))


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
    "f32_matmul": linear,
    **ARRAYS.workloads(natural_codec, ARRAYS.f32, linear),
    **wide.kernels(
        jnp,
        lambda x, name: x.astype(name),
        softmax=jax.nn.softmax,
        sigmoid=jax.nn.sigmoid,
        take=lambda x, indices, axis: x.at[indices].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        ),
    ),
}
BY_BITS: dict[str, Function] = {
    "f32_to_e4m3": e4m3_by_bits,
    "bf16_to_e4m3": e4m3_by_bits,
    "f32_to_e2m1": e2m1_by_bits,
    "swiglu_to_e4m3": swiglu(e4m3_by_bits),
    **ARRAYS.workloads(ARRAYS.codec, from_e4m3_by_bits, fused_linear),
}
IN_BF16 = {k: v for k, v in ARRAYS.workloads(ARRAYS.codec, ARRAYS.f32, bf16_linear).items() if "matmul" in k}


@functools.cache
def jitted(function: Function, transposed: tuple[bool, ...]) -> Function:
    """JAX has no strides, so inputs are transposed inside the function, where XLA can fuse that."""
    return jax.jit(
        lambda *stored: function(*(v.T if flip else v for v, flip in zip(stored, transposed, strict=True)))
    )


def bind(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    inputs = flatten(inputs)
    transposed = tuple(np.isfortran(np.asarray(value)) for value in inputs)
    arrays = [jax.device_put(v.T if flip else v) for v, flip in zip(inputs, transposed, strict=True)]
    jax.block_until_ready(arrays)  # type: ignore[no-untyped-call]
    compiled = jitted(function, transposed) if any(transposed) else wide.each_step(function, jax.jit)

    def call() -> Any:
        result = compiled(*arrays)
        (result[0] if isinstance(result, tuple) else result).block_until_ready()
        return result

    return call


LIBRARY = Library(
    jax.__version__,
    by_workload({"jax": NATURAL, "jax by hand": BY_BITS, "jax by hand (bf16)": IN_BF16}),
    bind,
)
