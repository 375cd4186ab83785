"""NumPy with ml_dtypes, which is also the reference."""

import ml_dtypes
import numpy as np

from bench.libraries import Library
from bench.workloads import WORKLOADS

LIBRARY = Library(
    f"{np.__version__} with ml_dtypes {ml_dtypes.__version__}",
    lambda workload: {"numpy": WORKLOADS[workload].reference},
)
