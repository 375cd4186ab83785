"""The types of `_native.checkpoint`. include/nybble/checkpoint_tools.h describes the fields."""

import os
from collections.abc import Callable
from typing import Any

from ._native import Framework

_Path = str | os.PathLike[str]
_Progress = Callable[[int, int], object] | None

class _Report:
    def json(self) -> str: ...

class Deviation:
    signal: float
    noise: float
    worst: float
    snr: float

class InspectedTensor:
    name: str
    format: str
    shape: tuple[int, ...]
    bytes: int
    bits_per_weight: float
    findings: list[str]

class Inspection(_Report):
    path: str
    layout: str
    files: list[str]
    tensors: list[InspectedTensor]
    weights: int
    bytes: int
    bits_per_weight: float

class ConvertedTensor:
    name: str
    deviation: Deviation

class LeftTensor:
    name: str
    reason: str

class Conversion(_Report):
    path: str
    format: str
    layout: str
    converted: list[ConvertedTensor]
    left: list[LeftTensor]
    notes: list[str]
    source_bytes: int
    bytes: int
    deviation: Deviation

class ComparedTensor:
    name: str
    format_a: str
    format_b: str
    deviation: Deviation | None
    cause: str
    scale_rule: str
    passed: bool

class CodeUse:
    side: str
    format: str
    values: list[float]
    counts: list[int]

class Comparison(_Report):
    path_a: str
    path_b: str
    layout_a: str
    layout_b: str
    threshold: float
    tensors: list[ComparedTensor]
    code_use: list[CodeUse]
    deviation: Deviation
    passed: bool
    def html(self) -> str: ...

def load(path: _Path, framework: Framework, /) -> dict[str, Any]: ...
def save(values: dict[str, Any], path: _Path, layout: str, shard_bytes: int, force: bool, /) -> None: ...
def format_spelling(format: object, /) -> str: ...
def run_job(job: str, /) -> str: ...
def inspect(path: _Path, progress: _Progress, /) -> Inspection: ...
def convert(
    source: _Path,
    destination: _Path,
    format: str,
    layout: str,
    include: list[str],
    exclude: list[str],
    scaling_mode: str,
    force: bool,
    progress: _Progress,
    executor: Callable[[list[str], Callable[[str], None]], None] | None,
    /,
) -> Conversion: ...
def compare(a: _Path, b: _Path, threshold: float | None, progress: _Progress, /) -> Comparison: ...
