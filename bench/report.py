"""What a section is given: ways to time things, and to write its figures as text and as Markdown at once."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from bench import worker
from bench.compare import Race, Timings
from bench.workloads import Case, Workload

LABEL_WIDTH, CELL_WIDTH = 24, 8


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def print_row(headings: Sequence[str], cells: Sequence[str]) -> None:
    padded = (
        cell.rjust(max(len(h) + 1, CELL_WIDTH)) for h, cell in zip(headings[1:], cells[1:], strict=False)
    )
    print(cells[0].ljust(LABEL_WIDTH), *padded, flush=True)


class Report:
    checkpoint_gb: float
    results_path: Path

    def __init__(self, race: Race, workloads: Sequence[Workload], markdown: TextIO) -> None:
        self.race = race
        self.workloads = workloads
        self.verdicts: list[bool] = []
        self.nybble_failed = False
        self._markdown = markdown
        self._named: set[str] = set()

    def note(self, text: str) -> None:
        print(text, flush=True)
        print(f"\n{text.strip()}", file=self._markdown, flush=True)

    def markdown_table(self, title: str, headings: Sequence[str]) -> Callable[..., None]:
        """Gives the function that adds a row of cells. The last of them may be left out."""

        def add_row(*cells: str) -> None:
            filled = [*cells, *[""] * (len(headings) - len(cells))]
            print("|", " | ".join(filled), "|", file=self._markdown, flush=True)

        print(f"\n### {title}\n", file=self._markdown)
        add_row(*headings)
        add_row(*["---"] * len(headings))
        return add_row

    def text_table(self, title: str, headings: Sequence[str]) -> Callable[..., None]:
        print(f"\n{title}")
        print_row(headings, headings)
        return lambda *cells: print_row(headings, cells)

    def table(self, title: str, headings: Sequence[str]) -> Callable[..., None]:
        """The same table in both forms."""
        forms = [self.text_table(title, headings), self.markdown_table(title, headings)]

        def add_row(*cells: str) -> None:
            for form in forms:
                form(*cells)

        return add_row

    def verdict(self, met: bool) -> str:
        """Counts a target, and gives the word for it."""
        self.verdicts.append(met)
        return "met" if met else "MISSED"

    def seconds(self, call: Callable[[], object]) -> float:
        """The time of a call in this process, taken as a workload's is."""
        measure = functools.partial(worker.median_seconds, call, self.race.budget)
        return min(measure() for _ in range(self.race.rounds))

    def name_versions(self, race: Race) -> None:
        """Of the libraries that have not been named yet. A library is loaded only when a section needs it."""
        jobs = {k: w.submit(worker.version) for k, w in race.workers.items() if k not in self._named}
        self._named |= jobs.keys()
        if jobs:
            self.note("; ".join(f"{name} {job.result()}" for name, job in jobs.items()) + ".")

    def timings(self, race: Race, workload: Workload, case: Case) -> Timings:
        timings = race.run(workload, case)
        for variant, fault in timings.faults.items():
            print(f"  ({variant} is left out of {workload.name}: {fault})", flush=True)
        self.nybble_failed |= timings.nybble_failed
        return timings
