"""Block quantisers and products as an expert would write them in a tensor library, once for torch and JAX.

They use the OCP's scale rule, which is the cheapest, and leave out NVFP4's tensor scale.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

from bench.libraries import Function
from bench.libraries.bit_tricks import Operations
from bench.workloads.blocks import FORMATS, MXFP4, MXFP8, NVFP4, Format
from bench.workloads.scaled import RMS_EPSILON


@dataclass(frozen=True)
class Codec:
    """One library's way with one format. Codes and scales are bytes."""

    quantize: Function
    dequantize: Function
    round_trip: Function


@dataclass(frozen=True)
class Arrays:
    """A library's spelling of what the codecs need besides `Operations`."""

    operations: Operations
    f32: Function
    i32: Function
    u8: Function
    block_max: Function
    """Over the last axis, which it keeps."""
    rsqrt: Function
    pack: Function
    """From f32 to pairs of e2m1."""
    unpack: Function
    """From bytes to int32, in any shape, whose low four bits are each code in turn."""

    def codec(self, format: Format) -> Codec:
        o, f32, i32, u8, block_max = self.operations, self.f32, self.i32, self.u8, self.block_max
        block, largest, packed, is_mx = format.block, format.largest, format.packed, format is not NVFP4
        top_exponent = int(math.log2(largest))
        encode_e4m3, decode_e4m3, decode_e2m1 = o.encoder(4, 3), o.decoder(4, 3), o.decoder(2, 1)
        round_element, round_e4m3 = o.rounder(*(2, 1) if packed else (4, 3)), o.rounder(4, 3)

        def scaled(x: Any) -> tuple[Any, Any, Any]:
            """The elements before they are rounded, each block's scale, and its code."""
            blocks = f32(x).reshape(len(x), -1, block)
            amax = block_max(abs(blocks))
            if is_mx:
                code = o.at_least((o.to_bits(amax) >> 23) - top_exponent, 1)
                scale, inverse = o.from_bits(code << 23), o.from_bits((254 - code) << 23)
            else:
                scale = round_e4m3(amax * (1 / largest))
                code, inverse = encode_e4m3(scale), 1 / scale
            return (blocks * inverse).clip(-largest, largest), scale, code

        def quantize(x: Any) -> tuple[Any, Any]:
            elements, _, code = scaled(x)
            codes = self.pack(elements) if packed else u8(encode_e4m3(elements))
            return codes.reshape(len(x), -1), u8(code[..., 0])

        def dequantize(codes: Any, scale: Any) -> Any:
            elements = decode_e2m1(self.unpack(codes)) if packed else decode_e4m3(i32(codes))
            factor = o.from_bits(i32(scale) << 23) if is_mx else decode_e4m3(i32(scale))
            return (elements.reshape(len(codes), -1, block) * factor[..., None]).reshape(len(codes), -1)

        def round_trip(x: Any) -> Any:
            elements, scale, _ = scaled(x)
            return (round_element(elements) * scale).reshape(x.shape)

        return Codec(quantize, dequantize, round_trip)

    def workloads(self, make_codec: Function, from_e4m3: Function, linear: Function) -> dict[str, Function]:
        """Every block-scaled row, from a codec for each format and a way to multiply."""
        codecs = {format: make_codec(format) for format in FORMATS}
        from_mxfp4, to_mxfp8 = codecs[MXFP4].dequantize, codecs[MXFP8].quantize

        def norm_to_mxfp8(x: Any, weight: Any) -> Any:
            v = self.f32(x)
            return to_mxfp8(v * self.rsqrt((v * v).mean(-1)[:, None] + RMS_EPSILON) * self.f32(weight))

        def mxfp4_linear(x: Any, codes: Any, scale: Any) -> Any:
            return linear(x, from_mxfp4(codes, scale))

        def matmul(dequantize: Function, *parts: Any) -> Any:
            return linear(dequantize(*parts[:2]), dequantize(*parts[2:]))

        table: dict[str, Function] = {
            "norm_to_mxfp8": norm_to_mxfp8,
            **dict.fromkeys(["mxfp4_matvec", "mxfp4_int8_matvec", "mxfp4_int8_batch"], mxfp4_linear),
            **dict.fromkeys(["e4m3_matvec", "e4m3_batch"], lambda x, weights: linear(x, from_e4m3(weights))),
            "mxfp4_matmul": functools.partial(matmul, from_mxfp4),
            "mxfp8_matmul": functools.partial(matmul, codecs[MXFP8].dequantize),
        }
        for format, codec in codecs.items():
            table |= conversions(format, codec)
        return table


def conversions(format: Format, codec: Codec) -> dict[str, Function]:
    return {
        f"f32_to_{format.name}": codec.quantize,
        f"bf16_to_{format.name}": codec.quantize,
        f"{format.name}_round_trip": codec.round_trip,
        f"{format.name}_to_f32": codec.dequantize,
    }


def fused_linear(x: Any, weights: Any) -> Any:
    """As a sum, a product with one vector fuses with the decoding of its weights."""
    return (weights * x).sum(-1)[None] if len(x) == 1 else x @ weights.T
