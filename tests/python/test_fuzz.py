"""A seeded share of `make fuzz`, in the ordinary build."""

import os
import subprocess

import pytest

from mutations import mutations
from programs import programs
from seeds import ROOT, SEEDS

COUNT = int(os.environ.get("NYBBLE_TEST_MUTATIONS", 500))


def accepted(target, inputs, folder):
    """Whether each was. A fault fails the test, and names its file."""
    for i, data in enumerate(inputs):
        (folder / str(i)).write_bytes(data)
    command = [ROOT / "build" / "fuzz_replay", target, *map(str, range(len(inputs)))]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{folder / done.stdout.splitlines()[-1]}\n{done.stderr}"
    return [line.endswith("accepted") for line in done.stdout.splitlines()]


@pytest.mark.parametrize("target", SEEDS)
def test_mutated_files_are_read_or_refused(target, tmp_path):
    seeds = SEEDS[target]()
    # Inputs that all failed at once, or mutations that changed nothing, would test little.
    assert sum(accepted(target, seeds, tmp_path)) > len(seeds) / 4
    assert 0 < sum(accepted(target, list(mutations(seeds, COUNT)), tmp_path)) < COUNT


def test_senseless_programs_are_checked_or_refused(tmp_path):
    assert sum(accepted("source", programs(4 * COUNT, seed=1), tmp_path)) > COUNT / 4
