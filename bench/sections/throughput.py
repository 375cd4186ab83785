"""Each workload's time in nybble and in its peers."""

import statistics
from collections import defaultdict

from bench import results, worker
from bench.compare import Race, Timings
from bench.libraries import NYBBLE, PEERS
from bench.report import Report, duration

COLUMNS = {
    "torch": ["torch eager", "torch compiled", "torch by hand"],
    "jax": ["jax", "jax by hand"],
}
WIDE_LIBRARIES = (NYBBLE, "torch", "jax", "numpy")
AVX2_LIMIT = 2.5
AVX2_HEADING = f"x86-64-v3 over native (limit {AVX2_LIMIT}x)"


def column_time(timings: Timings, column: str) -> float | None:
    """A variant such as "ggml (repacked)" shares the column of "ggml", which shows the faster."""
    return min((t for variant, t in timings.peers.items() if variant.split(" (")[0] == column), default=None)


def throughput(report: Report, race: Race, size: str, title: str, saved_as: str = "") -> None:
    workloads = [workload for workload in report.workloads if size in workload.goals]
    if not workloads:
        return
    report.name_versions(race)
    peers = [v for library in PEERS if library in race.workers for v in COLUMNS.get(library, [library])]
    in_full = report.text_table(title, ["", NYBBLE, *peers, "memory", "lead", "target", "", "v3/native", ""])
    in_short = report.markdown_table(
        title, ["Row", "Size", NYBBLE, "Fastest peer", "Its time", "Lead", "Target", AVX2_HEADING]
    )
    leads = defaultdict(list)
    for workload in workloads:
        case, target = workload.goals[size]
        timings = report.timings(race, workload, case)
        fastest = min(timings.peers, key=timings.peers.__getitem__, default="-")
        lead = verdict = slowdown = slowdown_verdict = ""
        if timings.nybble and timings.peers:
            ratio = timings.peers[fastest] / timings.nybble
            leads[workload.family].append(ratio)
            result = results.Result(str(case), timings.nybble, fastest, timings.peers[fastest])
            results.record(report.results_path, saved_as or size, workload.name, result)
            lead, verdict = f"{ratio:.2f}x", report.verdict(ratio >= target)
        if timings.nybble and timings.avx2:
            ratio = timings.avx2 / timings.nybble
            slowdown, slowdown_verdict = f"{ratio:.2f}x", report.verdict(ratio <= AVX2_LIMIT)
        times = [timings.nybble, *(column_time(timings, peer) for peer in peers), timings.memory]
        in_full(
            workload.name, *map(duration, times), lead, f"{target:.3g}x", verdict, slowdown, slowdown_verdict
        )
        in_short(
            f"`{workload.name}`",
            str(case),
            duration(timings.nybble) + timings.nybble_variant.removeprefix(NYBBLE),
            fastest,
            duration(timings.peers.get(fastest)),
            lead,
            f"{target:.3g}x {verdict}",
            f"{slowdown} {slowdown_verdict}",
        )
    if len(leads) > 1:
        leads["in all"] = [lead for family in leads.values() for lead in family]
    if leads:
        means = (f"{statistics.geometric_mean(v):.2f}x {k} ({len(v)} rows)" for k, v in leads.items())
        report.note(f"Geometric mean of the lead over the fastest peer: {', '.join(means)}.")


def large(report: Report) -> None:
    throughput(report, report.race, "large", "Large")


def small(report: Report) -> None:
    throughput(report, report.race, "small", "In cache")


def transposed(report: Report) -> None:
    throughput(report, report.race, "transposed", "Transposed")


def wide(report: Report) -> None:
    throughput(report, report.race.only(*WIDE_LIBRARIES), "wide", "Other kernels, large")


def tiny(report: Report) -> None:
    throughput(report, report.race.only(*WIDE_LIBRARIES), "tiny", "Other kernels, tiny")


def avx2(report: Report) -> None:
    """`wide` and `tiny` again, with every library held to AVX2."""
    if "AVX2" not in worker.TARGETS:
        return
    with report.race.afresh(report.race.only(*WIDE_LIBRARIES).workers, worker.AVX2_ONLY) as race:
        throughput(report, race, "wide", "Other kernels, large, all on AVX2", saved_as="wide on AVX2")
        throughput(report, race, "tiny", "Other kernels, tiny, all on AVX2", saved_as="tiny on AVX2")
