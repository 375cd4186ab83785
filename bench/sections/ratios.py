"""nybble against itself."""

import math

from bench.libraries import NYBBLE
from bench.report import Report, duration
from bench.workloads import LARGE, ODD, ROUND, SMALL, WORKLOADS, Case, Workload

ODD_COST_LIMIT = 1.5
OWN_RECIPE_LIMIT = 1.2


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


def own_recipe(report: Report) -> None:
    add_row = report.table("A user's own MXFP4 quantiser", ["Size", "Own", "Built-in", "Ratio", "Limit", ""])
    for case in (LARGE, SMALL):
        own, built_in = (time_alone(report, WORKLOADS[name], case) for name in ("own_mxfp4", "f32_to_mxfp4"))
        if own and built_in:
            ratio = own / built_in
            cells = [f"{ratio:.2f}x", f"{OWN_RECIPE_LIMIT}x", report.verdict(ratio <= OWN_RECIPE_LIMIT)]
            add_row(str(case), duration(own), duration(built_in), *cells)
