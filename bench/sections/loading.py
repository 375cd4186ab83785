"""Loading takes time in proportion to the file."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import nybble as ny
from bench.report import Report, duration
from nybble import rocroller as rr

GROWTH, LIMIT = 10, 12


def module(count: int) -> ny.Module:
    body = (
        '(x: ny.f32["m", "n"]):\n    y = x * x + {}\n    return ny.bf16(y / y.sum(axis=-1, keepdims=True))\n'
    )
    return ny.compile(
        "import nybble as ny\n" + "".join(f"\n\ndef f{i}{body.format(i)}" for i in range(count))
    )


def tables(count: int) -> object:
    generator = np.random.default_rng(0)
    return tuple(generator.standard_normal(256, np.float32) for _ in range(count))


def expression(count: int) -> rr.Expression:
    terms = [rr.command_argument(f"a{i}", "Int64", 8 * i) * i for i in range(count)]
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    return terms[0]


def save_expression(tree: rr.Expression, path: Path) -> None:
    path.write_text(tree.dumps())


def run(report: Report) -> None:
    headings = ["File", "Size", "Time", "10x size", "Time", "Ratio", "Limit", ""]
    add_row = report.table("Loading a file, and one ten times as large", headings)
    cases: list[tuple[str, Callable[[int], object], int, Callable[..., None], Callable[[Path], object]]] = [
        ("module.yaml", module, 100, ny.save, ny.load),
        ("module.json", module, 100, ny.save, ny.load),
        ("tables.yaml", tables, 50, ny.save, ny.load),
        ("tables.json", tables, 50, ny.save, ny.load),
        ("rocroller.yaml", expression, 500, save_expression, rr.load),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, make, count, save, load in cases:
            path, cells, times = Path(folder, name), [], []
            for size in (count, GROWTH * count):
                save(make(size), path)
                times.append(report.seconds(functools.partial(load, path)))
                cells += [f"{path.stat().st_size / 1000:.0f} KB", duration(times[-1])]
            ratio = times[1] / times[0]
            add_row(name, *cells, f"{ratio:.1f}", str(LIMIT), report.verdict(ratio <= LIMIT))
