"""Kernels as a C library."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from . import _futhark
from ._kernel import Kernel, Module


class BuildReport(NamedTuple):
    """The files that `ny.build` wrote, and the functions that it exported."""

    files: list[Path]
    entries: list[str]
    skipped: list[str]
    """For each public function of a module that was left out, the reason."""


def build(
    kernels: Module | Kernel | Iterable[Kernel],
    path: str | os.PathLike[str],
    *,
    target: str = "",
    prefix: str = "futhark",
    newest_manifest: bool = False,
    sizes: Iterable[Mapping[str, int]] = (),
    compiler: str = "",
    sources_only: bool = False,
) -> BuildReport:
    """Writes what `nybble build -o PATH` does: a library with Futhark's C API, its headers and its manifest.

    Of a module it exports each function that is fully annotated. Kernels that are named must all be.
    """
    files, entries, skipped = _futhark.build(
        list(kernels) if isinstance(kernels, Iterable) else [kernels],
        os.fspath(path),
        target,
        prefix,
        newest_manifest,
        [dict(each) for each in sizes],
        compiler,
        sources_only,
        not isinstance(kernels, Module),
    )
    return BuildReport([Path(file) for file in files], entries, skipped)
