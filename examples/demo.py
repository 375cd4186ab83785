"""Normalises activations into MXFP8, multiplies them by MXFP4 weights, and times each step beside NumPy."""

import time

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import nybble as ny
from nybble import bf16, f32
from timing import best_time

E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn


@ny.kernel
def norm_to_mxfp8(x: bf16["m", "n"], w: bf16["n"], eps: f32 = 1e-6):
    v = f32(x)
    y = v * ny.rsqrt(ny.mean(v * v, axis=-1, keepdims=True) + eps) * w
    return ny.quantize(y, "mxfp8")


def mx_in_numpy(x: NDArray, element: type) -> tuple[NDArray, NDArray]:
    """Blocks of elements and their scales, by nybble's default rule: the least scale that does not clip."""
    info = ml_dtypes.finfo(element)
    largest, top = float(info.max), int(info.maxexp) - 1
    blocks = x.reshape(len(x), -1, 32)
    fraction, exponent = np.frexp(np.max(np.abs(blocks), axis=-1, keepdims=True))
    steps = np.rint(np.ldexp(fraction, info.nmant + 1))  # The block's maximum, at the element's precision.
    scale = np.ldexp(np.float32(1), exponent - 1 - top + (np.ldexp(steps, top - info.nmant) > largest))
    return (blocks / scale).astype(element), scale


def norm_to_mxfp8_in_numpy(x: NDArray, w: NDArray) -> tuple[NDArray, NDArray]:
    v = x.astype(np.float32)
    y = v * (1 / np.sqrt(np.mean(v * v, axis=-1, keepdims=True) + 1e-6)) * w.astype(np.float32)
    return mx_in_numpy(y, E4M3)


def values_in_numpy(elements: NDArray, scale: NDArray) -> NDArray:
    return (elements.astype(np.float32) * scale).reshape(len(elements), -1)


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1024, 4096), np.float32).astype(ml_dtypes.bfloat16)
    gain = rng.uniform(0.5, 1.5, 4096).astype(ml_dtypes.bfloat16)
    weights = rng.standard_normal((2048, 4096), np.float32) / 64

    start = time.perf_counter()
    activations = norm_to_mxfp8(x, gain)
    first_call = time.perf_counter() - start
    packed = ny.quantize(weights, "mxfp4")
    token = activations[0]
    print(f"norm_to_mxfp8{norm_to_mxfp8.type}")
    print(f"compiled and ran in {first_call * 1e3:.0f} ms, with {ny.thread_count()} threads\n")

    their_activations, their_weights = norm_to_mxfp8_in_numpy(x, gain), mx_in_numpy(weights, E2M1)
    their_token = values_in_numpy(*their_activations)[0]
    # The two add a row's squares in different orders, which can move a value across a rounding boundary.
    for name, q, theirs in (("MXFP8", activations, their_activations), ("MXFP4", packed, their_weights)):
        same = ny.dequantize(q) == values_in_numpy(*theirs)
        print(f"{name}: the same value as NumPy's in {np.count_nonzero(same):,} of {same.size:,} places")
    error = np.abs(ny.linear(token, packed) - ny.linear(token, packed, accumulate=ny.f64)).max()
    print(f"their product is within {error:.1e} of the same product in f64\n")

    steps = {
        "normalise 1024 x 4096 into MXFP8": (
            lambda: norm_to_mxfp8(x, gain),
            lambda: norm_to_mxfp8_in_numpy(x, gain),
        ),
        "quantise 2048 x 4096 to MXFP4": (
            lambda: ny.quantize(weights, "mxfp4"),
            lambda: mx_in_numpy(weights, E2M1),
        ),
        "multiply one row by those weights": (
            lambda: ny.linear(token, packed),
            lambda: values_in_numpy(*their_weights) @ their_token,
        ),
    }
    print(f"{'':34} {'nybble':>11} {'NumPy':>11}")
    for name, calls in steps.items():
        ours, theirs = map(best_time, calls)
        print(f"{name:34} {ours * 1e3:8.2f} ms {theirs * 1e3:8.2f} ms {theirs / ours:6.0f}x")


if __name__ == "__main__":
    main()
