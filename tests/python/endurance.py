"""Repeats a workload, and prints how the heap's bytes, Python's objects, the mappings and the RSS grew."""

import contextlib
import ctypes
import gc
import mmap
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nybble as ny
from nybble import f32

X = np.ones((2, 32), np.float32)
OUT = np.empty_like(X)
TYPES = """
import nybble as ny
from typing import NamedTuple

class Pair(NamedTuple):
    low: int
    high: int

class Tree(ny.Data):
    class Node:
        pair{0}: Pair
        children: "Forest"

class Forest(ny.Data):
    class Empty: pass
    class More:
        first: Tree
        rest: "Forest"

def leaf(n: int): return Tree.Node(Pair(n, {0}), Forest.Empty())
"""


class Range(NamedTuple):
    low: object
    high: object


@ny.kernel
def mixed(x, index: int):
    return Range(x.min(), x[index]), ny.quantize(x, "mxfp4"), ny.List.of(index)


def calls(turn):
    ny.add(X, turn, out=OUT)
    assert mixed(X, 1)[1].qdata.shape == (2, 16)
    with contextlib.suppress(ny.CallError):
        mixed(X, 2)


def compiled(turn):
    source = f"import nybble as ny\ndef k{turn}(x: ny.f32['m', 'n{turn}']): return x * {turn}"
    assert next(iter(ny.compile(source)))(X)[0, 0] == turn


def decorated(turn):
    weights = np.full(32, turn, np.float32)

    class Scaled(NamedTuple):
        values: f32["m", 32]

    @ny.kernel
    def scaled(x: f32["m", 32]):
        return Scaled(x * weights)

    assert scaled(X).values[0, 0] == turn


def types(turn):
    class Chain(ny.Data):
        class End:
            pass

        class Link:
            rest: "Chain"

    assert Chain.Link(Chain.End()).rest == Chain.End()
    assert ny.compile(TYPES.format(turn)).leaf.interpret(1)._fields()[0].high == turn


class HeapCounts(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def usage():
    sys._clear_type_cache()  # It keeps the last few thousand names that were looked up.
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapCounts
    counts = mallinfo().counts
    mapped, in_use = counts[4], counts[7]
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return np.array([mapped + in_use, sys.getallocatedblocks(), mappings, resident])


def repeat(workload, turns):
    for turn in turns:
        workload(turn)
    return usage()


if __name__ == "__main__":
    workload, count = globals()[sys.argv[1]], int(sys.argv[2])
    warm_up = min(count // 2, 1000)
    usage()
    before = repeat(workload, range(warm_up))
    print(*repeat(workload, range(warm_up, warm_up + count)) - before)
