"""Narrow-float encoders and decoders as an expert would write them inside a peer, once for all of those."""

from dataclasses import dataclass
from typing import Any

from bench.libraries import Function


@dataclass(frozen=True)
class Operations:
    """A library's spelling of what they need. Bits are int32."""

    to_bits: Function
    from_bits: Function
    at_least: Function
    at_most: Function
    least: Function
    """Of two floats."""
    constant: Function = float

    def encoder(self, exponent_bits: int, mantissa_bits: int) -> Function:
        """From f32 to the nearest even code. Overflow gives the top code: NaN in e4m3fn, 6 in e2m1."""
        to_bits, from_bits, at_least, at_most = self.to_bits, self.from_bits, self.at_least, self.at_most
        width, dropped = exponent_bits + mantissa_bits, 23 - mantissa_bits
        least_normal = (129 - 2 ** (exponent_bits - 1)) << 23
        top_code, sign_bit = (1 << width) - 1, 1 << width

        def encode(x: Any) -> Any:
            bits = to_bits(x)
            exponent = at_least(bits & 0x7F800000, least_normal)
            # The magic number's last place is the format's step, so the sum's low bits count steps.
            magic = exponent + (dropped << 23)
            steps = to_bits(abs(x) + from_bits(magic)) & 0xFF
            code = at_most(steps + (exponent >> dropped) - (least_normal >> dropped), top_code)
            return code | ((bits >> (31 - width)) & sign_bit)

        return encode

    def decoder(self, exponent_bits: int, mantissa_bits: int) -> Function:
        """From a code in the low bits to f32, with no table and no subnormal operand. It knows no NaN."""
        to_bits, from_bits, least = self.to_bits, self.from_bits, self.least
        width, dropped = exponent_bits + mantissa_bits, 23 - mantissa_bits
        bias = 2 ** (exponent_bits - 1) - 1
        magnitude, least_normal = (1 << width) - 1, self.constant(2.0 ** (1 - bias))

        def decode(code: Any) -> Any:
            normal = from_bits(((code & magnitude) << dropped) + ((127 - bias) << 23))
            # Read as normal, a subnormal code gives the mean of its value and the least normal one.
            value = least(normal, normal + normal - least_normal)
            return from_bits(to_bits(value) | ((code >> width) << 31))

        return decode

    def rounder(self, exponent_bits: int, mantissa_bits: int) -> Function:
        """From f32 in the format's range to the nearest even value, still in f32."""
        to_bits, from_bits, at_least = self.to_bits, self.from_bits, self.at_least
        least_normal = (129 - 2 ** (exponent_bits - 1)) << 23
        # One and a half times a power of two, so that a negative number rounds in the same binade.
        to_magic = ((23 - mantissa_bits) << 23) + (1 << 22)

        def nearest(x: Any) -> Any:
            magic = from_bits(at_least(to_bits(x) & 0x7F800000, least_normal) + to_magic)
            return (x + magic) - magic

        return nearest
