"""A built library's DLPack entry points, in the loop of `callers.cpp`. The caller owns their results."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nybble as ny
from bench.libraries import Function, Library
from bench.libraries.with_nybble_cpp import bind, callers, capsules
from bench.workloads import WORKLOADS, Array, wide

PATH_VARIABLE = "BENCH_BUILT_LIBRARY"
KERNELS = vars(ny.compile(wide.SOURCE))


def values_between_steps(workload: str, inputs: Sequence[Array]) -> list[Sequence[Array]]:
    """The inputs, and then the results of each step."""
    values = [inputs]
    for step in wide.steps_of(workload):
        values.append(wide.as_tuple(KERNELS[step](*values[-1])))
    return values


def annotation(large: Array, tiny: Array) -> str:
    """An axis is a number if both sizes agree on it, as a model's width would, and otherwise a name."""
    axes = [a if a == b else f"n{a}_{b}" for a, b in zip(large.shape, tiny.shape, strict=True)]
    return f"ny.{ny.dtype(large.dtype)}{axes}"


def entry_points(workload: str) -> Iterator[str]:
    row = WORKLOADS[workload]
    large, tiny = (
        values_between_steps(workload, row.inputs(row.goals[size][0])) for size in ("wide", "tiny")
    )
    for place, step in enumerate(wide.steps_of(workload)):
        types = dict(zip(KERNELS[step].parameters, map(annotation, large[place], tiny[place]), strict=True))
        parameters = ", ".join(f"{name}: {type}" for name, type in types.items())
        yield f"\ndef {workload}_{place}({parameters}):\n    return {step}({', '.join(types)})\n"


def build(workloads: Sequence[str], folder: Path) -> dict[str, str]:
    """One library of them all. Gives the environment in which a worker finds it."""
    source = wide.SOURCE + "".join(entry for workload in workloads for entry in entry_points(workload))
    ny.build(ny.compile(source), folder / "wide")
    return {PATH_VARIABLE: str(folder / "libwide.so")}


def zeros_like(array: Array) -> ny.Tensor:
    """Row-major, and aligned as a result of nybble's own is."""
    return ny.Tensor(np.zeros(array.shape, array.dtype)).copy()


def implementations(workload: str) -> dict[str, Function]:
    def make_caller(inputs: Sequence[Array]) -> Any:
        inputs, *results = values_between_steps(workload, inputs)
        places = [[zeros_like(each) for each in step] for step in results]
        entries = [f"futhark_dlpack_{workload}_{place}" for place in range(len(places))]
        return callers.LibraryCaller(
            os.environ[PATH_VARIABLE], entries, list(map(capsules, [inputs, *places]))
        )

    return {"built library": make_caller}


LIBRARY = Library(ny.__version__, implementations, bind)
