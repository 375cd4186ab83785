"""Counters of the whole process."""

from typing import NamedTuple

from . import _native


class Statistics(NamedTuple):
    """What `ny.statistics` gives."""

    instantiations: int
    """Functions checked for a new kind of arguments."""
    compilations: int
    """Variants turned into machine code."""
    allocations: int
    """Buffers for results and temporaries, whether new or reused."""
    live_bytes: int
    """In those buffers now."""
    cached_bytes: int
    """Freed, and kept for reuse."""


def statistics() -> Statistics:
    """What the process has compiled and allocated so far."""
    return Statistics(*_native.statistics())
