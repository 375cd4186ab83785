"""Block-scaled formats in NumPy with ml_dtypes, for inputs and right answers. No block is zero or NaN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

from bench.workloads.base import Array
from bench.workloads.dense import packed_e2m1


@dataclass(frozen=True)
class Format:
    name: str
    element: Any
    scale: Any
    block: int
    largest: float
    top_step: float
    """Between the largest element and the next."""
    noise: float
    """A little over the relative L2 error of Gaussian data under the OCP's scale rule, the least careful."""

    @property
    def packed(self) -> bool:
        return self.element is float4_e2m1fn

    def quantize(self, x: Array) -> tuple[Array, Array]:
        """The codes and the scales, as nybble gives them by default. NVFP4's tensor scale is 1."""
        blocks = x.astype(np.float32).reshape(len(x), -1, self.block)
        amax = np.abs(blocks).max(-1, keepdims=True)
        if self.scale is float8_e8m0fnu:
            scale = fitting_power_of_two(amax, self.largest, self.top_step)
        else:
            scale = (amax / self.largest).astype(self.scale).astype(np.float32)
        elements = np.clip(blocks / scale, -self.largest, self.largest).reshape(x.shape)
        codes = packed_e2m1(elements) if self.packed else elements.astype(self.element).view(np.uint8)
        return codes, scale[..., 0].astype(self.scale)

    def dequantize(self, codes: Array, scale: Array) -> Any:
        values = np.arange(256, dtype=np.uint8)
        if self.packed:
            values = np.stack([values & 15, values >> 4], -1)
        elements = values.view(self.element).astype(np.float32).take(codes, axis=0).reshape(*scale.shape, -1)
        elements *= scale.view(self.scale).astype(np.float32)[..., None]
        return elements.reshape(len(codes), -1)

    def round_trip(self, x: Array) -> Any:
        return self.dequantize(*self.quantize(x))


def fitting_power_of_two(amax: Array, largest: float, step: float) -> Any:
    """The least scale under which amax rounds to at most `largest`, where elements are `step` apart."""
    scale = np.ldexp(np.float32(1), np.frexp(amax)[1] - np.frexp(largest)[1])
    return np.where(np.rint(amax / scale / np.float32(step)) * step > largest, 2 * scale, scale)


def mxint8_round_trip(x: Array) -> Any:
    blocks = x.reshape(len(x), -1, 32)
    scale = fitting_power_of_two(np.abs(blocks).max(-1, keepdims=True), 127, 1)
    return (np.rint(blocks / scale) * scale).reshape(x.shape)


MXFP4 = Format("mxfp4", float4_e2m1fn, float8_e8m0fnu, 32, largest=6.0, top_step=2, noise=0.12)
MXFP8 = Format("mxfp8", float8_e4m3fn, float8_e8m0fnu, 32, largest=448.0, top_step=32, noise=0.032)
NVFP4 = Format("nvfp4", float4_e2m1fn, float8_e4m3fn, 16, largest=6.0, top_step=2, noise=0.1)
FORMATS = (MXFP4, MXFP8, NVFP4)


@dataclass(frozen=True)
class Blocks:
    """A quantised input."""

    format: Format
    codes: Array
    scale: Array

    def copy(self) -> "Blocks":
        return Blocks(self.format, self.codes.copy(), self.scale.copy())

    def values(self) -> Any:
        return self.format.dequantize(self.codes, self.scale)


def flatten(inputs: Sequence[Any]) -> list[Any]:
    """For libraries that take a quantised input as two arrays of bytes."""
    parts = ((v.codes, v.scale.view(np.uint8)) if isinstance(v, Blocks) else (v,) for v in inputs)
    return [array for part in parts for array in part]
