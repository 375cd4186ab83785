"""The wide kernels through each way of calling nybble, beside the call from Python on NumPy arrays."""

import dataclasses
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import nybble as ny
from bench import worker
from bench.compare import Race, judge_of
from bench.libraries import INTERFACES, NYBBLE, with_nybble_built
from bench.report import Report, duration
from bench.sections import PROGRAM
from bench.workloads import Array, Case, Workload, wide

NUMPY, COMMAND, SCRIPT = "NumPy", "Command", "Script"
PROCESSES = {
    COMMAND: [str(PROGRAM), "run", str(wide.PATH)],
    SCRIPT: [sys.executable, "-m", "bench.script"],
}
# What each is compared with.
BASES = {**dict.fromkeys(INTERFACES.values(), NUMPY), COMMAND: SCRIPT}
COLUMNS = [NUMPY, *BASES, SCRIPT]
# There are over a thousand times to take, so each gets less than in other sections.
BUDGET_SHARE = 0.05
ROUNDS = 2

Times = dict[str, float]


def run_processes(program: Sequence[str], workload: Workload, files: Sequence[Mapping[Path, Array]]) -> float:
    """Seconds for a process a step. `files` has the inputs, and then the like of each step's results."""
    start = time.perf_counter()
    for step, (inputs, outputs) in zip(wide.steps_of(workload.name), itertools.pairwise(files), strict=True):
        words = [f"{path}:{ny.dtype(array.dtype)}" for path, array in inputs.items()]
        words += [word for path in outputs for word in ("-o", str(path))]
        subprocess.run([*program, step, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def on_files(report: Report, workload: Workload, case: Case) -> Times:
    values = with_nybble_built.values_between_steps(workload.name, workload.inputs(case))
    judge = judge_of(workload.name, case)
    times: Times = {}
    with tempfile.TemporaryDirectory(dir=PROGRAM.parent) as folder:
        files = [
            {Path(folder, f"{i}-{j}.npy"): v for j, v in enumerate(step)} for i, step in enumerate(values)
        ]
        for path, array in files[0].items():
            np.save(path, array)
        for _, (name, program) in itertools.product(range(ROUNDS), PROCESSES.items()):
            times[name] = min(times.get(name, np.inf), run_processes(program, workload, files))
            found = tuple(np.load(path, mmap_mode="r").view(like.dtype) for path, like in files[-1].items())
            if fault := judge.find_fault(worker.sample(found), is_peer=False):
                print(f"  ({name} is left out of {workload.name}: {fault})", flush=True)
                report.nybble_failed |= name == COMMAND
                return {}
            for path in itertools.chain(*files[1:]):
                path.unlink()
    return times


def one_table(
    report: Report, race: Race, workloads: Sequence[Workload], size: str, title: str
) -> dict[str, Times]:
    """Gives each interface's time over its base's, for each row."""
    add_row = report.table(f"Interfaces: {title}", ["Row", *COLUMNS])
    headings = {NYBBLE: NUMPY, **INTERFACES}
    ratios: dict[str, Times] = defaultdict(dict)
    for workload in workloads:
        case, _ = workload.goals[size]
        times = {headings[k]: v for k, v in report.timings(race, workload, case).libraries.items()}
        times |= on_files(report, workload, case)
        add_row(workload.name, *(duration(times.get(column)) for column in COLUMNS))
        for column, base in BASES.items():
            if column in times and base in times:
                ratios[column][workload.name] = times[column] / times[base]
    return ratios


def summarise(report: Report, tables: Mapping[str, Mapping[str, Times]]) -> None:
    add_row = report.table(
        "Interfaces in short", ["Case", "Interface", "Over", "Mean", "Worst", "In the row"]
    )
    for title, ratios in tables.items():
        for column, rows in ratios.items():
            worst = max(rows, key=rows.__getitem__)
            mean = statistics.geometric_mean(rows.values())
            add_row(title, column, BASES[column], f"{mean:.2f}x", f"{rows[worst]:.2f}x", worst)


def run(report: Report) -> None:
    workloads = [workload for workload in report.workloads if workload.family == "wide"]
    if not workloads:
        return
    brief = dataclasses.replace(report.race, rounds=ROUNDS, budget=BUDGET_SHARE * report.race.budget)
    tables = {}
    with tempfile.TemporaryDirectory() as folder:
        built = with_nybble_built.build([workload.name for workload in workloads], Path(folder))
        for target, limits in worker.TARGETS.items():
            with brief.afresh([NYBBLE, *INTERFACES], built | limits) as race:
                for size, word in [("wide", "large"), ("tiny", "tiny")]:
                    title = f"{word}, {target}"
                    tables[title] = one_table(report, race, workloads, size, title)
    summarise(report, tables)
