"""nybble against itself."""

import math

from bench.libraries import NYBBLE
from bench.report import Report, duration
from bench.workloads import ODD, ROUND, Case, Workload

ODD_COST_LIMIT = 1.5


def time_alone(report: Report, workload: Workload, case: Case) -> float | None:
    return report.timings(report.race.only(NYBBLE), workload, case).nybble


def odd_sizes(report: Report) -> None:
    add_row = report.table("Odd sizes", ["Row", str(ODD), str(ROUND), "Cost an element", "Limit", ""])
    for workload in (w for w in report.workloads if w.family == "dense"):
        odd, even = (time_alone(report, workload, case) for case in (ODD, ROUND))
        if odd and even:
            cost = odd / math.prod(ODD.shape) / (even / math.prod(ROUND.shape))
            cells = [f"{cost:.2f}x", f"{ODD_COST_LIMIT}x", report.verdict(cost <= ODD_COST_LIMIT)]
            add_row(workload.name, duration(odd), duration(even), *cells)
