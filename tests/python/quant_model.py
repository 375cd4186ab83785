"""What quantising means, one block at a time, in the exact arithmetic of `cast_model`."""

from dataclasses import dataclass

import numpy as np

import nybble as ny
from cast_model import F32, FLOATS, Float, Integer

NAMED = {each.name: each for each in FLOATS}
E2M1, E4M3, E8M0 = NAMED["float4_e2m1fn"], NAMED["float8_e4m3fn"], NAMED["float8_e8m0fnu"]
I4, I8 = Integer("i4", 4, True), Integer("i8", 8, True)
RULES = ("fit", "floor", "rceil", "ceil", "even")
TWO = np.longdouble(2)


def exact(x):
    return np.asarray(x).astype(np.float64).astype(np.longdouble)


def rounded(values, format, mode="nearest_even"):
    return format.decode(format.encoder(np.atleast_1d(values))(mode, saturate=True))


@dataclass(frozen=True)
class Format:
    element: Float | Integer
    scale: Float
    length: int | None
    rows: int | None = 1
    tensor_scale: bool = False
    fraction_bits: int = 0

    def described(self):
        dtypes = self.element.dtype, self.scale.dtype
        return ny.block_format(*dtypes, (self.rows, self.length), self.tensor_scale, self.fraction_bits)

    @property
    def is_power_of_two(self):
        return self.scale.mantissa_bits == 0

    @property
    def magnitudes(self):
        """Of every element, and then of the next if the format went on."""
        if isinstance(self.element, Integer):
            return np.arange(self.element.most + 2) / TWO**self.fraction_bits
        return self.element.magnitude(np.arange(self.element.largest + 2))

    def element_codes(self, values, mode, random):
        if isinstance(self.element, Integer):
            values = np.maximum(values * TWO**self.fraction_bits, -self.element.most)
        return self.element.encoder(values)(mode, saturate=True, random=random)

    def exponents(self, amax, rule):
        *_, largest, past = self.magnitudes
        top = np.frexp(largest)[1] - 1
        exponent = np.frexp(amax)[1] - 1 - top
        t = np.ldexp(amax, -exponent)
        step = past - largest
        is_odd = len(self.magnitudes) % 2 == 1
        carries = t >= TWO ** (top + 1) - step / 2
        overflows_f32 = carries & (exponent + top == 127)
        steps = {
            "floor": False,
            "rceil": t > largest,
            "ceil": t > TWO**top,
            "even": carries,
            "fit": ((t > largest + step / 2) | ((t == largest + step / 2) & is_odd)) & ~overflows_f32,
        }[rule]
        least, most = -self.scale.bias, self.scale.largest - self.scale.bias
        return np.where(amax == 0, least, np.clip(exponent + steps, least, most))

    def quantize(self, matrix, rule="fit", mode="nearest_even", tensor_scale=None, random=None):
        """The codes of the elements and of the scales, the tensor scale, and the exact values."""
        x = exact(matrix)
        rows, length = self.rows or len(x), self.length or x.shape[1]
        amax = abs(x)
        for axis, size in enumerate((rows, length)):
            amax = np.maximum.reduceat(amax, np.arange(0, x.shape[axis], size), axis)
        is_finite = np.isfinite(amax)
        amax[~is_finite] = 0

        def spread(values):
            return values.repeat(rows, 0).repeat(length, 1)[: len(x), : x.shape[1]]

        x = np.where(spread(is_finite), x, 0)
        largest, g = self.magnitudes[-2], 1
        if self.tensor_scale:
            top = self.scale.magnitude(np.array(self.scale.largest))
            g = rounded(exact(tensor_scale) if tensor_scale else amax.max() / (largest * top), F32)[0] or 1
        if self.is_power_of_two:
            scale = (self.exponents(amax, rule) + self.scale.bias).astype(self.scale.storage)
            scaled = x / spread(self.scale.decode(scale))
        else:  # Each step rounds to f32. A quotient's 64 bits round to 24 as the exact one would.
            scale = self.scale.encoder(rounded(amax / rounded(largest * g, F32), F32))(saturate=True)
            divisor = rounded(self.scale.decode(scale) * g, F32)
            scaled = rounded(x / spread(np.where(divisor > 0, divisor, np.inf)), F32)
        scale[~is_finite] = self.scale.nan
        codes = self.element_codes(scaled, mode, random)
        values = self.element.decode(codes) / TWO**self.fraction_bits * spread(self.scale.decode(scale)) * g
        return codes, scale, g if self.tensor_scale else None, values

    def awkward(self, rng, shape):
        """An f32 matrix rich in ties, in maxima at the rules' edges, and in special blocks."""
        length = self.length or shape[1]
        count = shape[0] * -(-shape[1] // length)
        ties = np.concatenate([self.magnitudes, (self.magnitudes[1:] + self.magnitudes[:-1]) / 2])
        top = TWO ** np.frexp(self.magnitudes[-2])[1]
        step = self.magnitudes[-1] - self.magnitudes[-2]
        edges = [top / 2, top - step / 2, *(self.magnitudes[-2] + step * np.array([0, 0, 0, 0.5]))]
        blocks = rng.choice(ties[ties <= top / 2], (count, length))
        blocks[::5] = rng.uniform(0, float(top / 2), blocks[::5].shape)
        blocks[:, 0] = rng.choice(np.array(edges), count)
        spans = [(-8, 8), (-150, -120), (125, 128)] if not self.tensor_scale else [(-8, 8), (-20, 8)]
        exponents = np.choose(
            rng.integers(0, len(spans), count), [rng.integers(*s, count, endpoint=True) for s in spans]
        )
        blocks = np.ldexp(blocks / top, exponents[:, None]).astype(np.float32)
        nudges = rng.choice([-1, 0, 0, 1], blocks.shape).astype(np.int32)
        blocks = np.clip(blocks.view(np.int32) + nudges, 0, 0x7F7FFFFF).view(np.float32)
        blocks *= rng.choice(np.float32([-1, 1]), blocks.shape)
        specials = rng.permutation(count)[: count // 16 * 4].reshape(4, -1)
        blocks[specials[0]] = 0
        blocks[specials[1]] = -0.0
        if self.rows == 1:
            blocks[specials[2], rng.integers(0, length)] = np.nan
            blocks[specials[3], rng.integers(0, length)] = -np.inf
        return blocks.reshape(shape[0], -1)[:, : shape[1]].copy()


FORMATS = {
    "mxfp8": Format(E4M3, E8M0, 32),
    "mxfp8_e5m2": Format(NAMED["float8_e5m2"], E8M0, 32),
    "mxfp6_e2m3": Format(NAMED["float6_e2m3fn"], E8M0, 32),
    "mxfp6_e3m2": Format(NAMED["float6_e3m2fn"], E8M0, 32),
    "mxfp4": Format(E2M1, E8M0, 32),
    "mxint8": Format(I8, E8M0, 32, fraction_bits=6),
    "nvfp4": Format(E2M1, E4M3, 16, tensor_scale=True),
    "fp8_1x128": Format(E4M3, F32, 128),
    "fp8_128x128": Format(E4M3, F32, 128, rows=128),
    "fp8_row": Format(E4M3, F32, None),
    "int4_g32": Format(I4, NAMED["f16"], 32),
}
OWN_FORMATS = {
    "fp4_tiles": Format(E2M1, E8M0, 16, rows=16),
    "int4_in_sevens": Format(I4, E8M0, 7, fraction_bits=2),
    "fp5_short_scales": Format(
        NAMED["float5_e3m1bn2fn"], Float("float6_ue6m0b31fn_nozero", 6, 0, 31, "fn", False, False), 24
    ),
    "no_mantissa": Format(NAMED["float4_e3m0b4fnuz"], E8M0, 8),
    "half_elements": Format(NAMED["f16"], E8M0, 64),
    "two_levels": Format(NAMED["float6_e2m3fn"], NAMED["float8_e5m3fnu"], 10, rows=3, tensor_scale=True),
    "whole_tensor": Format(I8, NAMED["bf16"], None, rows=None),
}


def packed(codes, bits):
    """Low bits first, with each row starting on a byte."""
    if bits >= 8:
        return codes
    fields = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(fields.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def codes_of(tensor):
    dtype = ny.dtype(tensor.dtype)
    return np.asarray(ny.bitcast.interpret(tensor, ny.dtype(f"u{8 * dtype.itemsize}")))
