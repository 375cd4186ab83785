"""CUDA tensors beside a device copy, compiled torchao and cuBLAS.

As a program, it says why there is no GPU to use, and then exits with 1.
"""

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import nybble as ny
from bench.report import Report, duration

SHAPE = (8192, 8192)
# Each call in a graph has operands of its own, so that even packed weights outgrow the cache.
COPIES = 8
REPLAYS = 20
SHARE_OF_COPY, LEAD_OVER_TORCHAO, LEAD_OVER_CUBLAS = 0.85, 2.0, 2.5


def why_no_gpu() -> str | None:
    try:
        ny.negative(ny.Tensor(np.ones(1, np.float32)).to("cuda")).to("cpu")
    except ny.CallError as error:
        return f"No GPU, so this is skipped. {error}"
    return None


def seconds(function: Callable[[Any], object], operands: Sequence[Any]) -> float:
    """Of one call on the device, replayed from a graph so that no library's host code counts."""
    import torch

    cuda: Any = torch.cuda
    for _ in range(3):
        function(operands[0])
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        kept = [function(operand) for operand in operands]
    times = []
    for _ in range(REPLAYS):
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / len(kept))
    return float(statistics.median(times))


def bytes_of(value: Any) -> int:
    return int(value.qdata.nbytes + value.scale.nbytes if isinstance(value, ny.Quantized) else value.nbytes)


def bandwidth(report: Report, inputs: Sequence[Any]) -> None:
    copy = 2 * bytes_of(inputs[0]) / seconds(lambda x: x.clone(), inputs)
    add_row = report.table(
        f"Bandwidth on the GPU (a copy moves {copy / 1e9:.0f} GB/s)",
        ["Row", "nybble", "of a copy", "target", ""],
    )
    singles = [x.float() for x in inputs]
    rows: dict[str, tuple[Callable[[Any], object], Sequence[Any]]] = {
        "f32_to_bf16": (ny.bf16, singles),
        "f32_to_e4m3": (ny.float8_e4m3fn, singles),
        "bf16_to_e4m3": (ny.float8_e4m3fn, inputs),
        "bf16_to_mxfp8": (functools.partial(ny.quantize, format="mxfp8"), inputs),
        "bf16_to_mxfp4": (functools.partial(ny.quantize, format="mxfp4"), inputs),
        "bf16_to_nvfp4": (functools.partial(ny.quantize, format="nvfp4", per_tensor_scale=1.0), inputs),
        "mxfp4_to_f32": (ny.dequantize, [ny.quantize(x, "mxfp4") for x in inputs]),
    }
    for name, (function, operands) in rows.items():
        time = seconds(function, operands)
        share = (bytes_of(operands[0]) + bytes_of(function(operands[0]))) / time / copy
        add_row(
            name,
            duration(time),
            f"{share:.0%}",
            f"{SHARE_OF_COPY:.0%}",
            report.verdict(share >= SHARE_OF_COPY),
        )


def peers(report: Report, inputs: Sequence[Any]) -> None:
    import torch

    from bench.libraries.with_torch import torchao_codec
    from bench.workloads.blocks import MXFP4, NVFP4

    add_row = report.table(
        "Beside peers on the GPU", ["Row", "nybble", "peer", "its time", "lead", "target", ""]
    )

    def compare(name: str, ours: float, peer: str, theirs: float, target: float) -> None:
        verdict = report.verdict(theirs / ours >= target)
        add_row(
            name, duration(ours), peer, duration(theirs), f"{theirs / ours:.2f}x", f"{target:g}x", verdict
        )

    for format in (MXFP4, NVFP4):
        codec = torchao_codec(format)
        options = {"format": format.name, "per_tensor_scale": 1.0 if format is NVFP4 else None}

        def round_trip(x: Any, codec: Any = codec) -> Any:
            return codec.dequantize(*codec.quantize(x)).bfloat16()

        kernel: ny.Kernel
        for kernel, theirs in (ny.quantize, codec.quantize), (ny.fake_quantize, round_trip):
            torch.compiler.reset()
            compiled = torch.compile(theirs, dynamic=False, fullgraph=True)
            ours = seconds(functools.partial(kernel, **options), inputs)
            compare(
                f"{format.name} {kernel.__name__}",
                ours,
                "torchao",
                seconds(compiled, inputs),
                LEAD_OVER_TORCHAO,
            )

    vector = inputs[0][:1].clone()
    ours = seconds(functools.partial(ny.linear, vector), [ny.quantize(x, "mxfp4") for x in inputs])
    cublas = seconds(functools.partial(torch.nn.functional.linear, vector), inputs)
    compare("mxfp4_matvec", ours, "cuBLAS", cublas, LEAD_OVER_CUBLAS)


def run(report: Report) -> None:
    if reason := why_no_gpu():
        return report.note(f"\nOn a GPU: {reason}")
    import torch

    report.note(
        f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}, {SHAPE[0]}x{SHAPE[1]} tensors."
    )
    torch.manual_seed(0)
    inputs = [torch.randn(SHAPE, dtype=torch.bfloat16, device="cuda") for _ in range(COPIES)]
    bandwidth(report, inputs)
    return peers(report, inputs)


if __name__ == "__main__":
    raise SystemExit(why_no_gpu())
