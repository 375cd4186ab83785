"""One module for each library that is timed. Each is imported only in that library's own process."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.workloads import Array

Function = Callable[..., Any]

NYBBLE = "nybble"
PEERS = ("torch", "jax", "numba", "numpy", "ggml")
MEMORY = "memory"
AVX2 = "avx2"
# The other ways of calling nybble within a process, and their headings.
INTERFACES = {"nybble_torch": "torch", "nybble_jax": "JAX", "nybble_cpp": "C++", "nybble_built": "Library"}


@dataclass(frozen=True)
class NativeLoop:
    """A call that is repeated without Python between the repeats."""

    results: Callable[[], Any]
    repeat: Callable[[int], None]

    def __call__(self) -> Any:
        return self.results()


def _bind_arrays(function: Function, inputs: Sequence[Any]) -> Callable[[], Any]:
    return functools.partial(function, *inputs)


@dataclass(frozen=True)
class Library:
    version: str
    implementations: Callable[[str], Mapping[str, Function]]
    """The ways in which it can run a workload, by name."""
    bind: Callable[[Function, Sequence[Any]], Callable[[], Any]] = _bind_arrays
    """Converts NumPy inputs, and gives the call to time. That call returns only when its result is ready."""
    to_numpy: Callable[[Any], Array] = np.asarray
    split: Function = lambda result: result
    """Gives a result that has several arrays as a tuple of them."""
    counters: Callable[[], Mapping[str, int]] = dict


def by_workload(variants: Mapping[str, Mapping[str, Function]]) -> Callable[[str], dict[str, Function]]:
    """From a table of workloads for each variant."""
    return lambda workload: {name: table[workload] for name, table in variants.items() if workload in table}
