"""Casts each matrix of a real model to FP8 with a scale per row, and checks every byte against ml_dtypes."""

import argparse

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

import nybble as ny
from nybble import f32
from timing import best_time

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FP8_MAX = 448.0
LEAST_AMAX = 1e-12  # Keeps a row of zeros from dividing 0 by 0.


@ny.kernel
def to_fp8(weights):
    w = f32(weights)
    scale = ny.maximum(ny.max(ny.abs(w), axis=-1, keepdims=True), LEAST_AMAX) / FP8_MAX
    return ny.float8_e4m3fn(w / scale), scale


def to_fp8_in_numpy(weights: NDArray) -> tuple[NDArray, NDArray]:
    w = weights.astype(np.float32, copy=False)
    scale = np.maximum(np.max(np.abs(w), axis=-1, keepdims=True), LEAST_AMAX) / FP8_MAX
    return (w / scale).astype(ml_dtypes.float8_e4m3fn), scale


def relative_error(weights: NDArray, codes: NDArray, scale: NDArray) -> float:
    exact = weights.astype(np.float64)
    return float(np.linalg.norm(codes.astype(np.float64) * scale - exact) / (np.linalg.norm(exact) or 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL, help="a .safetensors file or a Hugging Face model")
    model = parser.parse_args().model
    path = model if model.endswith(".safetensors") else hf_hub_download(model, "model.safetensors")
    matrices = {name: w for name, w in load_file(path).items() if w.ndim == 2 and w.dtype.kind not in "biu"}
    if not matrices:
        parser.error(f"{path} holds no matrix of floats")

    width = max(map(len, matrices))
    print(f"{'matrix':<{width}} {'shape':>12} {'error':>7}  bytes")
    matching = 0
    for name, weights in sorted(matrices.items()):
        found, expected = to_fp8(weights), to_fp8_in_numpy(weights)
        same = all(a.tobytes() == b.tobytes() for a, b in zip(found, expected, strict=True))
        matching += same
        shape, error = "x".join(map(str, weights.shape)), relative_error(weights, *found)
        print(f"{name:<{width}} {shape:>12} {error:7.2%}  {'same' if same else 'DIFFERENT'}")
    print(f"\n{matching} of {len(matrices)} matrices match ml_dtypes byte for byte")

    ours = best_time(lambda: [to_fp8(w) for w in matrices.values()])
    theirs = best_time(lambda: [to_fp8_in_numpy(w) for w in matrices.values()])
    print(f"nybble {ours * 1e3:.2f} ms, NumPy with ml_dtypes {theirs * 1e3:.2f} ms: {theirs / ours:.1f}x")
    return int(matching < len(matrices))


if __name__ == "__main__":
    raise SystemExit(main())
