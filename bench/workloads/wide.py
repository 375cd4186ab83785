"""Kernels that nothing was tuned for, at a size that leaves the cache and at a tiny one."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from bench.workloads.base import Array, Case, Workload

Function = Callable[..., Any]

PATH = Path(__file__).parent.parent / "libraries/wide.ny"
SOURCE = PATH.read_text()
DTYPES = {
    "f32": "float32",
    "bf16": "bfloat16",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "float8_e4m3fn": "float8_e4m3fn",
}
SLOWEST_ALLOWED = 1 / 1.1
# A case's one size multiplies one axis of each input.
GOALS = {"wide": (Case((1024,)), SLOWEST_ALLOWED), "tiny": (Case((1,)), SLOWEST_ALLOWED)}
DISTINCT_VALUES = 1_000_003  # Inputs repeat after so many, since every process makes its own.
# Each kernel is compiled and called by itself, in every library, on the results of the one before.
CHAINS = {
    "chain_int4": ("int4_zero_point", "int4_decode"),
    "chain_activations": ("gated_halves", "kv_per_token", "int8_decode"),
    "chain_nucleus": ("long_softmax", "cumulative_mass", "nucleus_size"),
}


def steps_of(row: str) -> Sequence[str]:
    return CHAINS.get(row, [row])


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


@dataclass(frozen=True)
class Chain:
    steps: Sequence[Function]

    def __call__(self, *inputs: Any) -> Any:
        result = inputs
        for step in self.steps:
            result = step(*as_tuple(result))
        return result


def each_step(function: Function, wrap: Callable[[Function], Function]) -> Function:
    return Chain(tuple(map(wrap, function.steps))) if isinstance(function, Chain) else wrap(function)


def with_chains(functions: Mapping[str, Function]) -> dict[str, Function]:
    chains = {row: Chain(tuple(functions[step] for step in steps)) for row, steps in CHAINS.items()}
    return {**functions, **chains}


def kernels(module: Any, cast: Callable[[Any, str], Any], **own: Any) -> dict[str, Any]:
    """The kernels as Python functions, with a module and some functions of its own standing for `ny`."""
    casts = {short: lambda x, name=name: cast(x, name) for short, name in DTYPES.items()}
    names = {"ny": SimpleNamespace(**{**vars(module), **casts, **own})}
    exec(compile(SOURCE.replace("import nybble as ny", ""), "wide.ny", "exec"), names)
    return with_chains({name: function for name, function in names.items() if callable(function)})


def softmax(x: Array, axis: int) -> Any:
    terms = x - x.max(axis, keepdims=True)
    np.exp(terms, out=terms)
    terms *= 1 / terms.sum(axis, keepdims=True)
    return terms


NUMPY = kernels(np, lambda x, name: x.astype(name), softmax=softmax, sigmoid=lambda x: 1 / (1 + np.exp(-x)))


@functools.cache
def distinct(dtype: Any, seed: int) -> Array:
    return Case((DISTINCT_VALUES,)).gaussian(dtype, seed)


def real(*shape: int, seed: int = 0, dtype: Any = np.float32) -> Array:
    return np.resize(distinct(dtype, seed)[: math.prod(shape)], shape)


def half(*shape: int, seed: int = 0) -> Array:
    return real(*shape, seed=seed, dtype=bfloat16)


def channels_last(n: int) -> Array:
    return real(max(n // 32, 2), 56, 56, 64).transpose(0, 3, 1, 2)


def whole(limit: int, *shape: int, dtype: Any = np.int64) -> Array:
    return np.random.default_rng(0).integers(limit, size=shape, dtype=dtype)


def nibbles(*shape: int) -> Array:
    return whole(256, *shape, dtype=np.uint8)


INPUTS: dict[str, Callable[[int], tuple[Array, ...]]] = {
    "rotary_halves": lambda n: (half(16, 4 * n, 128), real(4 * n, 128, seed=1), real(4 * n, 128, seed=2)),
    "rotary_pairs": lambda n: (real(16, 4 * n, 128), real(4 * n, 64, seed=1), real(4 * n, 64, seed=2)),
    "causal_scores": lambda n: (real(8, max(n, 32), max(n, 32)),),
    "masked_attention": lambda n: (
        real(8, max(n, 32), 64),
        real(8, max(n, 32), 64, seed=1),
        real(max(n, 32)) < 1,
    ),
    "cross_entropy": lambda n: (real(max(n // 4, 2), 32000), whole(32000, max(n // 4, 2))),
    "greedy_token": lambda n: (real(max(n // 4, 2), 32000),),
    "cumulative_mass": lambda n: (abs(real(max(n // 4, 2), 32000)),),
    "int4_zero_point": lambda n: (real(2 * n, 4096),),
    "int4_decode": lambda n: (nibbles(4 * n, 2048), real(4 * n, 32, 1), real(4 * n, 32, 1, seed=1)),
    "awq_decode": lambda n: (whole(2**31, 2 * n, 512, dtype=np.int32), real(4096)),
    "kv_per_token": lambda n: (half(8, 8 * n, 128),),
    "kv_per_channel": lambda n: (half(8, 8 * n, 128),),
    "kv_append": lambda n: (half(8, 8 * n, 128), half(8, 1, 128)),
    "column_statistics": lambda n: (real(8 * n, 1024),),
    "smooth_activations": lambda n: (real(4 * n, 1024), real(4 * n, 1024, seed=1)),
    "per_tensor_int8": lambda n: (real(8 * n, 1024),),
    "tile_scales": lambda n: (real(max(8 * n, 128), 1024),),
    "signal_to_noise": lambda n: (real(8 * n, 1024), half(8 * n, 1024)),
    "embedding": lambda n: (half(32000, 768), whole(32000, 8 * n)),
    "packed_embedding": lambda n: (nibbles(32000, 384), real(32000, 1), whole(32000, 8 * n)),
    "codebook": lambda n: (real(256), nibbles(8 * n, 1024)),
    "short_softmax": lambda n: (real(1000 * n, 7),),
    "short_norms": lambda n: (real(1000 * n, 7),),
    "short_affine": lambda n: (real(1000 * n, 7), real(7, seed=1), real(7, seed=2)),
    "tall_sum": lambda n: (abs(real(1000 * n, 7)),),
    "long_softmax": lambda n: (real(3, 10000 * n),),
    "long_sum": lambda n: (real(3, 10000 * n),),
    "mean_pool": lambda n: (real(max(n // 16, 2), 128, 768), abs(real(max(n // 16, 2), 128, seed=1))),
    "mix_experts": lambda n: (half(n, 4, 2048), real(n, 4)),
    "middle_softmax": lambda n: (real(max(n // 32, 2), 21, 4096),),
    "batch_norm": lambda n: (channels_last(n),),
    "normalise_image": lambda n: (nibbles(32 * n, 224, 3), real(3), abs(real(3, seed=1))),
    "max_pool": lambda n: (real(max(n // 32, 2), 64, 56, 56),),
    "gated_halves": lambda n: (half(2 * n, 8192),),
    "merge_heads": lambda n: (real(4, 16, 2 * n, 64),),
    "add_and_norm": lambda n: (half(2 * n, 4096), half(2 * n, 4096, seed=1), real(4096, seed=2)),
    "adam": lambda n: (*(real(4000 * n, seed=seed) for seed in range(3)), abs(real(4000 * n, seed=3))),
    "vector_by_matrix": lambda n: (real(1, 4 * n), real(4 * n, 4000, seed=1)),
    "channel_gate": lambda n: (channels_last(n), real(max(n // 32, 2), 64, seed=1)),
    # The queries of a fused projection, the used part of a cache, and every other pixel.
    "sliced_head_norm": lambda n: (half(4 * n, 24, 128)[:, :16], real(128, seed=1)),
    "sliced_cache_scores": lambda n: (
        nibbles(8, 32 * n, 128).view(np.int8)[:, : 24 * n],
        real(8, 32 * n)[:, : 24 * n],
        real(8, 1, 128, seed=1),
    ),
    "sliced_relu6": lambda n: (real(max(n // 16, 2), 64, 56, 56)[..., ::2, ::2],),
    "chain_int4": lambda n: (real(2 * n, 4096),),
    "chain_activations": lambda n: (half(2 * n, 8192),),
    "chain_nucleus": lambda n: (real(max(n // 16, 2), 32000),),
}


# Every library must give the same bits in these, which move or choose values.
EXACT = [
    "greedy_token",
    "kv_append",
    "tile_scales",
    "embedding",
    "codebook",
    "max_pool",
    "merge_heads",
    "sliced_relu6",
]


def row(name: str) -> Workload:
    # A last-place difference moves a few elements to the next narrow value, and NumPy sums columns in order.
    tolerance = 0 if name in EXACT else 2e-3
    return Workload(name, lambda case: INPUTS[name](case.shape[0]), NUMPY[name], tolerance, GOALS, "wide")


ROWS = [row(name) for name in INPUTS]
