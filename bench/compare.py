"""Times one workload in several libraries, leaving out any that computes the wrong thing."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np

from bench import worker
from bench.libraries import AVX2, MEMORY, NYBBLE, PEERS
from bench.workloads import WORKLOADS, Array, Case, Workload

CONTENDER_MARGIN = 4  # A peer this many times slower than the fastest is not timed again.


@dataclass
class Timings:
    """Seconds a call."""

    nybble: float | None = None
    nybble_variant: str = NYBBLE
    """The fastest, where it has several."""
    avx2: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    memory: float | None = None
    libraries: dict[str, float] = field(default_factory=dict)
    """The fastest variant's, for each."""
    faults: dict[str, str] = field(default_factory=dict)
    nybble_failed: bool = False


class Judge:
    """Compares samples of results with the right answer."""

    def __init__(self, workload: Workload, case: Case) -> None:
        inputs = workload.inputs(case)
        self.workload = workload
        self.expected = worker.sample(workload.reference(*inputs))
        self.unrounded = worker.sample(workload.leeway.unrounded(*inputs)) if workload.leeway else []

    def find_fault(self, found: list[Array], is_peer: bool) -> str | None:
        if [part.shape for part in found] != [part.shape for part in self.expected]:
            return "its results have the wrong shapes"
        for part, right in zip(found, self.expected, strict=True):
            is_codes = part.dtype.kind == "u" and part.itemsize == right.itemsize
            is_codes |= part.dtype.kind == right.dtype.kind == "i"  # JAX's indices have 32 bits.
            if part.dtype != right.dtype and not is_codes:
                return f"it gives {part.dtype}, not {right.dtype}"
        if is_peer and self.workload.leeway:
            answers, tolerance = self.unrounded, self.workload.leeway.tolerance
        else:
            answers, tolerance = self._values(self.expected), self.workload.tolerance
        for values, answer in zip(self._values(found), answers, strict=True):
            error = np.linalg.norm(values - answer) / np.linalg.norm(answer)
            if not error <= tolerance:
                return f"its relative error is {error:.1e}"
        return None

    def _values(self, parts: list[Array]) -> list[Array]:
        typed = [
            part if part.dtype.kind == "i" else part.view(right.dtype)
            for part, right in zip(parts, self.expected, strict=True)
        ]
        decode = self.workload.decode
        return [part.astype(np.float64) for part in ([decode(*typed)] if decode else typed)]


@functools.cache
def judge_of(workload: str, case: Case) -> Judge:
    """Several sections time the same cases, and NumPy is slow to give the right answers."""
    return Judge(WORKLOADS[workload], case)


@dataclass(frozen=True)
class Race:
    workers: Mapping[str, worker.Worker]
    rounds: int
    budget: float
    """Seconds for one variant in one round."""

    def only(self, *libraries: str) -> "Race":
        return Race({k: v for k, v in self.workers.items() if k in libraries}, self.rounds, self.budget)

    @contextlib.contextmanager
    def afresh(self, libraries: Iterable[str], environment: Mapping[str, str]) -> Iterator["Race"]:
        """The same race between new processes. They, and any other that is started, get this environment."""
        with mock.patch.dict(os.environ, environment), contextlib.ExitStack() as stack:
            yield replace(
                self, workers={name: stack.enter_context(worker.Worker(name)) for name in libraries}
            )

    def run(self, workload: Workload, case: Case) -> Timings:
        """Each time is the lowest of the rounds' medians. Libraries take turns, and so share any noise."""
        timings = Timings()
        libraries = self._prepare(workload, case, timings)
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
        fastest = {
            libraries[variant]: variant for variant in sorted(best, key=best.__getitem__, reverse=True)
        }
        timings.libraries = {library: best[variant] for library, variant in fastest.items()}
        timings.nybble, timings.avx2, timings.memory = map(timings.libraries.get, (NYBBLE, AVX2, MEMORY))
        timings.nybble_variant = fastest.get(NYBBLE, NYBBLE)
        return timings

    def _prepare(self, workload: Workload, case: Case, timings: Timings) -> dict[str, str]:
        """The library of each variant that gives the right answer."""
        jobs = {name: w.submit(worker.prepare, workload.name, case) for name, w in self.workers.items()}
        judge = judge_of(workload.name, case)
        libraries = {}
        for library, job in jobs.items():
            for variant, outcome in job.result().items():
                if isinstance(outcome, str):
                    fault: str | None = outcome
                else:
                    fault = None if library == MEMORY else judge.find_fault(outcome, library in PEERS)
                if fault:
                    timings.faults[variant] = fault
                    timings.nybble_failed |= library not in (*PEERS, MEMORY)
                else:
                    libraries[variant] = library
        return libraries
