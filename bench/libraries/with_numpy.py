"""NumPy with ml_dtypes, which is also the reference."""

import ml_dtypes
import numpy as np

from bench.libraries import Library, by_workload
from bench.workloads import WORKLOADS, dense, wide

TIMED = [*dense.ROWS, *wide.ROWS, WORKLOADS["f32_matmul"]]  # The other references are plain, not fast.
BLAS = np.show_config("dicts")["Build Dependencies"]["blas"]

LIBRARY = Library(
    f"{np.__version__} with ml_dtypes {ml_dtypes.__version__} and {BLAS['name']} {BLAS['version']}",
    by_workload({"numpy": {workload.name: workload.reference for workload in TIMED}}),
)
