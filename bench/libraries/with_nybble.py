"""nybble through its Python interface, on NumPy arrays."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import nybble as ny
from bench.libraries import Function, Library
from bench.workloads import WORKLOADS, wide
from bench.workloads.blocks import NVFP4, Blocks

SOURCES = {
    family: Path(__file__).with_name(file).read_text()
    for family, file in [("dense", "dense.ny"), ("block-scaled", "scaled.ny"), ("wide", "wide.ny")]
}
PRODUCTS = {
    **dict.fromkeys(["mxfp4_matvec", "e4m3_matvec", "e4m3_batch"], "linear"),
    **dict.fromkeys(["mxfp4_matmul", "mxfp8_matmul", "f32_matmul"], "linear"),
    **dict.fromkeys(["mxfp4_int8_matvec", "mxfp4_int8_batch"], "int8_linear"),
}
GIVEN_TENSOR_SCALE = ["f32_to_nvfp4", "bf16_to_nvfp4", "nvfp4_round_trip"]
TENSOR_SCALE = 1.0  # As in ggml, which has none. It is passed at run time, so it costs what any other would.


@dataclass(frozen=True)
class Variant:
    kernel: Function
    arrange: Function = lambda *arguments: arguments
    """Makes the kernel's arguments, before the timing."""

    def __call__(self, *inputs: Any) -> Callable[[], Any]:
        return functools.partial(self.kernel, *self.arrange(*map(as_argument, inputs)))


def as_argument(value: Any) -> Any:
    if not isinstance(value, Blocks):
        return value
    tensor_scale = np.array(TENSOR_SCALE, np.float32) if value.format == NVFP4 else None
    return ny.Quantized(value.codes, value.scale, value.format.name, tensor_scale)


def kernel_for(workload: str) -> Function:
    """Newly parsed, so that its first call compiles it."""
    family = WORKLOADS[workload].family
    kernels: dict[str, Function] = vars(ny.compile(SOURCES[family]))
    return (wide.with_chains(kernels) if family == "wide" else kernels)[PRODUCTS.get(workload, workload)]


def implementations(workload: str) -> dict[str, Function]:
    kernel = kernel_for(workload)
    if workload in GIVEN_TENSOR_SCALE:
        return {"nybble": Variant(kernel, lambda x: (x, TENSOR_SCALE))}
    if workload in PRODUCTS and workload.startswith("mxfp4"):  # The rows in which ggml repacks.
        return {
            "nybble": Variant(kernel),
            "nybble (repacked)": Variant(kernel, lambda x, w: (x, ny.repack(w))),
        }
    return {"nybble": Variant(kernel)}


def bind(variant: Function, inputs: Sequence[Any]) -> Any:
    return variant(*inputs)


LIBRARY = Library(
    ny.__version__,
    implementations,
    bind,
    split=lambda result: (result.qdata, result.scale) if isinstance(result, ny.Quantized) else result,
    counters=lambda: ny.statistics()._asdict(),
)
