"""Generated code gives the interpreter's bits, at every thread count and on every x86 level.

NYBBLE_TEST_SEEDS sets how many kernels each combination runs. `python test_random_kernels.py FIRST COUNT`
runs chosen seeds in one process.
"""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nybble as ny
from random_kernels import LAYOUTS, Argument, generate

SEEDS = int(os.environ.get("NYBBLE_TEST_SEEDS", "12"))
THREADS = [1, 2, 5]
X86_LEVELS = {
    "x86-64": set(),
    "x86-64-v2": {"sse4_2", "ssse3", "popcnt"},
    "x86-64-v3": {"avx2", "fma", "f16c", "bmi2"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}
CPUS = ["", *X86_LEVELS]  # The first is this machine's own.


def environment(cpu, threads):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if cpu and (platform.machine() != "x86_64" or not X86_LEVELS[cpu] <= flags):
        pytest.skip(f"this machine does not run {cpu}")
    package_folder = str(Path(ny.__file__).parent.parent)
    return {**os.environ, "PYTHONPATH": package_folder, "NYBBLE_CPU": cpu, "NYBBLE_THREADS": str(threads)}


def difference(expected, actual):
    expected, actual = np.asarray(expected), np.asarray(actual)
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
    codes = f"u{expected.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = np.isnan(expected.astype(float)) & np.isnan(actual.astype(float))
    wrong = (expected.view(codes) != actual.view(codes)) & ~both_nan
    if not wrong.any():
        return None
    first = np.argwhere(wrong)[0]
    return f"{wrong.sum()} differ from {first} on: {actual[wrong][:4]}, not {expected[wrong][:4]}"


def faults_in_call(kernel, call, number):
    arguments = [argument.make() for argument in call]
    try:
        expected = kernel.interpret(*arguments)
    except ny.Error:
        if number == 0:
            raise
        return
    layout = LAYOUTS[call[0].seed % len(LAYOUTS)]
    out = (
        tuple(Argument(ny.dtype(x.dtype).name, x.shape, layout, 0).make() for x in expected)
        if number == 2
        else None
    )
    for wanted, result in zip(expected, kernel(*arguments, out=out), strict=True):
        if fault := difference(wanted, result):
            yield f"call {number}{f' with {layout} out' if out else ''}: {fault}"


def fault_in(case):
    try:
        kernel = ny.compile(case.source()).f
        return next(
            (fault for i, call in enumerate(case.calls) for fault in faults_in_call(kernel, call, i)), None
        )
    except (ny.Error, ny.InternalError) as error:
        return f"{type(error).__name__}: {error}"


def run_seeds(first, count):
    """Reports each fault with the shortest start of its kernel that shows one."""
    faults = 0
    for seed in range(first, first + count):
        print(f"seed {seed}", file=sys.stderr, flush=True)
        case = generate(seed)
        if fault_in(case):
            case = next(filter(fault_in, map(case.returning, case.statements)), case)
            print(f"# Seed {seed}: {fault_in(case)}\n{case}", flush=True)
            faults += 1
    return faults


def check_seeds(first, variables):
    command = [sys.executable, __file__, str(first), str(SEEDS)]
    run = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if run.returncode < 0:
        seed = int(re.findall(r"^seed (\d+)", run.stderr, re.M)[-1])
        pytest.fail(f"# Seed {seed}: signal {-run.returncode}\n{generate(seed)}", pytrace=False)
    if run.returncode > 0:
        pytest.fail(run.stdout or run.stderr, pytrace=False)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("cpu", CPUS)
def test_random_kernels(cpu, threads):
    check_seeds(
        1_000_000 * (CPUS.index(cpu) * len(THREADS) + THREADS.index(threads)), environment(cpu, threads)
    )


@pytest.mark.parametrize(("schedule", "first"), [("icelake-server", 20_000_000), ("aarch64", 21_000_000)])
def test_the_loops_of_other_processors(schedule, first):
    check_seeds(first, {**environment("", 2), "NYBBLE_SCHEDULE": schedule})


if __name__ == "__main__":
    sys.exit(1 if run_seeds(*map(int, sys.argv[1:])) else 0)
