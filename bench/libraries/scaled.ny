# The benchmark's block-scaled workloads, as a user would write them.
import nybble as ny
from nybble import bf16, f32, float4_e2m1fn


def f32_to_mxfp4(x: f32["m", "n"]):
    return ny.quantize(x, "mxfp4")


def bf16_to_mxfp4(x: bf16["m", "n"]):
    return ny.quantize(x, "mxfp4")


def mxfp4_round_trip(x: f32["m", "n"]):
    return ny.fake_quantize(x, "mxfp4")


def mxfp4_to_f32(q):
    return ny.dequantize(q)


def f32_to_mxfp8(x: f32["m", "n"]):
    return ny.quantize(x, "mxfp8")


def bf16_to_mxfp8(x: bf16["m", "n"]):
    return ny.quantize(x, "mxfp8")


def mxfp8_round_trip(x: f32["m", "n"]):
    return ny.fake_quantize(x, "mxfp8")


def mxfp8_to_f32(q):
    return ny.dequantize(q)


def f32_to_nvfp4(x: f32["m", "n"], tensor_scale: f32):
    return ny.quantize(x, "nvfp4", per_tensor_scale=tensor_scale)


def bf16_to_nvfp4(x: bf16["m", "n"], tensor_scale: f32):
    return ny.quantize(x, "nvfp4", per_tensor_scale=tensor_scale)


def nvfp4_round_trip(x: f32["m", "n"], tensor_scale: f32):
    return ny.fake_quantize(x, "nvfp4", per_tensor_scale=tensor_scale)


def nvfp4_to_f32(q):
    return ny.dequantize(q)


def norm_to_mxfp8(x: bf16["m", "n"], w: bf16["n"], eps: f32 = 1e-6):
    v = f32(x)
    y = v * ny.rsqrt(ny.mean(v * v, axis=-1, keepdims=True) + eps) * w
    return ny.quantize(y, "mxfp8")


def own_mxfp4(x: f32["m", "n"]):
    blocks = x.reshape(x.shape[0], -1, 32)
    amax = ny.max(ny.abs(blocks), axis=-1, keepdims=True)
    # The sum carries into the exponent where amax would round past 6.
    scale = ny.maximum(((amax.view(ny.i32) + (1 << 21)) >> 23) - 2, 0)
    elements = float4_e2m1fn(blocks * ((254 - scale) << 23).view(f32))
    return ny.pack(elements.reshape(x.shape)), ny.u8(scale[..., 0])


def linear(x, weights):
    return ny.linear(x, weights)


def int8_linear(x, weights):
    return ny.linear(ny.quantize(x, "mxint8"), weights)
