"""Parallel loops in Numba, written by hand. It has no narrow floats, so those travel as their codes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from ml_dtypes import float8_e4m3fn
from numba import prange

from bench.libraries import Function, Library, by_workload, numba_blocks
from bench.libraries.numba_scalars import (
    encode_e2m1,
    encode_e4m3,
    exact,
    f32,
    fast,
    from_bf16,
    from_bits,
    i32,
    threaded,
    to_bits,
)
from bench.workloads import Array
from bench.workloads.blocks import flatten
from bench.workloads.dense import E4M3_MAX, EPSILON, GELU_CUBIC, GELU_SLOPE, LEAST_AMAX

E4M3_VALUES = np.arange(256, dtype=np.uint8).view(float8_e4m3fn).astype(f32)
COLUMN_BANDS = numba.get_num_threads()


@exact
def to_bf16(x: float) -> Any:
    bits = to_bits(x)
    return 0x7FC0 if np.isnan(x) else (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16


@numba.njit(fastmath={"contract"})
def exp(x: float) -> Any:
    """NumPy's would be a scalar call, which stops the loop around it from being vectorised."""
    v = min(max(f32(x), f32(-87)), f32(88))
    n = np.rint(v * f32(1.442695))
    r = v - n * f32(0.6931472)
    tail = ((f32(0.008290281) * r + f32(0.04189811)) * r + f32(0.16667637)) * r + f32(0.49999148)
    return ((tail * r + f32(0.9999997)) * r + f32(1)) * from_bits(to_bits(n + f32(12583039)) << 23)


@fast
def gelu(x: Any) -> Any:
    return x / (f32(1) + exp(x * (f32(-2 * GELU_SLOPE * GELU_CUBIC) * x * x - f32(2 * GELU_SLOPE))))


@fast
def row_sum(row: Array) -> Any:
    total = f32(0)
    for j in range(row.size):
        total += row[j]
    return total


@fast
def row_variance(row: Array, mean: Any) -> Any:
    total = f32(0)
    for j in range(row.size):
        total += (row[j] - mean) * (row[j] - mean)
    return total / f32(row.size)


@exact
def row_max(row: Array) -> Any:
    """As integers that sort like the floats, since only a maximum of integers is vectorised."""
    best = i32(-(2**31))
    for j in range(row.size):
        bits = to_bits(row[j])
        best = max(best, i32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return from_bits(best ^ ((best >> 31) & 0x7FFFFFFF))


def elementwise(function: Function, dtype: type[np.generic]) -> Function:
    @threaded
    def loop(x: Array) -> Array:
        out = np.empty(x.shape, dtype)
        for i in prange(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = function(x[i, j])
        return out

    return lambda x: loop(x) if x.flags.c_contiguous else loop(x.T).T


@threaded
def f32_to_e2m1(x: Array) -> Array:
    out = np.empty((x.shape[0], x.shape[1] // 2), np.uint8)
    for i in prange(x.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = encode_e2m1(x[i, 2 * j]) | (encode_e2m1(x[i, 2 * j + 1]) << 4)
    return out


@exact
def swiglu_row(gate: Array, up: Array, out: Array) -> Any:
    h = np.empty(gate.size, f32)
    amax = to_bits(LEAST_AMAX)
    for j in range(h.size):
        g = from_bf16(gate[j])
        value = g / (f32(1) + exp(-g)) * from_bf16(up[j])
        h[j] = value
        amax = max(amax, i32(to_bits(value) & 0x7FFFFFFF))
    scale = from_bits(amax) / f32(E4M3_MAX)
    inverse = f32(1) / scale
    for j in range(h.size):
        out[j] = encode_e4m3(h[j] * inverse)
    return scale


@threaded
def swiglu_to_e4m3(gate: Array, up: Array) -> tuple[Array, Array]:
    out, scale = np.empty(gate.shape, np.uint8), np.empty((len(gate), 1), f32)
    for i in prange(len(gate)):
        scale[i, 0] = swiglu_row(gate[i], up[i], out[i])
    return out, scale


@threaded
def softmax(x: Array) -> Array:
    out = np.empty(x.shape, f32)
    for i in prange(x.shape[0]):
        top = row_max(x[i])
        for j in range(x.shape[1]):
            out[i, j] = exp(x[i, j] - top)
        inverse = f32(1) / row_sum(out[i])
        for j in range(x.shape[1]):
            out[i, j] *= inverse
    return out


@threaded
def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    out = np.empty(x.shape, f32)
    for i in prange(x.shape[0]):
        mean = row_sum(x[i]) / f32(x.shape[1])
        inverse = f32(1) / np.sqrt(row_variance(x[i], mean) + f32(EPSILON))
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] - mean) * inverse * weight[j] + bias[j]
    return out


@threaded
def axpy(a: float, x: Array, y: Array) -> Array:
    out = np.empty(x.shape, f32)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = f32(a) * x[i, j] + y[i, j]
    return out


@threaded
def sum_rows(x: Array) -> Array:
    out = np.empty(len(x), f32)
    for i in prange(len(x)):
        out[i] = row_sum(x[i])
    return out


@exact
def sum_band(x: Array, total: Array) -> None:
    """Four rows at a time, which spares most loads and stores of the total."""
    total.fill(0)
    for i in range(len(x) // 4):
        a, b, c, d = x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]
        for j in range(total.size):
            total[j] += (a[j] + b[j]) + (c[j] + d[j])
    for i in range(len(x) // 4 * 4, len(x)):
        total += x[i]


@threaded
def sum_columns_by_band(x: Array) -> Array:
    sums = np.empty((COLUMN_BANDS, x.shape[1]), f32)
    for band in prange(COLUMN_BANDS):
        sum_band(x[len(x) * band // COLUMN_BANDS : len(x) * (band + 1) // COLUMN_BANDS], sums[band])
    return sums


@exact
def sum_columns(x: Array) -> Any:
    sums = sum_columns_by_band(x)
    for band in range(1, COLUMN_BANDS):
        sums[0] += sums[band]
    return sums[0]


BY_HAND: dict[str, Function] = {
    "f32_to_e4m3": elementwise(encode_e4m3, np.uint8),
    "bf16_to_e4m3": elementwise(exact(lambda code: encode_e4m3(from_bf16(code))), np.uint8),
    "f32_to_e2m1": f32_to_e2m1,
    "e4m3_to_f32": elementwise(exact(lambda code: E4M3_VALUES[code]), f32),
    "swiglu_to_e4m3": swiglu_to_e4m3,
    "softmax": softmax,
    "layer_norm": layer_norm,
    "tanh_gelu": elementwise(gelu, f32),
    "axpy": lambda a, x, y: axpy(a, x, y) if x.flags.c_contiguous else axpy(a, x.T, y.T).T,
    "sum_axis_0": lambda x: sum_columns(x) if x.flags.c_contiguous else sum_rows(x.T),
    "sum_axis_1": lambda x: sum_rows(x) if x.flags.c_contiguous else sum_columns(x.T),
    "f32_to_bf16": elementwise(to_bf16, np.uint16),
    "add": exact(lambda x, y: x + y),
}


def as_codes(value: Any) -> Any:
    is_narrow = isinstance(value, np.ndarray) and value.itemsize < 4
    return value.view(f"u{value.itemsize}") if is_narrow else value


def bind(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    return functools.partial(function, *map(as_codes, flatten(inputs)))


LIBRARY = Library(numba.__version__, by_workload({"numba": BY_HAND | numba_blocks.workloads()}), bind)
