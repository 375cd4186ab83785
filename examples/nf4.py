"""NF4, the format of QLoRA: each 4-bit code picks one of 16 quantiles of the normal distribution."""

from statistics import NormalDist

import numpy as np

import nybble as ny
from comparison import compare
from nybble import f32, u4, u8

# Evenly spaced in probability, with seven below an exact zero and eight above it.
TOP = 1 - (1 / 30 + 1 / 32) / 2
PROBABILITIES = [*np.linspace(1 - TOP, 0.5, 8), *np.linspace(0.5, TOP, 9)[1:]]
CODEBOOK = np.float32([NormalDist().inv_cdf(p) / NormalDist().inv_cdf(TOP) for p in PROBABILITIES])
MIDPOINTS = ((CODEBOOK[1:] + CODEBOOK[:-1]) / 2).tolist()


@ny.kernel
def to_nf4(x: f32["m", "k"]):
    blocks = x.reshape(x.shape[0], -1, 64)
    scale = ny.abs(blocks).max(axis=-1, keepdims=True)
    unit = blocks / ny.where(scale > 0, scale, 1)
    return ny.pack(u4(sum([ny.i32(unit > midpoint) for midpoint in MIDPOINTS]))), scale


@ny.kernel
def from_nf4(codes: u8["m", "blocks", 32], scale: f32["m", "blocks", 1]):
    values = ny.take(CODEBOOK, ny.unpack(codes, u4)) * scale
    return values.reshape(codes.shape[0], -1)


if __name__ == "__main__":
    recipes = {
        "int4": lambda x: ny.fake_quantize(x, ny.block_format(ny.i4, f32, 64)),
        "nf4": lambda x: from_nf4(*to_nf4(x)),
    }
    compare(recipes, degrees_of_freedom=10)
