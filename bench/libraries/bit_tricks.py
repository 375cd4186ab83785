"""Narrow-float encoders as an expert would write them inside a peer, once for all of those."""

from dataclasses import dataclass
from typing import Any

from bench.libraries import Function


@dataclass(frozen=True)
class Operations:
    """A library's spelling of what the encoders need. Bits are int32."""

    to_bits: Function
    from_bits: Function
    at_least: Function
    at_most: Function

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
