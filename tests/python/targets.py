"""Chooses what kernels are compiled for, within one process."""

import contextlib
import functools
import os
from pathlib import Path
from unittest import mock

X86_LEVELS = {
    "x86-64": {"sse2"},
    "x86-64-v2": {"sse4_2", "ssse3", "popcnt"},
    "x86-64-v3": {"avx2", "fma", "f16c", "bmi2"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@functools.cache
def runs_here(cpu):
    return cpu == "native" or X86_LEVELS[cpu] <= set(Path("/proc/cpuinfo").read_text().split())


@contextlib.contextmanager
def compiling_for(cpu="native", schedule=None):
    """Code that is already compiled stays as it is."""
    with mock.patch.dict(os.environ, NYBBLE_CPU=cpu, NYBBLE_SCHEDULE=schedule or cpu):
        yield
