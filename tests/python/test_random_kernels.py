"""Generated code gives the interpreter's bits, at every thread count and on every x86 level.

This is the quick share of `make sweep`. NYBBLE_TEST_SEEDS sets how many kernels run for each test.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import nybble as ny
import sweep_kernels

# By default, each target with each thread count.
SEEDS = int(os.environ.get("NYBBLE_TEST_SEEDS", len(sweep_kernels.TARGETS) * len(sweep_kernels.THREADS)))


@pytest.mark.parametrize("first", [1_000_000, 2_000_000])
def test_random_kernels(first):
    command = [sys.executable, sweep_kernels.__file__, str(first), str(SEEDS)]
    variables = {**os.environ, "PYTHONPATH": str(Path(ny.__file__).parent.parent)}
    run = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        pytest.fail(run.stdout + run.stderr, pytrace=False)
    assert run.stdout.endswith(f"{SEEDS} kernels, 0 faults\n")
