"""Runs libFuzzer on each target in turn. Its corpus and what it finds stay in build/fuzz."""

import argparse
import os
import subprocess
import sys

from mutations import mutations, words_of
from seeds import ROOT, SEEDS

FOLDER = ROOT / "build" / "fuzz"
LONGEST_WORD = 40
MUTATED_SEEDS = 300


def prepare(target):
    """Writes the seeds, and a dictionary of their words."""
    seeds, corpus = SEEDS[target](), FOLDER / target
    corpus.mkdir(parents=True, exist_ok=True)
    for i, data in enumerate([*seeds, *mutations(seeds, MUTATED_SEEDS)]):
        (corpus / f"seed-{i}").write_bytes(data)
    words = [word for word in words_of(seeds) if 1 < len(word) <= LONGEST_WORD]
    dictionary = corpus.with_suffix(".dict")
    dictionary.write_text("".join(f'"{word.decode()}"\n' for word in words))
    return [f"-dict={dictionary}", corpus]


def fuzz(target, seconds):
    options = [f"-max_total_time={seconds}", "-timeout=120", "-rss_limit_mb=4096", "-print_final_stats=1"]
    command = [
        ROOT / "build" / "fuzz_guided",
        *options,
        f"-artifact_prefix={FOLDER / target}-",
        *prepare(target),
    ]
    log = FOLDER / f"{target}.log"
    with log.open("w") as output:
        status = subprocess.call(command, stderr=output, env=os.environ | {"NYBBLE_FUZZ_TARGET": target})
    lines = log.read_text(errors="replace").splitlines()
    print(f"{target}: {f'a fault; see {log}' if status else next(x for x in lines if x.startswith('Done '))}")
    return status == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=SEEDS, default=SEEDS)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    arguments = parser.parse_args()
    results = [fuzz(target, arguments.seconds) for target in arguments.targets]
    sys.exit(not all(results))
