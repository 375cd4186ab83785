import nybble as ny
from nybble import f32


def pack(w: f32["n", "k"]):
    return ny.quantize(w, "mxfp4")


def linear(x: f32["m", "k"], w: ny.Quantized["mxfp4", "n", "k"], bias: f32["n"]):
    """An MXFP4 layer. A comment must survive */ and ??/
    and a backslash \\"""
    return ny.linear(x, w) + bias
