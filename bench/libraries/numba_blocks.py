"""Block quantisers and products in Numba, by hand. They use the OCP's scale rule, and no tensor scale."""

import math
from typing import Any

import numba
import numpy as np
from numba import prange

from bench.libraries import Function
from bench.libraries.block_tricks import Codec, conversions
from bench.libraries.numba_scalars import (
    OPERATIONS,
    encode_e2m1,
    encode_e4m3,
    exact,
    f32,
    fast,
    from_bf16,
    from_bits,
    i32,
    threaded,
)
from bench.workloads import Array
from bench.workloads.blocks import FORMATS, MXFP4, MXFP8, NVFP4, Format
from bench.workloads.scaled import RMS_EPSILON

decode_e4m3, decode_e2m1 = exact(OPERATIONS.decoder(4, 3)), exact(OPERATIONS.decoder(2, 1))
MAGNITUDE = 0x7FFFFFFF
TILE = 4
THREADS = numba.get_num_threads()


@exact
def widen(row: Array, scratch: Array) -> Array:
    for j in range(row.size):
        scratch[j] = from_bf16(row[j])
    return scratch


@exact
def share(count: int, thread: int) -> Any:
    return range(count * thread // THREADS, count * (thread + 1) // THREADS)


@exact
def fold_magnitudes(bits: Array, out: Array) -> None:
    """The largest of each four. LLVM reads a stride of four with shuffles, but a block's with gathers."""
    for j in range(bits.size // 4):
        a, b = i32(bits[4 * j] & MAGNITUDE), i32(bits[4 * j + 1] & MAGNITUDE)
        c, d = i32(bits[4 * j + 2] & MAGNITUDE), i32(bits[4 * j + 3] & MAGNITUDE)
        out[j] = max(max(a, b), max(c, d))


def blockwise(block: int, function: Function) -> Function:
    """Applies a function to each element and its block's factor, in runs long enough to be vectorised."""

    @exact
    def sweep(row: Array, factors: Array, out: Array) -> None:
        for run in range(row.size // 64):
            first = run * (64 // block)
            a, b = factors[first], factors[first + 16 // block]
            c, d = factors[first + 32 // block], factors[first + 48 // block]
            for j in range(64):
                factor = (a if j < 16 else b) if j < 32 else (c if j < 48 else d)
                out[run * 64 + j] = function(row[run * 64 + j], factor)

    return sweep


class Rows:
    """One format's work on a row, in sweeps along it. `scratch` is two rows of f32."""

    def __init__(self, format: Format) -> None:
        block, largest, packed, is_mx = format.block, f32(format.largest), format.packed, format is not NVFP4
        top_exponent = int(math.log2(largest))
        round_element = exact(OPERATIONS.rounder(*(2, 1) if packed else (4, 3)))
        clipped = exact(lambda x, factor: min(max(x * factor, -largest), largest))
        scale_down, scale_up = (
            blockwise(block, clipped),
            blockwise(block, exact(lambda x, factor: x * factor)),
        )
        encode = blockwise(block, exact(lambda x, factor: encode_e4m3(clipped(x, factor))))
        decode = blockwise(block, exact(lambda code, factor: decode_e4m3(i32(code)) * factor))
        narrow = blockwise(block, exact(lambda x, factor: round_element(clipped(x, factor))))
        scale_value = exact(lambda code: from_bits(i32(code) << 23) if is_mx else decode_e4m3(i32(code)))

        @exact
        def find_scales(row: Array, scale: Array, scratch: Array) -> None:
            """Leaves their reciprocals in the first row of the scratch."""
            folded = scratch[1].view(i32)
            fold_magnitudes(row.view(i32), folded)
            for b in range(scale.size):
                amax = folded[b * (block // 4)]
                for j in range(1, block // 4):
                    amax = max(amax, folded[b * (block // 4) + j])
                if is_mx:
                    scale[b] = max(i32((amax >> 23) - top_exponent), i32(1))
                else:
                    scale[b] = encode_e4m3(from_bits(amax) / largest)
                scratch[0, b] = f32(1) / scale_value(scale[b])

        @exact
        def read_scales(scale: Array, factors: Array) -> Array:
            for b in range(scale.size):
                factors[b] = scale_value(scale[b])
            return factors

        @exact
        def quantize(row: Array, codes: Array, scale: Array, scratch: Array) -> None:
            find_scales(row, scale, scratch)
            if packed:
                elements = scratch[1]
                scale_down(row, scratch[0], elements)
                for j in range(codes.size):
                    codes[j] = encode_e2m1(elements[2 * j]) | (encode_e2m1(elements[2 * j + 1]) << 4)
            else:
                encode(row, scratch[0], codes)

        @exact
        def dequantize(codes: Array, scale: Array, out: Array, scratch: Array) -> None:
            if packed:
                values = scratch[1]
                for j in range(codes.size):
                    values[2 * j] = decode_e2m1(i32(codes[j]))
                    values[2 * j + 1] = decode_e2m1(i32(codes[j] >> 4))
                scale_up(values, read_scales(scale, scratch[0]), out)
            else:
                decode(codes, read_scales(scale, scratch[0]), out)

        @exact
        def round_trip(row: Array, scale: Array, out: Array, scratch: Array) -> None:
            find_scales(row, scale, scratch)
            narrow(row, scratch[0], scratch[1])
            scale_up(scratch[1], read_scales(scale, scratch[0]), out)

        self.format = format
        self.quantize, self.dequantize, self.round_trip = quantize, dequantize, round_trip

    def quantiser(self, load: Function) -> Function:
        """`load` gives a row in f32, from the stored one, a vector of weights and some scratch."""
        block, per_byte, quantize = self.format.block, 1 + self.format.packed, self.quantize

        @threaded
        def loop(x: Array, weight: Array) -> tuple[Array, Array]:
            rows, columns = x.shape
            codes = np.empty((rows, columns // per_byte), np.uint8)
            scale = np.empty((rows, columns // block), np.uint8)
            for thread in prange(THREADS):
                loaded, scratch = np.empty(columns, f32), np.empty((2, columns), f32)
                for i in share(rows, np.int64(thread)):
                    quantize(load(x[i], weight, loaded), codes[i], scale[i], scratch)
            return codes, scale

        return loop

    def codec(self) -> Codec:
        block, dequantize_row, round_trip_row = self.format.block, self.dequantize, self.round_trip
        from_f32 = self.quantiser(exact(lambda row, weight, scratch: row))
        from_codes = self.quantiser(exact(lambda row, weight, scratch: widen(row, scratch)))

        @threaded
        def dequantize(codes: Array, scale: Array) -> Array:
            out = np.empty((len(codes), scale.shape[1] * block), f32)
            for thread in prange(THREADS):
                scratch = np.empty((2, out.shape[1]), f32)
                for i in share(len(out), np.int64(thread)):
                    dequantize_row(codes[i], scale[i], out[i], scratch)
            return out

        @threaded
        def round_trip(x: Array) -> Array:
            out, scale = np.empty(x.shape, f32), np.empty((len(x), x.shape[1] // block), np.uint8)
            for thread in prange(THREADS):
                scratch = np.empty((2, x.shape[1]), f32)
                for i in share(len(out), np.int64(thread)):
                    round_trip_row(x[i], scale[i], out[i], scratch)
            return out

        return Codec(lambda x: (from_f32 if x.itemsize == 4 else from_codes)(x, 0), dequantize, round_trip)


@fast
def normalise(row: Array, weight: Array, scratch: Array) -> Array:
    total = f32(0)
    for j in range(row.size):
        total += from_bf16(row[j]) * from_bf16(row[j])
    inverse = f32(1) / np.sqrt(total / f32(row.size) + f32(RMS_EPSILON))
    for j in range(row.size):
        scratch[j] = from_bf16(row[j]) * inverse * from_bf16(weight[j])
    return scratch


@fast
def dot(x: Array, row: Array) -> Any:
    total = f32(0)
    for j in range(x.size):
        total += x[j] * row[j]
    return total


@fast
def dot_e4m3(x: Array, codes: Array) -> Any:
    total = f32(0)
    for j in range(x.size):
        total += x[j] * decode_e4m3(i32(codes[j]))
    return total


@threaded
def e4m3_matvec(x: Array, weights: Array) -> Array:
    out = np.empty((1, len(weights)), f32)
    for i in prange(len(weights)):
        out[0, i] = dot_e4m3(x[0], weights[i])
    return out


@fast
def dot_tile(x: Array, panel: Array, out: Array) -> None:
    """Four rows by four, so that each load serves four products."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = f32(0)
    for j in range(x.shape[1]):
        a, b, c, d = x[0, j], x[1, j], x[2, j], x[3, j]
        w0, w1, w2, w3 = panel[0, j], panel[1, j], panel[2, j], panel[3, j]
        a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
        b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
        c0, c1, c2, c3 = c0 + c * w0, c1 + c * w1, c2 + c * w2, c3 + c * w3
        d0, d1, d2, d3 = d0 + d * w0, d1 + d * w1, d2 + d * w2, d3 + d * w3
    for i, total in enumerate((a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)):
        out[i // TILE, i % TILE] = total


def panel_product(decode_row: Function) -> Function:
    """Decodes a few rows of the weights at a time. The batch is 1 or a multiple of the tile."""

    @threaded
    def linear(x: Array, codes: Array, scale: Array) -> Array:
        out = np.empty((len(x), len(codes)), f32)
        for thread in prange(THREADS):
            panel, scratch = np.empty((TILE, x.shape[1]), f32), np.empty((2, x.shape[1]), f32)
            for tile in share(len(codes) // TILE, np.int64(thread)):
                first = tile * TILE
                for i in range(TILE):
                    decode_row(codes[first + i], scale[first + i], panel[i], scratch)
                    if len(x) == 1:
                        out[0, first + i] = dot(x[0], panel[i])
                for i in range(0, len(x) - TILE + 1, TILE):
                    dot_tile(x[i : i + TILE], panel, out[i:, first:])
        return out

    return linear


@exact
def decode_e4m3_row(codes: Array, _scale: Array, out: Array, _scratch: Array) -> None:
    for j in range(codes.size):
        out[j] = decode_e4m3(i32(codes[j]))


def blas_product(dequantize: Function) -> Function:
    return lambda *parts: dequantize(*parts[:2]) @ dequantize(*parts[2:]).T


def workloads() -> dict[str, Function]:
    rows = {format: Rows(format) for format in FORMATS}
    codecs = {format: each.codec() for format, each in rows.items()}
    mxfp4_linear, e4m3_linear = panel_product(rows[MXFP4].dequantize), panel_product(decode_e4m3_row)
    table = {
        "norm_to_mxfp8": rows[MXFP8].quantiser(normalise),
        **dict.fromkeys(["mxfp4_matvec", "mxfp4_int8_matvec", "mxfp4_int8_batch"], mxfp4_linear),
        "e4m3_matvec": e4m3_matvec,
        "e4m3_batch": lambda x, weights: e4m3_linear(x, weights, weights),
        "mxfp4_matmul": blas_product(codecs[MXFP4].dequantize),
        "mxfp8_matmul": blas_product(codecs[MXFP8].dequantize),
    }
    for format, codec in codecs.items():
        table |= conversions(format, codec)
    return table
