"""Casts, elementwise work and reductions."""

from typing import Any

import numpy as np
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn

from bench.workloads.base import LARGE, SMALL, Array, Case, Workload, single

E4M3_MAX = 448.0
LEAST_AMAX = 1e-12
EPSILON = 1e-5
GELU_CUBIC = 0.044715
GELU_SLOPE = 0.7978845608028654  # sqrt(2 / pi)


def goals(large: float, small: float) -> dict[str, tuple[Case, float]]:
    return {"large": (LARGE, large), "small": (SMALL, small), "transposed": (Case(LARGE.shape, True), 1.0)}


def packed_e2m1(x: Array) -> Array:
    codes = x.astype(float4_e2m1fn).view(np.uint8)
    packed = codes[:, 0::2].copy()
    packed[:, : x.shape[1] // 2] |= codes[:, 1::2] << 4
    return packed


def swiglu_to_e4m3(gate: Array, up: Array) -> tuple[Array, Array]:
    g = gate.astype(np.float32)
    h = g / (1 + np.exp(-g)) * up.astype(np.float32)
    scale = np.maximum(np.abs(h).max(-1, keepdims=True), LEAST_AMAX) / E4M3_MAX
    return (h * (1 / scale)).astype(float8_e4m3fn), scale


def softmax(x: Array) -> Any:
    terms = x - x.max(-1, keepdims=True)
    np.exp(terms, out=terms)
    terms *= 1 / terms.sum(-1, keepdims=True)
    return terms


def layer_norm(x: Array, weight: Array, bias: Array) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + EPSILON) * weight + bias


def tanh_gelu(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(GELU_SLOPE * (x + GELU_CUBIC * x * x * x)))


ROWS = [
    Workload("f32_to_e4m3", single(np.float32), lambda x: x.astype(float8_e4m3fn), 0, goals(1.5, 2.5)),
    Workload("bf16_to_e4m3", single(bfloat16), lambda x: x.astype(float8_e4m3fn), 0, goals(1.5, 2.5)),
    Workload("f32_to_e2m1", single(np.float32), packed_e2m1, 0, goals(1.5, 2.5)),
    Workload("e4m3_to_f32", single(float8_e4m3fn), lambda x: x.astype(np.float32), 0, goals(2.2, 3.5)),
    Workload(
        "swiglu_to_e4m3",
        lambda case: (case.gaussian(bfloat16), case.gaussian(bfloat16, seed=1)),
        swiglu_to_e4m3,
        2e-3,  # A last-place difference in f32 moves a few elements to the next FP8 value.
        goals(2.5, 2.2),
    ),
    Workload("softmax", single(np.float32), softmax, 1e-5, goals(1.7, 1.5)),
    Workload(
        "layer_norm",
        lambda case: (case.gaussian(), case.vector(seed=1), case.vector(seed=2)),
        layer_norm,
        1e-5,
        goals(1.6, 1.1),
    ),
    Workload("tanh_gelu", single(np.float32), tanh_gelu, 1e-5, goals(2.3, 2.0)),
    Workload(
        "axpy",
        lambda case: (2.5, case.gaussian(), case.gaussian(seed=1)),
        lambda a, x, y: a * x + y,
        1e-6,
        goals(0.95, 1.0),
    ),
    Workload("sum_axis_0", single(np.float32), lambda x: x.sum(0), 1e-5, goals(0.95, 1.0)),
    Workload("sum_axis_1", single(np.float32), lambda x: x.sum(1), 1e-5, goals(0.95, 1.0)),
    Workload("f32_to_bf16", single(np.float32), lambda x: x.astype(bfloat16), 0, goals(0.95, 1.0)),
    # Only the overhead of a call is timed on this one.
    Workload("add", lambda case: (case.gaussian(), case.gaussian(seed=1)), np.add, 0, {}),
]
