"""Makes the performance page's table and plot from the results that the benchmark saved."""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench import results
from bench.report import duration
from bench.results import Result, Results
from bench.workloads import WORKLOADS

# The background is transparent, and each of these has a contrast of about 4 with both white and black.
INK, BLUE, ORANGE = "#767d86", "#2f81f7", "#d2620f"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "nybble",  # The same results give the same file.
    "font.size": 8,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"], INK),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64]
INCHES_A_ROW = 0.15


class Group(NamedTuple):
    title: str
    sizes: tuple[str, str]
    """The one that stays in cache, and the one that does not."""

    def rows(self, saved: Results) -> dict[str, list[Result | None]]:
        found = {row: [saved.get(size, {}).get(row) for size in self.sizes] for row in WORKLOADS}
        return {row: pair for row, pair in found.items() if any(pair)}


GROUPS = [
    Group("Casts, quantisers and products", ("small", "large")),
    Group("Kernels from model code", ("tiny", "wide")),
]


def cells(result: Result | None) -> list[str]:
    return (
        [duration(result.seconds).replace("us", "µs"), result.peer, f"{result.lead:.2f}x"]
        if result
        else [""] * 3
    )


def table(saved: Results) -> Iterator[list[str]]:
    yield ["Workload", "In cache", "Fastest peer", "Lead", "Large", "Fastest peer", "Lead"]
    yield ["---", *["--:", "---", "--:"] * 2]
    for group in GROUPS:
        if not (rows := group.rows(saved)):
            continue
        means = [f"**{group.title}: geometric mean**"]
        for column in zip(*rows.values(), strict=True):
            leads = [result.lead for result in column if result]
            means += ["", "", f"**{statistics.geometric_mean(leads):.2f}x**" if leads else ""]
        yield means
        for row, (small, large) in rows.items():
            yield [f"`{row}`", *cells(small), *cells(large)]


def draw_group(axes: Axes, title: str, rows: dict[str, list[Result | None]]) -> None:
    for side, (label, marker, colour) in enumerate([("in cache", "o", BLUE), ("large", "D", ORANGE)]):
        points = {place: result.lead for place, pair in enumerate(rows.values()) if (result := pair[side])}
        axes.plot(
            list(points.values()), list(points), marker, color=colour, markersize=4 - side / 2, label=label
        )
    axes.set_title(title, fontweight="bold", fontsize=9)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.axvline(1, color=INK, linewidth=1)
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.tick_params(length=0)


def plot(saved: Results, path: Path) -> None:
    groups = {group.title: rows for group in GROUPS if (rows := group.rows(saved))}
    leads = [each.lead for rows in groups.values() for pair in rows.values() for each in pair if each]
    with matplotlib.rc_context(STYLE):
        figure = Figure((9, 1 + INCHES_A_ROW * max(map(len, groups.values()))), layout="constrained")
        for axes, (title, rows) in zip(
            figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True
        ):
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
            axes.set_xlim(min(*leads, 1) / 1.2, max(*leads, 1) * 1.2)
            axes.set_xlabel("nybble's lead over the fastest peer")
            draw_group(axes, title, rows)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.page", description=__doc__)
    parser.add_argument("--json", type=Path, default=results.DEFAULT_PATH, metavar="FILE")
    parser.add_argument("--plot", type=Path, default="docs/performance.svg", metavar="FILE")
    options = parser.parse_args()
    if not options.json.exists():
        parser.error(f"there is no {options.json}; `make bench` writes it")
    saved = results.load(options.json)
    if not any(group.rows(saved) for group in GROUPS):
        parser.error(f"{options.json} has no results of the sections small, large, tiny or wide")
    plot(saved, options.plot)
    for row in table(saved):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
