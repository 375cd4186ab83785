"""Derives the constants of the standard library's elementary functions, and prints them as nybble source.

Usage: python tools/derive_coefficients.py > stdlib/coefficients.ny
"""

import itertools
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp

Real = Any  # mpmath declares no types.
GRID_POINTS = 1200
LINE_LENGTH = 110

mp.prec = 256


@dataclass(frozen=True)
class Fit:
    """A polynomial P that should equal `target` on an interval, with `weight` times its error kept least."""

    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: Real
    high: Real
    terms: int


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The places of `count` largest errors whose signs alternate."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit) -> tuple[list[Real], Real]:
    """The minimax coefficients, highest degree first, and their weighted error."""
    middle, radius = (fit.low + fit.high) / 2, (fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS)]
    targets, weights = [fit.target(t) for t in grid], [abs(fit.weight(t)) for t in grid]
    peaks = [(3 * k + 1) * GRID_POINTS // (3 * fit.terms + 3) for k in range(fit.terms + 1)]
    while True:
        rows = [
            [grid[i] ** power for power in reversed(range(fit.terms))] + [(-1) ** k / weights[i]]
            for k, i in enumerate(peaks)
        ]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in peaks])
        errors = [
            w * (mp.polyval(coefficients, t) - y) for t, y, w in zip(grid, targets, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst <= 1.001 * abs(level):
            return coefficients, worst
        peaks = alternating_peaks(errors, fit.terms + 1)


def exp_fit(radius: Real, terms: int, log_base: Real = 1) -> Fit:
    return Fit(
        lambda r: mp.expm1(r * log_base) / r, lambda r: r / mp.exp(r * log_base), -radius, radius, terms
    )


def expm1_fit(terms: int) -> Fit:
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -HALF_LN2, HALF_LN2, terms)


def atanh_fit(known: int, terms: int) -> Fit:
    """What remains of 2 atanh(s) / s, in z = s^2, past the `known` first terms of its series."""

    def target(z: Real) -> Real:
        head = sum(2 * z**k / (2 * k + 1) for k in range(known))
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - head) / z**known

    return Fit(target, lambda z: z**known / 2, 0, mp.mpf("0.1716") ** 2, terms)


def erf_fit(limit: Real, terms: int) -> Fit:
    return Fit(lambda a: -mp.log(mp.erfc(a)) / a - 1, lambda a: a * mp.erfc(a) / mp.erf(a), 0, limit, terms)


def normal_tail_fit(limit: Real, terms: int) -> Fit:
    def target(v: Real) -> Real:
        a = 4 / v - 4
        return mp.ncdf(-a) * mp.exp(a * a / 2) * (a + 4)

    return Fit(target, lambda v: 1 / target(v), mp.mpf(4) / (limit + 4), 1, terms)


def sine_fit(unit: Real, radius: Real, terms: int) -> Fit:
    def target(z: Real) -> Real:
        return mp.sin(unit * mp.sqrt(z)) / mp.sqrt(z)

    return Fit(target, lambda z: 1 / target(z), 0, mp.mpf(radius) ** 2, terms)


def cosine_fit(unit: Real, radius: Real, terms: int) -> Fit:
    return Fit(lambda z: (mp.cos(unit * mp.sqrt(z)) - 1) / z, lambda z: z, 0, mp.mpf(radius) ** 2, terms)


HALF_LN2 = mp.mpf("0.3467")  # With room for the rounding of the quotient that picks the interval.

# Name, meaning, and the fits for f32 and f64.
PAIRS = [
    ("_EXP", "e^r = 1 + r P(r), for |r| <= ln(2) / 2", exp_fit(HALF_LN2, 5), exp_fit(HALF_LN2, 11)),
    ("_EXP_WIDE", "e^r = 1 + r P(r), for |r| <= ln(2)", exp_fit(2 * HALF_LN2, 7), exp_fit(2 * HALF_LN2, 13)),
    ("_EXP2", "2^f = 1 + f P(f), for |f| <= 1/2", exp_fit(0.5, 5, mp.ln2), exp_fit(0.5, 11, mp.ln2)),
    ("_EXPM1", "e^r = 1 + r + r^2 P(r), for |r| <= ln(2) / 2", expm1_fit(5), expm1_fit(11)),
    ("_ATANH", "2 atanh(s) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt(8)", atanh_fit(1, 3), atanh_fit(1, 7)),
    ("_ERF", "erfc(a) = e^-(a + a P(a)), until erf(a) rounds to 1", erf_fit(4, 8), erf_fit(6, 23)),
    (
        "_NORMAL_TAIL",
        "Phi(-a) = e^(-a^2 / 2) P(4 / (a + 4)) / (a + 4), until it underflows",
        normal_tail_fit(15, 9),
        normal_tail_fit(39, 22),
    ),
]

# Polynomials that are only evaluated in f64.
SINGLES = [
    ("_ATANH_TAIL", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2), for |s| <= 3 - sqrt(8)", atanh_fit(2, 8)),
    ("_SIN_HALF_TURNS", "sin(pi f) = f P(f^2), for |f| <= 17/32", sine_fit(mp.pi, 17 / 32, 5)),
    ("_SIN_QUARTER_TURNS", "sin(pi f / 2) = f P(f^2), for |f| <= 1/2", sine_fit(mp.pi / 2, 0.5, 7)),
    ("_COS_QUARTER_TURNS", "cos(pi f / 2) = 1 + f^2 P(f^2), for |f| <= 1/2", cosine_fit(mp.pi / 2, 0.5, 7)),
]


def literal(value: Real, dtype: type[np.floating[Any]] = np.float64) -> str:
    return str(dtype(float(value)))


def two_parts(value: Real, dtype: type[np.floating[Any]] = np.float64) -> list[str]:
    return [literal(value, dtype), literal(value - float(dtype(float(value))), dtype)]


def wrapped(items: Iterable[str], opening: str = "", closing: str = "") -> str:
    text = opening + ", ".join(items) + closing + ","
    return textwrap.fill(
        text, LINE_LENGTH, initial_indent=" " * 4, subsequent_indent=" " * (4 + len(opening))
    )


def emit(name: str, comment: str, rows: Iterable[str]) -> None:
    print("", *textwrap.wrap(comment, LINE_LENGTH, initial_indent="# ", subsequent_indent="# "), sep="\n")
    print(f"{name} = (", *rows, ")", sep="\n")


def emit_polynomials() -> None:
    for name, meaning, *fits in PAIRS:
        (single, single_error), (double, double_error) = map(remez, fits)
        rows = [[literal(c, np.float32) for c in single], [literal(c) for c in double]]
        comment = f"{meaning}. Relative error {float(single_error):.1e} and {float(double_error):.1e}."
        emit(name, comment, (wrapped(row, "(", ")") for row in rows))
    for name, meaning, fit in SINGLES:
        coefficients, error = remez(fit)
        emit(name, f"{meaning}. Relative error {float(error):.1e}.", [wrapped(map(literal, coefficients))])


@mp.workprec(1400)  # type: ignore[untyped-decorator]
def emit_constants() -> None:
    for name, meaning, value in ("_LN2", "ln(2)", mp.ln2), ("_LOG10_2", "log10(2)", mp.log10(2)):
        rows = [wrapped(two_parts(value, dtype), "(", ")") for dtype in (np.float32, np.float64)]
        emit(name, f"{meaning} as a sum of two floats.", rows)

    rows = [wrapped(["0.0", *two_parts(1 / mp.pi)], "(", ")")]
    for last_place in (27, 53, 79):
        modulus = mp.ldexp(2, -last_place)
        residue = 1 / mp.pi - modulus * mp.nint(1 / mp.pi / modulus)
        rows.append(wrapped([literal(2 ** (last_place + 23)), *two_parts(residue)], "(", ")"))
    comment = (
        "Rows of (bound, high, low): x (high + low) = x / pi modulo 2, for an f32 x of at least `bound`."
    )
    emit("_INVERSE_PI_RESIDUES", comment, rows)

    words = (int(mp.ldexp(1 / mp.pi, 64 * i)) % 2**64 for i in range(-1, 20))
    comment = "The bits of 1 / pi, after two words of zeros before the binary point."
    emit("_INVERSE_PI_WORDS", comment, [wrapped(f"0x{word:016X}" for word in words)])


if __name__ == "__main__":
    print("# Written by tools/derive_coefficients.py. Polynomials are minimax fits, highest degree first.")
    print("# Where there are two rows, the first is for f32 and the second for f64.")
    emit_polynomials()
    emit_constants()
