"""Times nybble beside its peers, and says which of its targets it meets."""

import argparse
import contextlib
import os
import pkgutil
import platform
import re
from pathlib import Path

from bench import results, worker
from bench.compare import Race
from bench.libraries import AVX2, MEMORY, NYBBLE, PEERS
from bench.report import Report
from bench.sections import SECTIONS
from bench.workloads import WORKLOADS

ROWS = [name for name, workload in WORKLOADS.items() if workload.goals]
YARDSTICKS = [MEMORY, AVX2] if "AVX2" in worker.TARGETS else [MEMORY]


def parse_options() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    for flag, choices, count in [
        ("rows", ROWS, "+"),
        ("sections", list(SECTIONS), "+"),
        ("peers", [*PEERS, *YARDSTICKS], "*"),
    ]:
        described = ", ".join(choices) + ("; with none, only nybble is timed" if count == "*" else "")
        parser.add_argument(
            f"--{flag}", nargs=count, choices=choices, default=choices, metavar="NAME", help=described
        )
    parser.add_argument("--threads", type=int, choices=range(1, cpus + 1), default=cpus, metavar="N")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--seconds", type=float, default=0.1, help="for one variant in one round")
    parser.add_argument("--checkpoint-gb", type=float, default=4, help="the size that `converting` converts")
    parser.add_argument("--markdown", type=Path, default="build/benchmark.md", metavar="FILE")
    parser.add_argument("--json", type=Path, default=results.DEFAULT_PATH, metavar="FILE")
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
        markdown = stack.enter_context(options.markdown.open("w"))
        report = Report(Race(workers, options.rounds, options.seconds), workloads, markdown)
        report.checkpoint_gb, report.results_path = options.checkpoint_gb, options.json
        report.note(
            f"{cpu_name()}, {options.threads} threads, target {os.environ.get('NYBBLE_CPU', 'native')}."
        )
        print(f"Load average {os.getloadavg()[0]:.1f} at the start; other work spoils the figures.")
        for section in options.sections:
            pkgutil.resolve_name(SECTIONS[section])(report)
        if report.verdicts:
            report.note(f"\n{sum(report.verdicts)} of {len(report.verdicts)} targets met.")
    print(f"The same in Markdown: {options.markdown}")
    return int(report.nybble_failed)


if __name__ == "__main__":
    raise SystemExit(main())
