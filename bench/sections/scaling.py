"""Checking and compiling a kernel, and reading a file's header, take time in proportion to the input."""

import functools
import json
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import nybble as ny
from bench.growing import KERNELS
from bench.report import Report, duration

GROWTH, LIMIT = 10, 15


def check(source: str, arguments: list[object]) -> None:
    ny.compile(source).f.explain(*arguments, stage="graph")


def call(source: str, arguments: list[object]) -> None:
    ny.compile(source).f(*arguments)


def tensors(folder: Path, count: int) -> Callable[[], object]:
    entries = {
        f"layers.{i}.weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [4 * i, 4 * i + 4]}
        for i in range(count)
    }
    header = json.dumps(entries).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4 * count))
    return functools.partial(ny.checkpoint.load, folder)


def config_keys(folder: Path, count: int) -> Callable[[], object]:
    (folder / "config.json").write_text(json.dumps({"id2label": dict.fromkeys(range(count), "label")}))
    return tensors(folder, 1)


def yaml_values(_: Path, count: int) -> Callable[[], object]:
    return functools.partial(ny.loads, f"nybble: 1\nobject: {list(range(count))}\nend: true")


def yaml_aliases(_: Path, count: int) -> Callable[[], object]:
    pairs = ", ".join(f"&a{i} [1, 2], *a{i}" for i in range(count))
    return functools.partial(ny.loads, f"nybble: 1\nobject: [{pairs}]\nend: true")


FILES = {
    "tensors in a header": (tensors, 2000),
    "keys in a config": (config_keys, 5000),
    "YAML values": (yaml_values, 5000),
    "YAML aliases": (yaml_aliases, 2000),
}


def run(report: Report) -> None:
    def cells(short: float, long: float) -> list[str]:
        return [duration(short), duration(long), f"{long / short:.1f}"]

    headings = ["Grows", "From", "Check", "10x", "Ratio", "First call", "10x", "Ratio", "Limit", ""]
    add_row = report.table("A kernel, and one ten times as large", headings)
    for name, (make, count) in KERNELS.items():
        cases = [make(count), make(GROWTH * count)]
        checks = [report.seconds(functools.partial(check, *case)) for case in cases]
        calls = [report.seconds(functools.partial(call, *case)) for case in cases]
        verdict = report.verdict(calls[1] <= LIMIT * calls[0])
        add_row(name, str(count), *cells(*checks), *cells(*calls), str(LIMIT), verdict)

    headings = ["Grows", "From", "Time", "10x", "Ratio", "Limit", ""]
    add_row = report.table("Reading a file, and one ten times as large", headings)
    for name, (prepare, count) in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            short, long = (report.seconds(prepare(Path(folder), size)) for size in (count, GROWTH * count))
        add_row(name, str(count), *cells(short, long), str(LIMIT), report.verdict(long <= LIMIT * short))
