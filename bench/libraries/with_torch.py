"""PyTorch with torchao, eager and compiled, in its natural spelling and with bit tricks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
import torchao
from torch import Tensor
from torch.nn import functional
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor

from bench.libraries import Function, Library, by_workload
from bench.libraries.bit_tricks import Operations
from bench.libraries.block_tricks import Arrays, Codec, fused_linear
from bench.workloads import Array, wide
from bench.workloads.blocks import NVFP4, Format, flatten
from bench.workloads.dense import E4M3_MAX, EPSILON, LEAST_AMAX

OPERATIONS = Operations(
    lambda x: x.view(torch.int32),
    lambda x: x.view(torch.float32),
    torch.clamp_min,
    torch.clamp_max,
    torch.minimum,
)
encode_e4m3, encode_e2m1 = OPERATIONS.encoder(4, 3), OPERATIONS.encoder(2, 1)


def cast_to_e4m3(x: Tensor) -> Tensor:
    return x.to(torch.float8_e4m3fn)


def e4m3_by_bits(x: Tensor) -> Any:
    return encode_e4m3(x.float()).to(torch.uint8)


def e2m1_by_bits(x: Tensor) -> Any:
    codes = encode_e2m1(x).to(torch.uint8)
    return codes[:, 0::2] | (codes[:, 1::2] << 4)


def e2m1_by_pairs(x: Tensor) -> Any:
    """Without strided slices, which stop Inductor from vectorising the block's scaling."""
    pairs = encode_e2m1(x).to(torch.uint8).flatten(1).view(torch.int16).int()
    return (pairs | (pairs >> 4)).to(torch.uint8)


def swiglu(encode: Function) -> Function:
    def swiglu_to_e4m3(gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
        h = functional.silu(gate.float()) * up
        scale = h.abs().amax(-1, keepdim=True).clamp_min(LEAST_AMAX) / E4M3_MAX
        return encode(h * scale.reciprocal()), scale

    return swiglu_to_e4m3


ARRAYS = Arrays(
    OPERATIONS,
    f32=lambda x: x.float(),
    i32=lambda x: x.int(),
    u8=lambda x: x.to(torch.uint8),
    block_max=lambda x: x.amax(-1, keepdim=True),
    rsqrt=torch.rsqrt,
    pack=e2m1_by_pairs,
    unpack=lambda x: x.view(torch.int32)[..., None] >> torch.arange(0, 32, 4, dtype=torch.int32),
)


def torchao_codec(format: Format) -> Codec:
    """Its functions, which spare the cost of its tensor subclasses."""
    element = torch.float4_e2m1fn_x2 if format.packed else torch.float8_e4m3fn
    block, packed, is_mx = format.block, format.packed, format is not NVFP4

    def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
        scale, codes = mx_tensor.to_mx(x, element, block) if is_mx else nvfp4_tensor.nvfp4_quantize(x)
        return codes.view(torch.uint8), scale.view(torch.uint8)

    def dequantize(codes: Tensor, scale: Tensor) -> Any:
        if is_mx:
            return mx_tensor.to_dtype(
                codes if packed else codes.view(element), scale, element, block, torch.float32
            )
        return nvfp4_tensor.NVFP4Tensor(
            codes, scale.view(torch.float8_e4m3fn), block, torch.float32
        ).dequantize()

    return Codec(quantize, dequantize, lambda x: dequantize(*quantize(x)))


def in_bf16(function: Function) -> Function:
    """Lets oneDNN multiply in bf16 and sum in f32, which is exact for MX operands."""

    def call(*inputs: Tensor) -> Any:
        settings: Any = torch.backends.mkldnn
        before, settings.matmul.fp32_precision = settings.matmul.fp32_precision, "bf16"
        try:
            return function(*inputs)
        finally:
            settings.matmul.fp32_precision = before

    return call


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
    "f32_matmul": functional.linear,
    **ARRAYS.workloads(torchao_codec, ARRAYS.f32, functional.linear),
    **wide.kernels(
        torch,
        lambda x, name: x.to(getattr(torch, name)),
        max=torch.amax,
        min=torch.amin,
        take=lambda x, indices, axis: functional.embedding(indices, x) if x.ndim == 2 else x[indices],
        take_along_axis=torch.take_along_dim,
    ),
}
# Where PyTorch has an operator for all or most of a wide kernel.
OPERATORS: dict[str, Function] = {
    "cross_entropy": lambda logits, labels: functional.cross_entropy(logits, labels, reduction="none"),
    "greedy_token": lambda logits: logits.max(-1).indices,
    "column_statistics": lambda x: (*torch.var_mean(x, 0, correction=0)[::-1], x.abs().amax(0)),
    "signal_to_noise": lambda x, y: (torch.linalg.vector_norm(x) / torch.dist(x, y)).square(),
    "codebook": lambda values, codes: values.index_select(0, codes.int().view(-1)).view(codes.shape),
    "short_norms": lambda x: torch.linalg.vector_norm(x, dim=-1),
    "short_affine": lambda x, weight, bias: torch.addcmul(bias, x, weight),
    "mean_pool": lambda hidden, keep: (keep[:, None] @ hidden)[:, 0] / keep.sum(1, keepdim=True),
    "mix_experts": lambda outputs, gates: (gates[:, None] @ outputs.float())[:, 0],
    "batch_norm": lambda x: functional.batch_norm(x, None, None, training=True),
    "max_pool": lambda x: functional.max_pool2d(x, 2),
}
BY_BITS: dict[str, Function] = {
    "f32_to_e4m3": e4m3_by_bits,
    "bf16_to_e4m3": e4m3_by_bits,
    "swiglu_to_e4m3": swiglu(e4m3_by_bits),
    **ARRAYS.workloads(ARRAYS.codec, ARRAYS.f32, fused_linear),
}


def implementations(workload: str) -> dict[str, Function]:
    torch.compiler.reset()  # Otherwise each call would first try the guards of earlier shapes.
    compiled = by_workload({"torch compiled": NATURAL, "torch by hand": BY_BITS})(workload)
    compile_one = functools.partial(torch.compile, dynamic=False, fullgraph=True)
    variants = by_workload({"torch eager": NATURAL, "torch eager (operator)": OPERATORS})(workload) | {
        name: wide.each_step(function, compile_one) for name, function in compiled.items()
    }
    if workload in ("mxfp4_matmul", "mxfp8_matmul"):
        variants["torch by hand (bf16)"] = in_bf16(variants["torch by hand"])
    return variants


def from_numpy(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(getattr(torch, value.dtype.name))


def to_numpy(tensor: Tensor) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    codes = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
    return codes.numpy().view(getattr(ml_dtypes, name, name))


def bind(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    return functools.partial(function, *map(from_numpy, flatten(inputs)))


LIBRARY = Library(f"{torch.__version__} with torchao {torchao.__version__}", implementations, bind, to_numpy)
