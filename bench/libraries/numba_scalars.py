"""Numba's settings, and the scalar functions that its loops share."""

from collections.abc import Callable

import llvmlite.binding
import numba
import numpy as np

from bench.libraries import Function
from bench.libraries.bit_tricks import Operations

# LLVM otherwise leaves the upper half of AVX-512's registers unused.
if (features := llvmlite.binding.get_host_cpu_features()).get("avx512f"):
    numba.config.CPU_FEATURES = features.flatten() + ",-prefer-256-bit"

exact: Callable[[Function], Function] = numba.njit(error_model="numpy")
fast: Callable[[Function], Function] = numba.njit(fastmath=True, error_model="numpy")
threaded: Callable[[Function], Function] = numba.njit(parallel=True, error_model="numpy")
f32, i32 = np.float32, np.int32

to_bits = exact(lambda x: f32(x).view(i32))
from_bits = exact(lambda x: i32(x).view(f32))
OPERATIONS = Operations(
    to_bits,
    from_bits,
    exact(lambda a, b: max(i32(a), i32(b))),
    exact(lambda a, b: min(i32(a), i32(b))),
    exact(lambda a, b: min(a, b)),
    f32,
)
encode_e4m3, encode_e2m1 = exact(OPERATIONS.encoder(4, 3)), exact(OPERATIONS.encoder(2, 1))
from_bf16 = exact(lambda code: from_bits(i32(code) << 16))
