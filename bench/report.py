"""The sections of the benchmark's output."""

import math
import statistics
from collections.abc import Sequence

from bench import worker
from bench.compare import Race, Timings
from bench.libraries import NYBBLE, PEERS
from bench.workloads import ODD, ROUND, SMALL, WORKLOADS, Case, Workload

COLUMNS = {
    "torch": ["torch eager", "torch compiled", "torch by hand"],
    "jax": ["jax", "jax by hand"],
}
ODD_COST_LIMIT = 1.5
FIRST_CALL_LEAD = 2.0
FRESH_PROCESSES = 3


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def print_row(label: str, cells: Sequence[str], widths: Sequence[int]) -> None:
    print(f"{label:<16}", *(cell.rjust(w) for cell, w in zip(cells, widths, strict=False)), flush=True)


class Report:
    def __init__(self, race: Race) -> None:
        self.race = race
        self.verdicts: list[bool] = []
        self.nybble_failed = False

    def verdict(self, met: bool) -> str:
        self.verdicts.append(met)
        return "met" if met else "MISSED"

    def timings(self, race: Race, workload: Workload, case: Case) -> Timings:
        timings = race.run(workload, case)
        for variant, fault in timings.faults.items():
            print(f"  ({variant} is left out of {workload.name}: {fault})")
        self.nybble_failed |= NYBBLE in timings.faults
        return timings

    def throughput(self, workloads: Sequence[Workload], size: str) -> None:
        peers = [
            v for library in PEERS if library in self.race.workers for v in COLUMNS.get(library, [library])
        ]
        headings = [NYBBLE, *peers, "memory", "lead", "target", ""]
        widths = [max(len(heading) + 1, 8) for heading in headings]
        leads, shown = [], None
        for workload in (w for w in workloads if size in w.goals):
            case, target = workload.goals[size]
            if case != shown:
                print()
                print_row(str(case).replace(" transposed", ".T"), headings, widths)
                shown = case
            timings = self.timings(self.race, workload, case)
            cells = [duration(t) for t in (timings.nybble, *map(timings.peers.get, peers), timings.memory)]
            if timings.nybble and timings.peers:
                leads.append(min(timings.peers.values()) / timings.nybble)
                cells += [f"{leads[-1]:.2f}x", f"{target:.2f}x", self.verdict(leads[-1] >= target)]
            print_row(workload.name, cells, widths)
        if leads:
            print(
                f"Geometric mean of the lead over the fastest peer: {statistics.geometric_mean(leads):.2f}x"
            )

    def odd_sizes(self, workloads: Sequence[Workload]) -> None:
        widths = [10, 10, 17, 8, 8]
        print()
        print_row("nybble", [str(ODD), str(ROUND), "cost an element", "limit"], widths)
        for workload in workloads:
            odd, even = (self.timings(self.race.only(NYBBLE), workload, case).nybble for case in (ODD, ROUND))
            if odd and even:
                cost = odd / math.prod(ODD.shape) / (even / math.prod(ROUND.shape))
                cells = [f"{cost:.2f}x", f"{ODD_COST_LIMIT:.2f}x", self.verdict(cost <= ODD_COST_LIMIT)]
                print_row(workload.name, [duration(odd), duration(even), *cells], widths)

    def call_overhead(self) -> None:
        timings = self.timings(self.race.only(NYBBLE, *PEERS), WORKLOADS["add"], Case((16,)))
        times = {NYBBLE: timings.nybble, **timings.peers}
        print("\nA 16-element add:", ", ".join(f"{name} {duration(t)}" for name, t in times.items()))
        if timings.nybble and (eager := timings.peers.get("torch eager")):
            print(f"  no slower than torch eager: {self.verdict(timings.nybble <= eager)}")

    def first_call(self) -> None:
        first, resized, compilations = {}, {}, 0
        for library in self.race.only(NYBBLE, "jax").workers:
            runs = []
            for _ in range(FRESH_PROCESSES):
                with worker.Worker(library) as fresh:
                    runs.append(fresh.run(worker.first_calls, "softmax", [SMALL, Case((300, 1200))]))
            first[library], resized[library] = (min(run[i][0] for run in runs) for i in (0, 1))
            if library == NYBBLE:
                compilations = max(run[1][1]["compilations"] for run in runs)
        print("The first softmax of a process:", ", ".join(f"{k} {duration(t)}" for k, t in first.items()))
        if "jax" in first:
            print(f"  at most half of jax's: {self.verdict(FIRST_CALL_LEAD * first[NYBBLE] <= first['jax'])}")
        print("Then one of a new size:", ", ".join(f"{k} {duration(t)}" for k, t in resized.items()))
        print(f"  compiles nothing ({compilations} compilations): {self.verdict(compilations == 0)}")

    def allocations(self, workloads: Sequence[Workload]) -> None:
        extra = {}
        for workload in workloads:
            results = len(worker.sample(workload.reference(*workload.inputs(SMALL))))
            _, (_, counters) = self.race.workers[NYBBLE].run(
                worker.first_calls, workload.name, [SMALL, SMALL]
            )
            if counters["allocations"] > results:
                extra[workload.name] = counters["allocations"] - results
        print(
            "Buffers allocated besides the results:",
            ", ".join(f"{k} {n}" for k, n in extra.items()) or "none",
        )
        print(f"  each kernel allocates only its results: {self.verdict(not extra)}")
