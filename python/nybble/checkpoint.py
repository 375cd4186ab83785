"""Whole checkpoints, in any layout: load, save, inspect, convert and compare.

A path is a folder, an index, or a .safetensors, .gguf or .npy file. `progress` is called with the bytes done
and the bytes in all. Each report prints as the command line's does, and has `.json()`.
"""

import concurrent.futures
import functools
import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._native import Error, Framework

if TYPE_CHECKING:
    from . import _native_checkpoint as _native
else:
    from ._native import checkpoint as _native

__all__ = ["Comparison", "Conversion", "Inspection", "compare", "convert", "inspect", "load", "save"]

Path = str | os.PathLike[str]
Progress = Callable[[int, int], object]
Comparison = _native.Comparison
Conversion = _native.Conversion
Inspection = _native.Inspection


def load(path: Path, framework: Literal["numpy", "torch", "jax"] = "numpy") -> dict[str, Any]:
    """Each tensor or `Quantized`, under the name that the unquantised model gives it.

    NumPy's arrays are read-only views of the files. The other frameworks get copies.
    """
    if framework not in ("numpy", "torch", "jax"):
        raise Error(f"unknown framework {framework!r}; use 'numpy', 'torch' or 'jax'")
    importlib.import_module(framework)
    return _native.load(path, Framework[framework.upper()])


def save(
    tensors: Mapping[str, Any],
    path: Path,
    layout: str | None = None,
    *,
    shard_bytes: int = 5_000_000_000,
    force: bool = False,
) -> None:
    """Writes tensors and `Quantized` values as they are: to a folder, or to one .safetensors file."""
    _native.save(dict(tensors), path, layout or "", shard_bytes, force)


def inspect(path: Path, *, progress: Progress | None = None) -> Inspection:
    """The layout, each tensor's format, shape and bits per weight, and what looks wrong."""
    return _native.inspect(path, progress)


def convert(
    source: Path,
    destination: Path,
    to: object,
    layout: str | None = None,
    *,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    scaling_mode: str | None = None,
    force: bool = False,
    executor: concurrent.futures.Executor | None = None,
    progress: Progress | None = None,
) -> Conversion:
    """Writes a checkpoint in another format: a name, a float dtype or an `ny.block_format`.

    An `executor` gets one job for each shard. Its workers must see both paths under the same names.
    """
    return _native.convert(
        source,
        destination,
        to if isinstance(to, str) else _native.format_spelling(to),
        layout or "",
        _patterns(include),
        _patterns(exclude),
        scaling_mode or "",
        force,
        progress,
        None if executor is None else functools.partial(_run_jobs, executor),
    )


def compare(
    a: Path, b: Path, *, threshold: float | None = None, progress: Progress | None = None
) -> Comparison:
    """Each tensor's SNR and worst error against `a`, and the likely cause where they disagree.

    `threshold` is the least SNR that passes, in dB. The report's `.html()` is a page with plots.
    """
    return _native.compare(a, b, threshold, progress)


def _patterns(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _run_job(job: str) -> str:
    """Pickle finds this by name, which it cannot do for the extension's own function."""
    return _native.run_job(job)


def _run_jobs(
    executor: concurrent.futures.Executor, jobs: list[str], finished: Callable[[str], None]
) -> None:
    futures: list[concurrent.futures.Future[str]] = []
    try:
        futures.extend(executor.submit(_run_job, job) for job in jobs)
        for future in concurrent.futures.as_completed(futures):
            finished(future.result())
    finally:
        # The partial files are about to be removed, so nothing may still be writing them.
        concurrent.futures.wait([future for future in futures if not future.cancel()])
