"""A rocRoller expression over a million argument sets: compiled, and evaluated one set at a time."""

import time

import numpy as np

from bench.report import Report, duration
from nybble import rocroller as rr

SETS = 1_000_000
# A million evaluations would take many seconds, so the first of them stand for all.
SINGLY_EVALUATED = 5_000
LEAD = 50


def launch_size() -> rr.Expression:
    """As rocRoller's GEMMs have it: tiles of 32 by 16, and 128 work-items for each."""
    rows, columns = rr.command_argument("rows", "Int64", 0), rr.command_argument("columns", "Int64", 8)
    return rr.convert((rows + 31) >> 5, "Int32") * rr.convert((columns + 15) >> 4, "Int32") * np.uint32(128)


def magic_division() -> rr.Expression:
    """n / d by libdivide's constants, which are worked out for each d."""
    n = rr.convert(rr.command_argument("n", "Int64", 0), "UInt32")
    d = rr.convert(rr.command_argument("d", "Int64", 8), "UInt32")
    high = rr.node("MultiplyHigh", n, rr.node("MagicMultiple", d))
    return (((n - high) >> 1) + high) >> rr.node("MagicShifts", d)


def run(report: Report) -> None:
    headings = ["Expression", "One by one", "Compiled", "Lead", "Target", ""]
    add_row = report.table("rocRoller expressions over a million argument sets", headings)
    blocks = np.random.default_rng(0).integers(2, 50_000, (SETS, 2))
    a, b = np.ascontiguousarray(blocks.T)
    cases = [
        ("launch size", launch_size(), -(-a // 32) * -(-b // 16) * 128),
        ("magic division", magic_division(), a // b),
    ]
    for name, expression, expected in cases:
        kernel = expression.compile()
        singles = [block.tobytes() for block in blocks[:SINGLY_EVALUATED]]
        expression.evaluate(singles[0])
        start = time.perf_counter()
        values = [expression.evaluate(block) for block in singles]
        singly = (time.perf_counter() - start) * SETS / len(singles)
        if not (np.array_equal(kernel(a, b), expected) and np.array_equal(values, expected[: len(values)])):
            report.note(f"nybble's {name} is wrong.")
            report.nybble_failed = True
            continue
        compiled = report.seconds(lambda: kernel(a, b))  # noqa: B023
        lead = singly / compiled
        verdict = report.verdict(lead >= LEAD)
        add_row(name, duration(singly), duration(compiled), f"{lead:.0f}x", f"{LEAD}x", verdict)
    report.note(f"One by one is the time of the first {SINGLY_EVALUATED:,} sets, scaled up.")
