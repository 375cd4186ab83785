# The benchmark's dense workloads, as a user would write them.
import nybble as ny
from nybble import bf16, f32, float4_e2m1fn, float8_e4m3fn


def f32_to_e4m3(x: f32["m", "n"]):
    return float8_e4m3fn(x)


def bf16_to_e4m3(x: bf16["m", "n"]):
    return float8_e4m3fn(x)


def f32_to_e2m1(x: f32["m", "n"]):
    return ny.pack(float4_e2m1fn(x))


def e4m3_to_f32(x: float8_e4m3fn["m", "n"]):
    return f32(x)


def swiglu_to_e4m3(gate: bf16["m", "n"], up: bf16["m", "n"]):
    h = ny.silu(f32(gate)) * f32(up)
    scale = ny.maximum(ny.max(ny.abs(h), axis=-1, keepdims=True), 1e-12) / 448
    return float8_e4m3fn(h * (1 / scale)), scale


def softmax(x: f32["m", "n"]):
    return ny.softmax(x)


def layer_norm(x: f32["m", "n"], weight: f32["n"], bias: f32["n"]):
    return ny.layer_norm(x, weight, bias)


def tanh_gelu(x: f32["m", "n"]):
    return ny.gelu(x, approximate="tanh")


def axpy(a: f32, x: f32["m", "n"], y: f32["m", "n"]):
    return a * x + y


def sum_axis_0(x: f32["m", "n"]):
    return ny.sum(x, axis=0)


def sum_axis_1(x: f32["m", "n"]):
    return ny.sum(x, axis=1)


def f32_to_bf16(x: f32["m", "n"]):
    return bf16(x)


def add(x: f32["n"], y: f32["n"]):
    return x + y
