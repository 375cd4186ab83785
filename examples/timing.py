"""The examples' stopwatch."""

import timeit
from collections.abc import Callable


def best_time(call: Callable[[], object]) -> float:
    """The least of a few timings, in seconds."""
    return min(timeit.repeat(call, number=1, repeat=5))
