"""What describes a workload."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    """Of the input, or of a product's weights."""
    transposed: bool = False
    batch: int = 0
    """The rows of a product's other operand."""
    cold: bool = False
    """Whether calls cycle through enough copies of the weights to leave the cache."""

    def __str__(self) -> str:
        notes = (" transposed" if self.transposed else "") + (f", batch {self.batch}" if self.batch else "")
        return "x".join(map(str, self.shape)) + notes

    def gaussian(self, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
        if self.transposed:
            return _gaussian(self.shape[::-1], seed).astype(dtype).T
        return _gaussian(self.shape, seed).astype(dtype)

    def vector(self, seed: int) -> Array:
        return _gaussian(self.shape[-1:], seed)


@functools.lru_cache(maxsize=8)
def _gaussian(shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@dataclass(frozen=True)
class Leeway:
    """A looser check for peers, which may use another scale rule or round their activations."""

    unrounded: Callable[..., Array]
    tolerance: float


@dataclass(frozen=True)
class Workload:
    name: str
    inputs: Callable[[Case], tuple[Any, ...]]
    reference: Callable[..., Any]
    """Gives an array or a tuple of them, in the dtypes that every implementation must give."""
    tolerance: float
    """Of the relative L2 error."""
    goals: Mapping[str, tuple[Case, float]]
    """For each size, by name: the case, and how many times faster than the fastest peer nybble should be."""
    family: str = "dense"
    leeway: Leeway | None = None
    decode: Callable[..., Array] | None = None
    """From the parts of a result to the values that are compared."""


LARGE, SMALL = Case((4096, 4096)), Case((256, 1024))
ODD, ROUND = Case((1000, 3001)), Case((1024, 3072))


def single(dtype: DTypeLike) -> Callable[[Case], tuple[Array]]:
    return lambda case: (case.gaussian(dtype),)
