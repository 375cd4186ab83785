"""Normalises rows and quantises them to FP8 in one fused kernel, and times it beside NumPy."""

import time

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import nybble as ny
from nybble import bf16, f32
from timing import best_time


@ny.kernel
def norm_to_fp8(x: bf16["m", "n"], weight: bf16["n"]):
    y = ny.rms_norm(f32(x), weight, eps=1e-6)
    scale = ny.max(ny.abs(y), axis=-1, keepdims=True) / 448
    return ny.float8_e4m3fn(y / scale), scale


def norm_to_fp8_in_numpy(x: NDArray, weight: NDArray) -> tuple[NDArray, NDArray]:
    v = x.astype(np.float32)
    y = v * (1 / np.sqrt(np.mean(v * v, axis=-1, keepdims=True) + 1e-6)) * weight.astype(np.float32)
    scale = np.max(np.abs(y), axis=-1, keepdims=True) / 448
    return (y / scale).astype(ml_dtypes.float8_e4m3fn), scale


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2048, 4096), np.float32).astype(ml_dtypes.bfloat16)
    weight = rng.uniform(0.5, 1.5, 4096).astype(ml_dtypes.bfloat16)

    start = time.perf_counter()
    codes, scale = norm_to_fp8(x, weight)
    first_call = time.perf_counter() - start
    expected, _ = norm_to_fp8_in_numpy(x, weight)

    print(f"norm_to_fp8{norm_to_fp8.type}")
    print(f"on {x.shape[0]} x {x.shape[1]} values, with {ny.thread_count()} threads\n")
    print(f"first row   {codes[0, :8].astype(np.float32)} ... times {scale[0, 0]:.6f}")
    print(f"NumPy's     {expected[0, :8].astype(np.float32)}")
    # The two add a row's squares in different orders, which can move a value across a rounding boundary.
    print(f"same bytes  {np.count_nonzero(codes == expected):,} of {codes.size:,}\n")

    ours = best_time(lambda: norm_to_fp8(x, weight))
    theirs = best_time(lambda: norm_to_fp8_in_numpy(x, weight))
    print(f"nybble  {ours * 1e3:8.2f} ms   (the first call, which compiles, took {first_call * 1e3:.0f} ms)")
    print(f"NumPy   {theirs * 1e3:8.2f} ms   {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
