"""Times one workload in several libraries, leaving out any that computes the wrong thing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bench import worker
from bench.libraries import AVX2, MEMORY, NYBBLE, PEERS
from bench.workloads import Array, Case, Workload

CONTENDER_MARGIN = 4  # A peer this many times slower than the fastest is not timed again.


@dataclass
class Timings:
    """Seconds a call."""

    nybble: float | None = None
    avx2: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    memory: float | None = None
    faults: dict[str, str] = field(default_factory=dict)


def find_fault(found: list[Array], expected: list[Array], tolerance: float) -> str | None:
    if [part.shape for part in found] != [part.shape for part in expected]:
        return "its results have the wrong shapes"
    for part, right in zip(found, expected, strict=True):
        is_codes = part.dtype.kind == "u" and part.itemsize == right.itemsize
        if part.dtype != right.dtype and not is_codes:
            return f"it gives {part.dtype}, not {right.dtype}"
        exact = right.astype(np.float64)
        error = np.linalg.norm(part.view(right.dtype).astype(np.float64) - exact) / np.linalg.norm(exact)
        if not error <= tolerance:
            return f"its relative error is {error:.1e}"
    return None


@dataclass(frozen=True)
class Race:
    workers: Mapping[str, worker.Worker]
    rounds: int
    budget: float
    """Seconds for one variant in one round."""

    def only(self, *libraries: str) -> "Race":
        return Race({k: v for k, v in self.workers.items() if k in libraries}, self.rounds, self.budget)

    def run(self, workload: Workload, case: Case) -> Timings:
        """Each time is the lowest of the rounds' medians. Libraries take turns, and so share any noise."""
        timings = Timings()
        libraries = self._prepare(workload, case, timings.faults)
        best: dict[str, float] = {}
        for _ in range(self.rounds):
            for variant, library in libraries.items():
                is_peer = library in PEERS
                if is_peer and best.get(variant, 0) > CONTENDER_MARGIN * min(
                    timings.peers.values(), default=np.inf
                ):
                    continue
                seconds = self.workers[library].run(worker.measure, variant, self.budget)
                best[variant] = min(best.get(variant, np.inf), seconds)
                if is_peer:
                    timings.peers[variant] = best[variant]
        timings.nybble, timings.avx2 = best.get(NYBBLE), best.get(AVX2)
        timings.memory = min((best[v] for v in best if libraries[v] == MEMORY), default=None)
        return timings

    def _prepare(self, workload: Workload, case: Case, faults: dict[str, str]) -> dict[str, str]:
        """The library of each variant that gives the right answer."""
        jobs = {name: w.submit(worker.prepare, workload.name, case) for name, w in self.workers.items()}
        expected = worker.sample(workload.reference(*workload.inputs(case)))
        libraries = {}
        for library, job in jobs.items():
            for variant, outcome in job.result().items():
                if isinstance(outcome, str):
                    faults[variant] = outcome
                elif library != MEMORY and (fault := find_fault(outcome, expected, workload.tolerance)):
                    faults[variant] = fault
                else:
                    libraries[variant] = library
        return libraries
