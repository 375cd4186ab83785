"""Built libraries against the JIT, and `ny.futhark.load` against futhark-ffi."""

import contextlib
import ctypes
import functools
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import nybble as ny
from bench.report import Report, duration

TIME_LIMIT = 1.05
SIZE_LIMIT = 500_000
PASSING_LIMIT = 0.01
PASSED_BYTES = 64 << 20

SOURCE = """
import nybble as ny
from nybble import f32

def softmax(x: f32["m", "n"]):
    return ny.softmax(x)

def to_mxfp4(x: f32["m", "n"]):
    return ny.quantize(x, "mxfp4")

def linear(x: f32["m", "k"], w: ny.Quantized["mxfp4", "n", "k"]):
    return ny.linear(x, w)

def first(x: f32["n"]):
    return x[0]
"""
# The label, the function, the shape of `x`, and that of the weights.
CASES = [
    ("softmax", "softmax", (4096, 4096), None),
    ("f32 to mxfp4", "to_mxfp4", (4096, 4096), None),
    ("mxfp4 linear, 1 row", "linear", (1, 4096), (14336, 4096)),
    ("mxfp4 linear, 16 rows", "linear", (16, 4096), (4096, 4096)),
    ("mxfp4 linear, 512 rows", "linear", (512, 2048), (2048, 2048)),
]


def random(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def best_of_turns(report: Report, *calls: Callable[[], object]) -> list[float]:
    """Each has a pool of threads, and taking turns spreads any drift over both."""
    turns = [[report.seconds(call) for call in calls] for _ in range(2)]
    return [min(times) for times in zip(*turns, strict=True)]


def against_the_jit(report: Report, folder: Path) -> None:
    module = ny.compile(SOURCE)
    add_row = report.table(
        "A built library of one kernel", ["Row", "JIT", "Built", "Ratio", "", "Size (KB)", ""]
    )
    for label, name, shape, weights in CASES:
        kernel, path = getattr(module, name), folder / f"lib{name}.so"
        if not path.exists():
            ny.build(kernel, folder / name)
        arguments = [random(shape), *([ny.quantize(random(weights), "mxfp4")] if weights else [])]
        entry = ny.futhark.load(folder / f"{name}.json")[name]
        jit, built = best_of_turns(report, *(functools.partial(each, *arguments) for each in (kernel, entry)))
        size = path.stat().st_size
        speed = [f"{built / jit:.2f}x", report.verdict(built <= TIME_LIMIT * jit)]
        add_row(
            label,
            duration(jit),
            duration(built),
            *speed,
            f"{size / 1000:.0f}",
            report.verdict(size < SIZE_LIMIT),
        )
    instruction_set = ctypes.CDLL(str(path)).futhark_instruction_set
    instruction_set.restype = ctypes.c_char_p
    report.note(
        f"Limits: {TIME_LIMIT}x and {SIZE_LIMIT // 1000} KB. The code for {instruction_set().decode()} ran."
    )


@contextlib.contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, os.fspath(folder))
    yield
    sys.path.remove(os.fspath(folder))


def passing(report: Report, folder: Path) -> None:
    ny.build(ny.compile(SOURCE).first, folder / "first")
    compile_client = "from futhark_ffi import build; build.build('first', 'first').compile()"
    subprocess.run([sys.executable, "-c", compile_client], cwd=folder, check=True, capture_output=True)
    with importing_from(folder):
        peer = importlib.import_module("futhark_ffi").Futhark(importlib.import_module("_first"))
    x = random((PASSED_BYTES // 4,))
    entries = ny.futhark.load(folder / "first.json").first, peer.first
    own, theirs = best_of_turns(report, *(functools.partial(entry, x) for entry in entries))
    report.note(
        f"\nPassing 64 MB to one library: ny.futhark.load {duration(own)}, futhark-ffi {duration(theirs)}."
    )
    report.note(f"  Under a hundredth ({own / theirs:.4f}): {report.verdict(own < PASSING_LIMIT * theirs)}.")


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        against_the_jit(report, Path(folder))
        passing(report, Path(folder))
