"""nybble again, compiling for a CPU without AVX-512."""

import dataclasses
import os

from bench.libraries import AVX2, NYBBLE, with_nybble

os.environ["NYBBLE_CPU"] = "x86-64-v3"

LIBRARY = dataclasses.replace(
    with_nybble.LIBRARY,
    version="is nybble under NYBBLE_CPU=x86-64-v3",
    implementations=lambda workload: {
        name.replace(NYBBLE, AVX2): variant for name, variant in with_nybble.implementations(workload).items()
    },
)
