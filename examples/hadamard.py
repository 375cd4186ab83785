"""A 32-point Hadamard rotation before MXFP4, which spreads an outlier over its block.

The rotation is orthogonal and its own inverse, so rotating both sides of a product leaves it unchanged.
"""

import nybble as ny
from comparison import compare
from nybble import f32


@ny.kernel
def rotate(x: f32["m", "k"]):
    blocks = x.reshape(-1, 32)
    for half in (16, 8, 4, 2, 1):
        pairs = blocks.reshape(-1, 16 // half, 2, half)
        a, b = pairs[:, :, :1], pairs[:, :, 1:]
        blocks = ny.concatenate([a + b, a - b], axis=2).reshape(-1, 32)
    return (blocks * 32**-0.5).reshape(x.shape)


@ny.kernel
def rotated_mxfp4(x: f32["m", "k"]):
    return ny.quantize(rotate(x), "mxfp4")


if __name__ == "__main__":
    recipes = {
        "mxfp4": lambda x: ny.dequantize(ny.quantize(x, "mxfp4")),
        "rotated": lambda x: rotate(ny.dequantize(rotated_mxfp4(x))),
    }
    compare(recipes, degrees_of_freedom=3)
