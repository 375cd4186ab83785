"""The leads that were measured, kept as JSON so that the page can be drawn without timing anything."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

DEFAULT_PATH = Path("build/benchmark.json")


@dataclass(frozen=True)
class Result:
    case: str
    seconds: float
    peer: str
    """The fastest."""
    peer_seconds: float

    @property
    def lead(self) -> float:
        return self.peer_seconds / self.seconds


Results = dict[str, dict[str, Result]]
"""By size, and then by workload."""


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    return {size: {row: Result(**each) for row, each in rows.items()} for size, rows in saved.items()}


def record(path: Path, size: str, row: str, result: Result) -> None:
    """Keeps the file's other results, so that sections can be run one at a time."""
    results = load(path) if path.exists() else {}
    results.setdefault(size, {})[row] = result
    path.write_text(json.dumps(results, default=asdict, indent=1))
