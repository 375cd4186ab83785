"""PyTorch, eager and compiled, in its natural spelling and with bit tricks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.libraries import Function, Library, by_workload
from bench.libraries.bit_tricks import Operations
from bench.workloads import E4M3_MAX, EPSILON, LEAST_AMAX, Array

OPERATIONS = Operations(
    lambda x: x.view(torch.int32), lambda x: x.view(torch.float32), torch.clamp_min, torch.clamp_max
)
encode_e4m3, encode_e2m1 = OPERATIONS.encoder(4, 3), OPERATIONS.encoder(2, 1)


def cast_to_e4m3(x: Tensor) -> Tensor:
    return x.to(torch.float8_e4m3fn)


def e4m3_by_bits(x: Tensor) -> Any:
    return encode_e4m3(x.float()).to(torch.uint8)


def e2m1_by_bits(x: Tensor) -> Any:
    codes = encode_e2m1(x).to(torch.uint8)
    return codes[:, 0::2] | (codes[:, 1::2] << 4)


def swiglu(encode: Function) -> Function:
    def swiglu_to_e4m3(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
        h = functional.silu(gate.float()) * up
        scale = h.abs().amax(-1, keepdim=True).clamp_min(LEAST_AMAX) / E4M3_MAX
        return encode(h * scale.reciprocal()), scale

    return swiglu_to_e4m3


NATURAL: dict[str, Function] = {
    "f32_to_e4m3": cast_to_e4m3,
    "bf16_to_e4m3": cast_to_e4m3,
    "f32_to_e2m1": e2m1_by_bits,  # There is no such cast on the CPU.
    "e4m3_to_f32": lambda x: x.float(),
    "swiglu_to_e4m3": swiglu(cast_to_e4m3),
    "softmax": lambda x: torch.softmax(x, -1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPSILON),
    "tanh_gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "axpy": lambda a, x, y: torch.add(y, x, alpha=a),
    "sum_axis_0": lambda x: x.sum(0),
    "sum_axis_1": lambda x: x.sum(1),
    "f32_to_bf16": lambda x: x.bfloat16(),
    "add": torch.add,
}
BY_BITS: dict[str, Function] = {
    "f32_to_e4m3": e4m3_by_bits,
    "bf16_to_e4m3": e4m3_by_bits,
    "swiglu_to_e4m3": swiglu(e4m3_by_bits),
}


def implementations(workload: str) -> dict[str, Function]:
    torch.compiler.reset()  # Otherwise each call would first try the guards of earlier shapes.
    compiled = by_workload({"torch compiled": NATURAL, "torch by hand": BY_BITS})(workload)
    return by_workload({"torch eager": NATURAL})(workload) | {
        name: torch.compile(function, dynamic=False, fullgraph=True) for name, function in compiled.items()
    }


def from_numpy(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(getattr(torch, value.dtype.name))


def to_numpy(tensor: Tensor) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    return tensor.contiguous().view(torch.uint8).numpy().view(getattr(ml_dtypes, name, name))


def bind(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    return functools.partial(function, *map(from_numpy, inputs))


LIBRARY = Library(torch.__version__, implementations, bind, to_numpy)
