"""Sends all 2^32 f32 patterns through the compiled cast to each built-in dtype, in each fixed mode.

Rounding is monotonic, so if the exact model gives one code at both ends of a run of patterns, that is the
code of the whole run. The model is thus asked only beside the thresholds. A dtype of over 16 bits has too
many, and there each pattern's value is worked out in f64, which is exact.
"""

import argparse
import sys

import numpy as np

import nybble as ny
from cast_model import BUILT_IN_FLOATS, F32, F64, INTEGERS, MODES, Bool, Float, cast_kernel, rounds_away
from targets import compiling_for, runs_here

DTYPES = {each.name: each for each in [*BUILT_IN_FLOATS, *INTEGERS, Bool(), F32, F64]}
CPUS = ["native", "x86-64-v3"]
CHUNK = 1 << 17  # Patterns at a time: they stay in cache, and have one sign and one exponent.
CHUNKS = 2**32 // CHUNK
RAMP = np.arange(CHUNK, dtype=np.uint32)


def casts_to(target):
    """Modes, and whether to saturate. Into an integer every cast does, and nothing rounds into the rest."""
    if target in INTEGERS:
        return [*((mode, False) for mode in MODES), ("toward_zero", True)]
    modes = MODES if target in BUILT_IN_FLOATS else MODES[:1]
    return [(mode, saturate) for mode in modes for saturate in (False, True)]


def thresholds(target):
    """The patterns at which a code may change: at and after each value and each tie."""
    points = np.zeros(1)
    if target.bits <= 16 and isinstance(target, Float):
        values = target.magnitude(np.arange(target.largest + 2))
        points = np.concatenate([points, values, (values[1:] + values[:-1]) / 2])
    elif target.bits <= 16:
        points = np.arange(2 ** (target.bits + 1)) / 2
    with np.errstate(over="ignore"):
        patterns = np.append(points, np.inf).astype(np.float32).view(np.uint32).astype(np.int64)
    patterns = np.concatenate([patterns, patterns + 1])
    return np.concatenate([patterns, patterns + F32.sign_bit])


class Expected:
    """The exact codes of some chunks."""

    def __init__(self, target, chunks):
        self.target = target
        firsts = thresholds(target)
        self.firsts = np.union1d(chunks * CHUNK, firsts[np.isin(firsts // CHUNK, chunks)])
        ends = np.minimum(np.append(self.firsts[1:], 2**32), (self.firsts // CHUNK + 1) * CHUNK)
        self.lengths = ends - self.firsts
        encode = target.encoder(F32.decode(np.stack([self.firsts, ends - 1])))
        self.codes = {cast: encode(*cast) for cast in casts_to(target)}

    def of_chunk(self, chunk):
        """For each cast in turn."""
        runs = slice(*self.firsts.searchsorted([chunk * CHUNK, (chunk + 1) * CHUNK]))
        known = {}
        for (mode, _), codes in self.codes.items():
            at_first, at_last = codes[0, runs], codes[1, runs]
            is_stepped = at_first.tobytes() == at_last.tobytes()
            key = at_first.tobytes() if is_stepped else mode
            if key not in known:
                known[key] = (
                    at_first.repeat(self.lengths[runs]) if is_stepped else self.one_by_one(chunk, mode)
                )
            yield known[key]

    def one_by_one(self, chunk, mode):
        """Only for finite values in the target's range, whose ends are also the ends of chunks."""
        assert self.target.bits > 16
        sign, magnitude = divmod(chunk * CHUNK, F32.sign_bit)
        first, second = map(float, F32.magnitude(np.array([magnitude, magnitude + 1])))
        size = first + RAMP * (second - first)
        if isinstance(self.target, Float):
            return (-size if sign else size).astype(self.target.dtype.dtype).view(self.target.storage)
        codes = size.astype(self.target.storage)
        if second - first < 1:
            codes += rounds_away(mode, size - np.floor(size), codes & 1 == 1, np.bool_(sign))
        return -codes if sign else codes


def compiled(target, cast, cpu, out):
    kernel = cast_kernel(F32, [(target, *cast)])
    with compiling_for(cpu):
        kernel(RAMP, out=(out,))  # Later calls are of this class, and so run this code.
    return kernel


def faults_of(target, chunks, cpus):
    """The first of each cast on each processor."""
    patterns, found = np.empty_like(RAMP), np.empty(CHUNK, target.storage)
    casts, expected = casts_to(target), Expected(target, chunks)
    kernels = {cast: {cpu: compiled(target, cast, cpu, found) for cpu in cpus} for cast in casts}
    faults = {}
    for chunk in chunks.tolist():
        np.add(RAMP, chunk * CHUNK, out=patterns)
        for cast, wanted in zip(casts, expected.of_chunk(chunk), strict=True):
            for cpu, kernel in kernels[cast].items():
                kernel(patterns, out=(found,))
                if (found.view(np.uint64) == wanted.view(np.uint64)).all():
                    continue
                for i in np.flatnonzero(target.canonical(found) != wanted)[:1]:
                    fault = f"{patterns[i]:#010x} gives {found[i]:#x}, not {wanted[i]:#x}"
                    faults.setdefault(f"{target.name}, {cast[0]}, saturate={cast[1]}, on {cpu}", fault)
    return [f"{cast}: {fault}" for cast, fault in faults.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES), metavar="DTYPE")
    parser.add_argument("--cpus", nargs="+", default=list(filter(runs_here, CPUS)), metavar="CPU")
    options, faults = parser.parse_args(), 0
    ny.set_thread_count(1)
    for target in map(DTYPES.get, options.dtypes):
        found = faults_of(target, np.arange(CHUNKS), options.cpus)
        faults += len(found)
        summary = (
            f"{target.name}: {len(casts_to(target))} casts on {', '.join(options.cpus)}; {len(found)} faults"
        )
        print(*found, summary, sep="\n", flush=True)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
