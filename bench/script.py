"""The peer of `nybble run`: a process that maps the same files, computes with NumPy and saves.

It takes the same words: `KERNEL INPUT.npy:DTYPE... -o OUTPUT.npy...`.
"""

import sys
from typing import Any

import numpy as np

from bench.workloads import wide


def load(word: str) -> Any:
    path, _, dtype = word.rpartition(":")
    return np.asarray(np.load(path, mmap_mode="r")).view(wide.DTYPES.get(dtype, dtype))


if __name__ == "__main__":
    kernel, *words = sys.argv[1:]
    inputs, outputs = words[: words.index("-o")], words[words.index("-o") + 1 :: 2]
    for path, result in zip(outputs, wide.as_tuple(wide.NUMPY[kernel](*map(load, inputs))), strict=True):
        np.save(path, result)
