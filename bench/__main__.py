"""Times nybble beside its peers, and says which of its targets it meets."""

import argparse
import contextlib
import os
import platform
import re
from pathlib import Path

from bench import worker
from bench.compare import Race
from bench.libraries import MEMORY, NYBBLE, PEERS
from bench.report import Report
from bench.workloads import WORKLOADS

ROWS = [name for name, workload in WORKLOADS.items() if workload.goals]
SIZES = list(dict.fromkeys(size for workload in WORKLOADS.values() for size in workload.goals))
SECTIONS = [*SIZES, "odd", "overheads"]


def parse_options() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    for flag, choices, count in [
        ("rows", ROWS, "+"),
        ("sizes", SECTIONS, "+"),
        ("peers", [*PEERS, MEMORY], "*"),
    ]:
        described = ", ".join(choices) + ("; with none, only nybble is timed" if count == "*" else "")
        parser.add_argument(
            f"--{flag}", nargs=count, choices=choices, default=choices, metavar="NAME", help=described
        )
    parser.add_argument("--threads", type=int, choices=range(1, cpus + 1), default=cpus, metavar="N")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--seconds", type=float, default=0.1, help="for one variant in one round")
    return parser.parse_args()


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> int:
    options = parse_options()
    workloads = [WORKLOADS[name] for name in options.rows]
    worker.level_the_field(options.threads)
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(worker.Worker(name)) for name in [NYBBLE, *options.peers]}
        print(f"{cpu_name()}, {options.threads} threads, target {os.environ.get('NYBBLE_CPU', 'native')}")
        print(f"Load average {os.getloadavg()[0]:.1f} at the start; other work spoils the figures")
        print(", ".join(f"{name} {w.run(worker.version)}" for name, w in workers.items()))
        report = Report(Race(workers, options.rounds, options.seconds))
        for section in options.sizes:
            if section == "odd":
                report.odd_sizes(workloads)
            elif section == "overheads":
                report.call_overhead()
                report.first_call()
                report.allocations(workloads)
            else:
                report.throughput(workloads, section)
    if report.verdicts:
        print(f"\n{sum(report.verdicts)} of {len(report.verdicts)} targets met.")
    return int(report.nybble_failed)


if __name__ == "__main__":
    raise SystemExit(main())
