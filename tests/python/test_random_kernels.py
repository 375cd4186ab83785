"""Generated code gives the interpreter's bits, at every thread count and on every x86 level.

This is the quick share of `make sweep`. NYBBLE_TEST_SEEDS sets how many kernels run for each test.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nybble as ny
import sweep_kernels
from random_cases import Argument, Case

# By default, each target with each thread count.
SEEDS = int(os.environ.get("NYBBLE_TEST_SEEDS", len(sweep_kernels.TARGETS) * len(sweep_kernels.THREADS)))


def run_python(*arguments):
    variables = {**os.environ, "PYTHONPATH": f"{Path(ny.__file__).parents[1]}:{Path(__file__).parent}"}
    return subprocess.run(
        [sys.executable, *arguments], env=variables, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("first", [1_000_000, 2_000_000])
def test_random_kernels(first):
    run = run_python(sweep_kernels.__file__, str(first), str(SEEDS))
    if run.returncode != 0:
        pytest.fail(run.stdout + run.stderr, pytrace=False)
    assert run.stdout.endswith(f"{SEEDS} kernels, 0 faults\n")


def flips_a_bit(out):
    out.view(np.uint32)[2, 4] ^= 1


def writes_past_a_row(out):
    np.lib.stride_tricks.as_strided(out, (3, 6))[0, 5] = 0


@pytest.mark.parametrize(
    ("spoil", "words"), [(flips_a_bit, "1 differ from [2 4]"), (writes_past_a_row, "between the elements")]
)
def test_a_fault_would_be_seen(spoil, words):
    def run(kernel, arguments, out):
        kernel(*arguments, out=out)
        spoil(*out)
        return out

    case = Case(("p0",), {}, ("-p0",), ((Argument("f32", (3, 5), "dense", 0, whole=True),),), out="padded")
    assert sweep_kernels.fault_in(case) is None
    assert words in sweep_kernels.fault_in(case, run)


def test_a_crash_costs_one_seed():
    script = (
        "import os, sweep_kernels\n"
        "sweep_kernels.fault_of_seed = lambda seed: os.kill(os.getpid(), 9) if seed == 2 else None\n"
        "sweep_kernels.sweep(range(5))"
    )
    output = run_python("-c", script).stdout
    assert "# Seed 2," in output and output.endswith("5 kernels, 1 faults\n")
