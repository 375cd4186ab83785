"""Kernels that capture one of everything. tests/saved/kernel-v1.yaml holds `recipe` as it was first saved."""

import math
import types
from typing import NamedTuple

import ml_dtypes
import numpy as np

import nybble as ny
from nybble import f32

E3M3 = ny.float_format(3, 3, specials="fn")
MINE = ny.block_format(E3M3, ny.float8_e8m0fnu, 16)
T = ny.TypeVar("T")
CONFIG = types.SimpleNamespace(eps=1e-6, mode="nearest_away", shifts=(1, -2, 2**64 - 1), axis=None)
TABLE = np.array([[0.1, -0.0, 3], [np.inf, 1e-40, 7]], np.float32)
BIG = (np.arange(1030) % 251).astype(np.uint8)
HALF = ml_dtypes.bfloat16(0.3)
WEIGHTS = ny.quantize(np.linspace(-3, 3, 64, dtype=np.float32).reshape(2, 32), "nvfp4")
TEXT = ny.compile("import nybble as ny\nK = 3\n\ndef thrice(x):\n    return x * K\n", "text.py")
rsqrt, TURN, FLOOR = ny.rsqrt, 1j, -math.inf


class Stats(NamedTuple):
    peak: f32["m"]
    gain: float = 2.0


DEFAULT = Stats(np.zeros(2, np.float32), 0.5)


@ny.kernel
def peak(x: T[..., "n"]):
    return ny.maximum(ny.abs(x).max(axis=-1), FLOOR) * TABLE[0, 0]


@ny.kernel
def product(x, w: ny.Quantized["nvfp4", "n", "k"] = WEIGHTS):
    return ny.linear(x, w, dtype=ny.f32)


@ny.kernel
def recipe(x: f32["m", 32], steps: int = 2, pair: tuple[f32, bool] = (1.5, True)):
    """Does a little of everything."""
    y = x * rsqrt((x * x).mean(axis=-1, keepdims=True) + CONFIG.eps) * math.pi
    for _ in range(steps):
        y = f32(ny.cast(y * HALF, E3M3, rounding=CONFIG.mode)) + pair[0]
    stats = Stats(peak(y) + peak(x), DEFAULT.gain + CONFIG.shifts[1])
    spun = (TEXT.thrice(y).sum(CONFIG.axis) * TURN).imag
    return stats, ny.fake_quantize(y, MINE), product(ny.ones((1, 32), f32)), spun, TABLE, BIG.sum()
