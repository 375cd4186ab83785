from typing import NamedTuple

import nybble as ny
from nybble import bf16, complex64, f16, f32, float4_e2m1fn, i8, i32


class Range(NamedTuple):
    low: f32
    high: f32


class Summary(NamedTuple):
    values: bf16["n"]
    range: Range


def axpy(a: f32, x: f32["n"], y: f32["n"]):
    return a * x + y


def summarise(x: f32["n"]):
    return Summary(bf16(x), Range(x.min(), x.max()))


def spread(s: Summary):
    return f32(s.values) - s.range.low, s.range.high - s.range.low


def scalars(flag: bool, count: int, small: i8, half: f16, real: float):
    return not flag, count + 1, small - 1, half * 2, real / 4, 7


def take(x: f32["n"], index: i32["m"]):
    return ny.take(x, index)


def transpose(x: i32["m", "n"]):
    return x.T


def stretch(x: i32[None], y: i32[None]):
    return x + y


def head(x: i32["n"], count: i32):
    return x[:count]


def negate(x: float4_e2m1fn["m", "n"]):
    return float4_e2m1fn(-f32(x))


def conjugate(z: complex64["n"]):
    return ny.conj(z)


def template(x):
    return x


def along(x: f32["m", "n"], axis: int):
    return x.sum(axis)


def _private(x: f32):
    return x
