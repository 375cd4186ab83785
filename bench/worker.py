"""Runs one library in a process of its own, so that no other library's threads spin while it is timed."""

import ctypes.util
import gc
import importlib
import itertools
import math
import multiprocessing
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, ParamSpec, TypeVar

import numpy as np

from bench.libraries import Library, NativeLoop
from bench.workloads import WORKLOADS, Array, Case
from bench.workloads.blocks import flatten

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

SAMPLED_ROWS = 64
MOST_SAMPLED, SAMPLED_PLACES = 1 << 19, 512  # Where those rows hold more, their longest axis is sampled too.
LEAST_SAMPLES, ENOUGH_SAMPLES = 3, 15
LEAST_SAMPLE_SECONDS = 1e-4
SLOW_CALL_SECONDS = 0.05  # Such a call gains nothing from warm caches, so its first runs count too.
COLD_BYTES = 370e6
POOL_SPIN_SECONDS = 0.02
# Each library's own switch. Numba and ggml are never run under these.
AVX2_ONLY = {
    "NYBBLE_CPU": "x86-64-v3",
    "ATEN_CPU_CAPABILITY": "avx2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}
TARGETS: dict[str, dict[str, str]] = {"native": {}} | (
    {"AVX2": AVX2_ONLY} if platform.machine() == "x86_64" else {}
)

_library: Library
_calls: dict[str, Callable[[], Any]] = {}


def level_the_field(threads: int) -> None:
    """Gives every later worker the same CPUs, and an allocator that reuses memory on huge pages."""
    allocator = ctypes.util.find_library("jemalloc")
    if allocator is None:
        raise SystemExit(
            "The peers need jemalloc to do their best: install libjemalloc2, as `make bench` does."
        )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ["LD_PRELOAD"] = allocator
    os.environ["MALLOC_CONF"] = "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0"
    os.environ["OMP_PROC_BIND"] = (
        "true"  # Two threads that wake on one core spin away each other's time slices.
    )
    os.environ.setdefault("TORCH_LOGS", "-all")  # Its warnings would break up the tables.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # As a power of two. Its threads would spin beside Numba's.
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    os.environ["NYBBLE_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)


class Worker(ProcessPoolExecutor):
    def __init__(self, library: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _load, (library,))

    def run(
        self, job: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        """Runs one of the functions below, and waits until the library's threads have gone to sleep."""
        result = self.submit(job, *args, **kwargs).result()
        time.sleep(POOL_SPIN_SECONDS)
        return result


def sample(result: Any, to_numpy: Callable[[Any], Array] = np.asarray) -> list[Array]:
    """Rows from all over each array of a result, the first and last among them."""
    arrays = [to_numpy(part) for part in (result if isinstance(result, tuple) else [result])]
    rows = [a if a.ndim < 2 else _spread(a, 0, SAMPLED_ROWS) for a in arrays]
    return [
        a if a.size <= MOST_SAMPLED else _spread(a, int(np.argmax(a.shape)), SAMPLED_PLACES) for a in rows
    ]


def _spread(array: Array, axis: int, count: int) -> Array:
    places = np.unique(np.linspace(0, array.shape[axis] - 1, count, dtype=int))
    return array[(slice(None),) * axis + (places,)]


def _load(library: str) -> None:
    global _library
    _library = importlib.import_module(f"bench.libraries.with_{library}").LIBRARY


def version() -> str:
    return _library.version


def _in_turn(calls: list[Callable[[], Any]]) -> Callable[[], Any]:
    cycle = itertools.cycle(calls)
    return calls[0] if len(calls) == 1 else lambda: next(cycle)()


def _copies(inputs: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """Of a product's weights, until they cannot stay in any cache."""
    x, weights = inputs
    count = math.ceil(COLD_BYTES / sum(part.nbytes for part in flatten([weights])))
    return [(x, weights.copy()) for _ in range(count)]


def prepare(workload: str, case: Case) -> dict[str, list[Array] | str]:
    """Compiles each variant, and gives a sample of its result, or why there is none."""
    _calls.clear()
    outcomes: dict[str, list[Array] | str] = {}
    if not (variants := _library.implementations(workload)):
        return outcomes
    inputs = WORKLOADS[workload].inputs(case)
    copies = _copies(inputs) if case.cold else [inputs]
    for variant, function in variants.items():
        try:
            _calls[variant] = _in_turn([_library.bind(function, each) for each in copies])
            outcomes[variant] = sample(_library.split(_calls[variant]()), _library.to_numpy)
        except Exception as error:  # One peer's failure should not cost the rest of the table.
            outcomes[variant] = f"{type(error).__name__}: {error}".splitlines()[0]
    return outcomes


def _seconds_per_call(call: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    if isinstance(call, NativeLoop):
        call.repeat(repeats)
    else:
        for _ in range(repeats):
            call()
    return (time.perf_counter() - start) / repeats


def measure(variant: str, budget: float) -> float:
    return median_seconds(_calls[variant], budget)


def median_seconds(call: Callable[[], Any], budget: float) -> float:
    """Of a call, with the allocation and release of its result."""
    gc.disable()
    warming = [_seconds_per_call(call) for _ in range(2)]
    repeats = max(int(LEAST_SAMPLE_SECONDS / warming[-1]), 1)
    samples = warming if min(warming) > SLOW_CALL_SECONDS else []
    spent = sum(samples)
    while len(samples) < LEAST_SAMPLES or spent < budget * (1 if len(samples) >= ENOUGH_SAMPLES else 2):
        samples.append(_seconds_per_call(call, repeats))
        spent += samples[-1] * repeats
    gc.enable()
    return statistics.median(samples)


def first_calls(workload: str, cases: list[Case]) -> list[tuple[float, Mapping[str, int]]]:
    """For each case in turn, the time of the first call and what it added to the library's counters."""
    start = time.perf_counter()
    (function,) = _library.implementations(workload).values()
    parsing = time.perf_counter() - start
    figures: list[tuple[float, Mapping[str, int]]] = []
    for case in cases:
        call = _library.bind(function, WORKLOADS[workload].inputs(case))
        before = _library.counters()
        seconds = _seconds_per_call(call) + (0 if figures else parsing)
        figures.append((seconds, {name: count - before[name] for name, count in _library.counters().items()}))
    return figures
