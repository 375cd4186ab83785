"""NVFP4 in which each block tries several scales, and keeps the one with the least squared error."""

import nybble as ny
from comparison import compare
from nybble import f32, float4_e2m1fn, float8_e4m3fn


@ny.kernel
def searched_nvfp4(x: f32["m", "k"]):
    blocks = x.reshape(x.shape[0], -1, 16)
    amax = ny.abs(blocks).max(axis=-1, keepdims=True)
    best, least = ny.zeros_like(amax), ny.full_like(amax, ny.inf)
    for target in (6.0, 6.5, 5.5, 5.0, 4.5, 4.0):  # What the block's maximum is scaled to.
        scale = f32(float8_e4m3fn(ny.clip(amax / target, 2.0**-9, 448)))
        error = ny.square(float4_e2m1fn(blocks / scale) * scale - blocks).sum(axis=-1, keepdims=True)
        best, least = ny.where(error < least, scale, best), ny.minimum(error, least)
    elements = float4_e2m1fn(blocks / best).reshape(x.shape)
    return ny.Quantized(elements, float8_e4m3fn(best[..., 0]), "nvfp4", per_tensor_scale=1.0)


if __name__ == "__main__":
    recipes = {
        "nvfp4": lambda x: ny.dequantize(ny.quantize(x, "nvfp4", per_tensor_scale=1.0)),
        "with a search": lambda x: ny.dequantize(searched_nvfp4(x)),
    }
    compare(recipes, degrees_of_freedom=10)
