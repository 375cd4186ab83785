"""Block quantisers, and matrix products."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

from bench.workloads.base import LARGE, SMALL, Array, Case, Leeway, Workload, single
from bench.workloads.blocks import MXFP4, MXFP8, NVFP4, Blocks, Format, mxint8_round_trip

RMS_EPSILON = 1e-6
DISTINCT_ROWS = 509  # Stored operands repeat after so many rows, since NumPy is slow to quantise.
PRODUCT_TOLERANCE = 1e-5
INT8_NOISE = 7e-3  # ggml always rounds activations to int8.
SQUARE = Case((2048, 2048), batch=2048)

row = functools.partial(Workload, family="block-scaled")


def goals(large: float, small: float) -> dict[str, tuple[Case, float]]:
    return {"large": (LARGE, large), "small": (SMALL, small)}


def layer_goals(batch: int, large: float, small: float) -> dict[str, tuple[Case, float]]:
    return {
        "large": (Case((14336, 4096), batch=batch, cold=True), large),
        "small": (Case((512, 4096), batch=batch), small),
    }


def stored(kind: Any, rows: int, columns: int, seed: int) -> Any:
    """Gaussian values in a block format or a dtype."""
    values = Case((min(rows, DISTINCT_ROWS), columns)).gaussian(seed=seed)
    order = np.arange(rows) % DISTINCT_ROWS
    if isinstance(kind, Format):
        return Blocks(kind, *(part[order] for part in kind.quantize(values)))
    return values.astype(kind)[order]


def widened(operand: Array | Blocks) -> Any:
    return operand.values() if isinstance(operand, Blocks) else operand.astype(np.float32, copy=False)


def rms_norm(x: Array, weight: Array) -> Any:
    v = widened(x)
    return v / np.sqrt((v * v).mean(-1, keepdims=True) + RMS_EPSILON) * widened(weight)


def linear(x: Array | Blocks, weights: Array | Blocks) -> Any:
    return widened(x) @ widened(weights).T


def int8_linear(x: Array, weights: Blocks) -> Any:
    return linear(mxint8_round_trip(x), weights)


def quantiser(name: str, format: Format, source: Any, sizes: dict[str, tuple[Case, float]]) -> Workload:
    leeway = Leeway(widened, format.noise)
    return row(name, single(source), format.quantize, 0, sizes, leeway=leeway, decode=format.dequantize)


def conversions(format: Format, from_f32: float, to_f32: tuple[float, float]) -> Iterator[Workload]:
    name, leeway = format.name, Leeway(widened, format.noise)
    yield quantiser(f"f32_to_{name}", format, np.float32, goals(from_f32, 4))
    yield quantiser(f"bf16_to_{name}", format, bfloat16, goals(3, 4))
    yield row(f"{name}_round_trip", single(np.float32), format.round_trip, 0, goals(3, 4), leeway=leeway)
    yield row(
        f"{name}_to_f32",
        lambda case: (stored(format, case.shape[0], case.shape[1], 0),),
        widened,
        0,
        goals(*to_f32),
    )


def product(
    name: str,
    left: Any,
    weights: Any,
    sizes: dict[str, tuple[Case, float]],
    reference: Callable[..., Array] = linear,
) -> Workload:
    def inputs(case: Case) -> tuple[Any, Any]:
        rows, columns = case.shape
        return stored(left, case.batch, columns, seed=1), stored(weights, rows, columns, seed=0)

    leeway = Leeway(linear, INT8_NOISE) if weights is MXFP4 else None
    return row(name, inputs, reference, PRODUCT_TOLERANCE, sizes, leeway=leeway)


ROWS = [
    *conversions(MXFP4, from_f32=3, to_f32=(4, 5)),
    *conversions(MXFP8, from_f32=2.5, to_f32=(2, 3)),
    *conversions(NVFP4, from_f32=3, to_f32=(4, 5)),
    row(
        "norm_to_mxfp8",
        lambda case: (case.gaussian(bfloat16), case.vector(seed=1).astype(bfloat16)),
        lambda x, weight: MXFP8.quantize(rms_norm(x, weight)),
        2e-3,  # A last-place difference in f32 moves a few elements to the next FP8 value.
        goals(7, 6),
        leeway=Leeway(rms_norm, MXFP8.noise * 1.1),  # Products of Gaussians have longer tails.
        decode=MXFP8.dequantize,
    ),
    product("mxfp4_matvec", np.float32, MXFP4, layer_goals(1, 1.5, 1.1)),
    product("mxfp4_int8_matvec", np.float32, MXFP4, layer_goals(1, 1.6, 3), int8_linear),
    product("mxfp4_int8_batch", np.float32, MXFP4, layer_goals(16, 2.5, 2.3), int8_linear),
    product("e4m3_matvec", np.float32, float8_e4m3fn, layer_goals(1, 2.5, 2.5)),
    product("e4m3_batch", np.float32, float8_e4m3fn, layer_goals(16, 4, 4)),
    product("mxfp4_matmul", MXFP4, MXFP4, {"large": (SQUARE, 2.4)}),
    product("mxfp8_matmul", MXFP8, MXFP8, {"large": (SQUARE, 0.9)}),
    product("f32_matmul", np.float32, np.float32, {"large": (SQUARE, 0.9)}),
    # Timed only against the built-in.
    quantiser("own_mxfp4", MXFP4, np.float32, {}),
]
