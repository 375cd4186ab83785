"""A seeded share of `make fuzz`, in the ordinary build."""

import os
import subprocess

import pytest

from mutations import mutations
from seeds import ROOT, SEEDS

COUNT = int(os.environ.get("NYBBLE_TEST_MUTATIONS", 300))


@pytest.mark.parametrize("target", SEEDS)
def test_mutated_files_are_read_or_refused(target, tmp_path):
    seeds = SEEDS[target]()
    inputs = [*seeds, *mutations(seeds, COUNT)]
    for i, data in enumerate(inputs):
        (tmp_path / str(i)).write_bytes(data)
    command = [ROOT / "build" / "fuzz_replay", target, *map(str, range(len(inputs)))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{tmp_path / done.stdout.splitlines()[-1]}\n{done.stderr}"
    # Mutations that all failed at once, or changed nothing, would test little.
    accepted = [line.endswith("accepted") for line in done.stdout.splitlines()]
    assert sum(accepted[: len(seeds)]) > len(seeds) / 3
    assert 0 < sum(accepted[len(seeds) :]) < COUNT
