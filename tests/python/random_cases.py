"""A random kernel and its calls, as data that prints as a program which repeats them."""

import ctypes
import math
import mmap
import re
from dataclasses import dataclass, replace

import numpy as np

import nybble as ny

LAYOUTS = ["dense"] * 5 + ["permuted", "permuted", "scattered", "padded", "misaligned"]
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 3e38, 0.5, -2.5]
UNTOUCHED = 0xA5  # Every byte that lies between or beside the elements.

protect = ctypes.CDLL(None).mprotect
protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fenced_bytes(count, at_end):
    """They lie against a page that cannot be read, so that a step outside them is a crash."""
    length = -(-count // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, length + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for fence in (0, mmap.PAGESIZE + length):
        assert protect(pages.ctypes.data + fence, mmap.PAGESIZE, 0) == 0
    return pages[mmap.PAGESIZE + (length - count if at_end else 0) :][:count]


def lay_out(dtype, shape, layout, rng):
    """An array with no values yet, and all the memory that it spans."""
    rank = len(shape)
    order = rng.permutation(rank) if layout in ("permuted", "scattered") else range(rank)
    steps = rng.choice([1, 1, -1, 2, -3], rank).tolist() if layout == "scattered" else [1] * rank
    extents = [shape[i] * abs(steps[i]) + (3 if layout == "padded" else 0) for i in order]
    offset = int(layout == "misaligned")
    at_end = not offset and rng.random() < 0.8
    memory = fenced_bytes(offset + math.prod(extents) * dtype.itemsize, at_end)
    memory[:] = UNTOUCHED
    whole = memory[offset:].view(dtype).reshape(extents).transpose(np.argsort(order))
    return whole[(*(slice(None, None, step) for step in steps), ...)][(*map(slice, shape), ...)], memory


@dataclass(frozen=True)
class Argument:
    """A tensor that `make` rebuilds from these fields alone."""

    dtype: str
    shape: tuple
    layout: str
    seed: int
    format: str | None = None  # The block format that it is quantised to.
    whole: bool = False  # Whether its elements are whole numbers of at most 64, whose products sum exactly.

    def make(self):
        rng = np.random.default_rng(self.seed)
        with np.errstate(all="ignore"):
            x = np.asarray(self.elements(rng)).astype(ny.dtype(self.dtype).dtype, copy=False)
        if self.format:
            quantised = ny.quantize.interpret(x, self.format)
            return ny.repack.interpret(quantised) if self.layout == "repacked" else quantised
        if self.layout == "packed":
            return ny.Tensor(x).copy(packed=True)
        if self.layout == "broadcast" and x.ndim:
            return np.broadcast_to(x[(slice(None),) * rng.integers(x.ndim) + (slice(0, 1),)], x.shape)
        codes, _ = lay_out(np.dtype(f"u{x.itemsize}"), x.shape, self.layout, rng)
        codes[...] = x.view(codes.dtype)
        return codes.view(x.dtype)

    def elements(self, rng):
        kind, count = ny.dtype(self.dtype).kind, math.prod(self.shape)
        if self.whole:
            shifts = rng.integers(0, 4, count // 24 + 1).repeat(24)[:count]  # So that scales differ.
            return (rng.integers(-8, 8, count) << shifts).reshape(self.shape)
        if kind == "bool":
            truths = rng.integers(0, 2, count, np.uint8) * rng.integers(1, 256, count, np.uint8)
            return truths.view(bool).reshape(self.shape)
        if kind != "float":
            limit = [10, 1000, 2**63][rng.integers(3)]
            return rng.integers(-limit, limit, self.shape)
        x = rng.standard_normal(count, "f8" if self.dtype == "f64" else "f4") * 2.0 ** int(
            rng.integers(-3, 5)
        )
        if specials := rng.binomial(count, [0, 0, 0.001, 0.1][rng.integers(4)]):
            x[rng.integers(0, count, specials)] = rng.choice(SPECIALS, specials)
        return (abs(x) if self.dtype == "float8_e8m0fnu" else x).reshape(self.shape)


def names_in(text):
    """Of parameters and of the variables that statements define."""
    return set(re.findall(r"\b[pv]\d+", text))


@dataclass(frozen=True)
class Case:
    parameters: tuple
    statements: dict  # The lines that define each variable.
    results: tuple
    calls: tuple = ()  # The arguments of each. The first is valid; the others may break a rule of shapes.
    out: str | None = None  # The layout of the tensors that the calls pass as `out`.

    def source(self):
        lines = "\n".join([*self.statements.values(), f"return {', '.join(self.results)},"])
        body = re.sub("^", "    ", lines, flags=re.M)
        return f"import nybble as ny\ndef f({', '.join(self.parameters)}):\n{body}\n"

    def returning(self, *results):
        """Without the statements and parameters that the results do not need."""
        needed = names_in(" ".join(results))
        for name, lines in reversed(self.statements.items()):
            if name in needed:
                needed |= names_in(lines)
        used = [i for i, parameter in enumerate(self.parameters) if names_in(parameter) <= needed]
        return replace(
            self,
            parameters=tuple(self.parameters[i] for i in used),
            statements={name: lines for name, lines in self.statements.items() if name in needed},
            results=results,
            calls=tuple(tuple(call[i] for i in used) for call in self.calls),
        )

    def __str__(self):
        calls = "".join(f"f({', '.join(f'{each}.make()' for each in call)})\n" for call in self.calls)
        return f'f = ny.compile("""\n{self.source()}""").f\n{calls}'
