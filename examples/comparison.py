"""What the examples of quantisation recipes share: some weights, and a table of errors and times."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from timing import best_time


def compare(recipes: dict[str, Callable[[NDArray], NDArray]], degrees_of_freedom: float) -> None:
    """Each recipe quantises and restores values from Student's t, whose tails fewer degrees make heavier."""
    x = np.random.default_rng(0).standard_t(degrees_of_freedom, (512, 2048)).astype(np.float32)
    for name, round_trip in recipes.items():
        decibels = 20 * np.log10(np.linalg.norm(x) / np.linalg.norm(round_trip(x) - x))
        seconds = best_time(lambda round_trip=round_trip: round_trip(x))
        print(f"{name:16} {decibels:6.2f} dB of signal over error, in {seconds * 1e3:.2f} ms")
