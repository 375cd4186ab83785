"""The types of `_native.checkpoint`. include/nybble/checkpoint_tools.h describes the fields."""

import os
from collections.abc import Callable
from typing import Any, Final

from ._native import Framework

_Path = str | os.PathLike[str]
_Progress = Callable[[int, int], object] | None

class _Report:
    def json(self) -> str: ...

class Deviation:
    signal: Final[float]
    noise: Final[float]
    worst: Final[float]
    snr: Final[float]

class InspectedTensor:
    name: Final[str]
    format: Final[str]
    shape: Final[tuple[int, ...]]
    bytes: Final[int]
    bits_per_weight: Final[float]
    findings: Final[list[str]]

class Inspection(_Report):
    path: Final[str]
    layout: Final[str]
    files: Final[list[str]]
    tensors: Final[list[InspectedTensor]]
    weights: Final[int]
    bytes: Final[int]
    bits_per_weight: Final[float]

class ConvertedTensor:
    name: Final[str]
    deviation: Final[Deviation]

class LeftTensor:
    name: Final[str]
    reason: Final[str]

class Conversion(_Report):
    path: Final[str]
    format: Final[str]
    layout: Final[str]
    converted: Final[list[ConvertedTensor]]
    left: Final[list[LeftTensor]]
    notes: Final[list[str]]
    source_bytes: Final[int]
    bytes: Final[int]
    deviation: Final[Deviation]

class ComparedTensor:
    name: Final[str]
    format_a: Final[str]
    format_b: Final[str]
    deviation: Final[Deviation | None]
    cause: Final[str]
    scale_rule: Final[str]
    passed: Final[bool]

class CodeUse:
    side: Final[str]
    format: Final[str]
    values: Final[list[float]]
    counts: Final[list[int]]

class Comparison(_Report):
    path_a: Final[str]
    path_b: Final[str]
    layout_a: Final[str]
    layout_b: Final[str]
    threshold: Final[float]
    tensors: Final[list[ComparedTensor]]
    code_use: Final[list[CodeUse]]
    deviation: Final[Deviation]
    passed: Final[bool]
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
