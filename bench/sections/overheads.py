"""What a call costs besides its loops."""

from collections.abc import Mapping

from bench import worker
from bench.libraries import NYBBLE, PEERS
from bench.report import Report, duration
from bench.workloads import SMALL, WORKLOADS, Case

FIRST_CALL_LEAD = 2.0
FRESH_PROCESSES = 3


def listed(times: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items())


def call_overhead(report: Report) -> None:
    timings = report.timings(report.race.only(NYBBLE, *PEERS), WORKLOADS["add"], Case((16,)))
    report.note(f"\nA 16-element add: {listed({NYBBLE: timings.nybble, **timings.peers})}.")
    if timings.nybble and (eager := timings.peers.get("torch eager")):
        report.note(f"  No slower than torch eager: {report.verdict(timings.nybble <= eager)}.")


def first_call(report: Report) -> None:
    first, resized, compilations = {}, {}, 0
    for library in report.race.only(NYBBLE, "jax").workers:
        runs = []
        for _ in range(FRESH_PROCESSES):
            with worker.Worker(library) as fresh:
                runs.append(fresh.run(worker.first_calls, "softmax", [SMALL, Case((300, 1200))]))
        first[library], resized[library] = (min(run[i][0] for run in runs) for i in (0, 1))
        if library == NYBBLE:
            compilations = max(run[1][1]["compilations"] for run in runs)
    report.note(f"The first softmax of a process: {listed(first)}.")
    if "jax" in first:
        report.note(
            f"  At most half of jax's: {report.verdict(FIRST_CALL_LEAD * first[NYBBLE] <= first['jax'])}."
        )
    report.note(f"Then one of a new size: {listed(resized)}.")
    report.note(f"  Compiles nothing ({compilations} compilations): {report.verdict(compilations == 0)}.")


def allocations(report: Report) -> None:
    extra = {}
    for workload in report.workloads:
        if workload.family == "wide" or any(case.batch for case, _ in workload.goals.values()):
            continue  # A product may pack its operands, and other kernels need several passes.
        results = len(worker.sample(workload.reference(*workload.inputs(SMALL))))
        results += workload.name.endswith("to_nvfp4")  # Its tensor scale.
        results += "_to_mxfp" in workload.name or "_to_nvfp" in workload.name  # Its shape, of no bytes.
        _, (_, counters) = report.race.workers[NYBBLE].run(worker.first_calls, workload.name, [SMALL, SMALL])
        if counters["allocations"] > results:
            extra[workload.name] = counters["allocations"] - results
    found = ", ".join(f"{name} {count}" for name, count in extra.items()) or "none"
    report.note(f"Buffers allocated besides the results: {found}.")
    report.note(f"  Each kernel allocates only its results: {report.verdict(not extra)}.")


def run(report: Report) -> None:
    call_overhead(report)
    first_call(report)
    allocations(report)
