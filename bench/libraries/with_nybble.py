"""nybble through its Python interface, on NumPy arrays."""

from pathlib import Path

import nybble as ny
from bench.libraries import Function, Library

SOURCE = Path(__file__).with_name("kernels.ny").read_text()


def implementations(workload: str) -> dict[str, Function]:
    return {"nybble": getattr(ny.compile(SOURCE), workload)}


LIBRARY = Library(ny.__version__, implementations, counters=lambda: ny.statistics()._asdict())
