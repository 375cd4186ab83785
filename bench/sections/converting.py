"""Converting a large checkpoint, beside torchao, compressed-tensors and a plain copy of its files."""

import functools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import nybble as ny
from bench.report import Report, duration
from bench.sections import PROGRAM

FORMATS = ["mxfp4", "nvfp4"]
RESIDENT_LIMIT, PEER_LEAD, COPY_RATIO = 500e6, 5.0, 1.3
SHARD_BYTES = 10**9
# Those of a Llama of 8 billion weights.
SHAPES = {
    "self_attn.q_proj": (4096, 4096),
    "self_attn.k_proj": (1024, 4096),
    "self_attn.v_proj": (1024, 4096),
    "self_attn.o_proj": (4096, 4096),
    "mlp.gate_proj": (14336, 4096),
    "mlp.up_proj": (14336, 4096),
    "mlp.down_proj": (4096, 14336),
}
# A child's peak counts its parent's at the fork, so a small process stands between.
MEASURED = """\
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def write_checkpoint(folder: Path, size: float) -> None:
    count = max(rows * columns for rows, columns in SHAPES.values())
    values = ny.bf16(np.random.default_rng(0).standard_normal(count, np.float32) * np.float32(0.02))
    tensors: dict[str, Any] = {}
    while sum(each.nbytes for each in tensors.values()) < size:
        layer, position = divmod(len(tensors), len(SHAPES))
        name, (rows, columns) = list(SHAPES.items())[position]
        tensors[f"model.layers.{layer}.{name}.weight"] = values[: rows * columns].reshape(rows, columns)
    ny.checkpoint.save(tensors, folder, shard_bytes=SHARD_BYTES)


def by_torchao(weight: Any, format: str) -> list[Any]:
    import torch
    from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor

    if format == "mxfp4":
        parts = mx_tensor.to_mx(weight, torch.float4_e2m1fn_x2, 32)
        return [part.view(torch.uint8) for part in parts]
    scale = nvfp4_tensor.per_tensor_amax_to_scale(weight.abs().max())
    return [*nvfp4_tensor.nvfp4_quantize(weight, 16, scale), scale]


def by_compressed_tensors(weight: Any, format: str) -> list[Any]:
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import preset_name_to_scheme, utils

    scheme = preset_name_to_scheme(f"{format.upper()}A16", ["Linear"])
    blocks = weight.unflatten(1, (-1, scheme.weights.group_size))
    low, high = blocks.amin(-1), blocks.amax(-1)
    state = {"weight": weight}
    if format == "nvfp4":
        state["weight_global_scale"] = utils.generate_gparam(low.min(), high.max())
    state["weight_scale"] = utils.calculate_qparams(
        low, high, scheme.weights, state.get("weight_global_scale")
    )[0]
    return list(
        BaseCompressor.get_value_from_registry(f"{format}-pack-quantized").compress(state, scheme).values()
    )


PEERS = {"torchao": by_torchao, "torchao compiled": by_torchao, "compressed-tensors": by_compressed_tensors}


def time_peer(peer: str, format: str, source: Path, destination: Path) -> float:
    """Without its imports and its compilation, and without waiting for the disk."""
    import torch
    from safetensors.torch import load_file, save_file

    quantize = torch.compile(PEERS[peer], dynamic=False) if peer.endswith("compiled") else PEERS[peer]
    for shape in set(SHAPES.values()) if peer.endswith("compiled") else [(128, 128)]:
        quantize(torch.ones(shape, dtype=torch.bfloat16), format)
    destination.mkdir()
    start = time.perf_counter()
    for shard in sorted(source.glob("*.safetensors")):
        weights = load_file(shard)
        parts = {
            f"{name}_{i}": part for name in weights for i, part in enumerate(quantize(weights[name], format))
        }
        save_file(parts, destination / shard.name)
    return time.perf_counter() - start


def in_a_process(job: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def time_copy(source: Path, destination: Path) -> float:
    start = time.perf_counter()
    shutil.copytree(source, destination)
    return time.perf_counter() - start


def time_nybble(format: str, source: Path, destination: Path) -> tuple[float, float]:
    """The whole command's seconds and its peak resident bytes."""
    command: list[Any] = [
        sys.executable,
        "-S",
        "-c",
        MEASURED,
        PROGRAM,
        "convert",
        source,
        destination,
        "--to",
        format,
    ]
    seconds, resident = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    return seconds, resident


def run(report: Report) -> None:
    peers = list(PEERS) if "torch" in report.race.workers else []
    with tempfile.TemporaryDirectory(dir=PROGRAM.parent) as scratch:
        source, destination = Path(scratch, "source"), Path(scratch, "destination")
        write_checkpoint(source, report.checkpoint_gb * 1e9)

        def afresh(job: Callable[[Path, Path], Any]) -> Any:
            shutil.rmtree(destination, ignore_errors=True)
            os.sync()
            return job(source, destination)

        size = sum(file.stat().st_size for file in source.iterdir())
        headings = ["To", "nybble", "Resident", "", "Copy", *peers, "x copy", "Lead", ""]
        add_row = report.table(f"Converting {size / 1e9:.1f} GB of bf16", headings)
        copy = min(afresh(time_copy) for _ in range(report.race.rounds))
        for format in FORMATS:
            runs = [afresh(functools.partial(time_nybble, format)) for _ in range(report.race.rounds)]
            seconds, resident = min(run[0] for run in runs), max(run[1] for run in runs)
            report.nybble_failed |= not ny.checkpoint.compare(source, destination, threshold=18).passed
            times: list[float | None] = []
            for peer in peers:
                try:
                    times.append(afresh(functools.partial(in_a_process, time_peer, peer, format)))
                except Exception as error:
                    print(f"  ({peer} is left out of {format}: {str(error).splitlines()[0]})", flush=True)
                    times.append(None)
            lead = min((each for each in times if each), default=0) / seconds
            add_row(
                format,
                duration(seconds),
                f"{resident / 1e6:.0f} MB",
                report.verdict(resident < RESIDENT_LIMIT),
                *map(duration, [copy, *times]),
                f"{seconds / copy:.2f}",
                f"{lead:.1f}" if lead else "-",
                report.verdict(lead >= PEER_LEAD or seconds <= COPY_RATIO * copy),
            )
    report.note(
        f"Targets: under {RESIDENT_LIMIT / 1e6:.0f} MB resident; and a lead of {PEER_LEAD:g} over the "
        f"fastest peer, or at most {COPY_RATIO} times the copy."
    )
