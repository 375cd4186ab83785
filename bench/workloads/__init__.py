"""What is timed: each workload's inputs, its right answer, and the lead that nybble aims for.

To add a row, describe it in one of the modules here and implement it in any of those under `libraries/`.
"""

from bench.workloads import dense, scaled, wide
from bench.workloads.base import LARGE, ODD, ROUND, SMALL, Array, Case, Workload

__all__ = ["LARGE", "ODD", "ROUND", "SMALL", "WORKLOADS", "Array", "Case", "Workload"]

WORKLOADS = {workload.name: workload for workload in [*dense.ROWS, *scaled.ROWS, *wide.ROWS]}
