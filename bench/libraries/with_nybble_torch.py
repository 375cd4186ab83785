"""nybble on PyTorch's tensors and, as by default, on PyTorch's threads."""

import dataclasses
import os

from bench.libraries import with_nybble, with_torch

os.environ.pop("NYBBLE_THREADS", None)

LIBRARY = dataclasses.replace(
    with_torch.LIBRARY, implementations=lambda workload: {"on torch": with_nybble.kernel_for(workload)}
)
