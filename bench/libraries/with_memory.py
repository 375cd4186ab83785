"""The limit: a loop that reads as many bytes as a workload does, writes as many, and computes nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bench.libraries import Function, Library
from bench.workloads import WORKLOADS, Array
from bench.workloads.blocks import flatten

THREADS = numba.get_num_threads()
LINE = 64
STEP_LINES = 32  # Reads and writes alternate this often.
PREFETCH_DISTANCE = 4096
VECTOR = ir.VectorType(ir.IntType(64), LINE // 8)

_result_bytes: dict[tuple[str, int], int] = {}


@intrinsic
def move_lines(context: Any, source: Any, reads: Any, target: Any, writes: Any, streams: Any) -> Any:
    """Folds lines together from one address, and fills lines at another. Numba has no vectors of its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, reads, target, writes, streams = arguments
        word, pointer = ir.IntType(32), VECTOR.as_pointer()
        prefetch_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        prefetch = numba.core.cgutils.get_or_insert_function(
            builder.module, prefetch_type, "llvm.prefetch.p0"
        )
        folded = numba.core.cgutils.alloca_once_value(builder, VECTOR(None))
        with numba.core.cgutils.for_range(builder, reads) as loop:
            line = builder.gep(builder.inttoptr(source, pointer), [loop.index])
            with builder.if_then(streams):
                builder.call(
                    prefetch, [builder.gep(line, [word(PREFETCH_DISTANCE // LINE)]), *map(word, (0, 2, 1))]
                )
            builder.store(builder.xor(builder.load(folded), builder.load(line, align=LINE)), folded)
        with numba.core.cgutils.for_range(builder, writes) as loop:
            line = builder.gep(builder.inttoptr(target, pointer), [loop.index])
            with builder.if_else(streams) as (streaming, caching):
                with streaming:
                    store = builder.store(builder.load(folded), line, align=LINE)
                    store.set_metadata("nontemporal", builder.module.add_metadata([word(1)]))
                with caching:
                    builder.store(builder.load(folded), line, align=LINE)

    return numba.void(*[numba.int64] * 4, numba.boolean), generate


@numba.njit(parallel=True)
def move(source: Array, target: Array, steps: int, streams: bool) -> None:
    reads, writes = source.size // LINE // steps, target.size // LINE // steps
    source_address, target_address = np.int64(source.ctypes.data), np.int64(target.ctypes.data)
    for thread in numba.prange(THREADS):
        for step in range(steps * thread // THREADS, steps * (thread + 1) // THREADS):
            # A reduction writes next to nothing, but without a store its loads would be removed.
            place = step * writes if writes else thread * STEP_LINES
            read_at, write_at = source_address + step * reads * LINE, target_address + place * LINE
            move_lines(read_at, reads, write_at, max(writes, 1), streams and writes > 0)


def aligned_bytes(size: int) -> Array:
    padded = np.ones(size + LINE, np.uint8)
    return padded[-padded.ctypes.data % LINE :][:size]


def mover(workload: str, streams: bool, *inputs: Any) -> Callable[[], Any]:
    read = sum(np.asarray(value).nbytes for value in flatten(inputs))
    if (workload, read) not in _result_bytes:
        result = WORKLOADS[workload].reference(*inputs)
        _result_bytes[workload, read] = sum(
            part.nbytes for part in (result if isinstance(result, tuple) else [result])
        )
    written = _result_bytes[workload, read]
    steps = max(max(read, written) // (LINE * STEP_LINES), 1)
    target = aligned_bytes(max(written, THREADS * STEP_LINES * LINE))
    return functools.partial(move, aligned_bytes(read), target, steps, streams)


def implementations(workload: str) -> dict[str, Function]:
    return {
        name: functools.partial(mover, workload, name == "streaming") for name in ("caching", "streaming")
    }


def bind(make_mover: Function, inputs: Sequence[Any]) -> Any:
    return make_mover(*inputs)


LIBRARY = Library(f"loop in numba {numba.__version__}", implementations, bind)
