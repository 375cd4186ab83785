"""ggml's CPU backend, built for this CPU. Graphs are made beforehand, and keep their results' memory."""

import ctypes
import importlib.metadata
import itertools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from bench.libraries import Function, Library, by_workload
from bench.libraries.block_tricks import Codec, conversions
from bench.workloads import Array
from bench.workloads.blocks import MXFP4, NVFP4, Blocks, Format

TYPES = {"float32": 0, "int32": 26, "bfloat16": 30, "mxfp4": 39, "nvfp4": 40, "float8_e4m3fn": 43}
BLOCKS_IN_GROUP = {MXFP4: 1, NVFP4: 4}  # A group is its scales, then its blocks' codes.
CONTEXT_BYTES = 1 << 20

_package = importlib.metadata.distribution("llama-cpp-python")
_ggml = ctypes.CDLL(str(_package.locate_file("llama_cpp/lib/libggml-cpu.so")))


class ContextOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class Feature(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


def bound(name: str, result: Any, *parameters: Any) -> Function:
    return ctypes.CFUNCTYPE(result, *parameters)((f"ggml_{name}", _ggml))


def call(name: str, *arguments: Any, result: Any = c_void_p) -> Any:
    """Plain integers are passed as pointers."""
    types = [c_void_p if a is None or isinstance(a, int) else type(a) for a in arguments]
    return bound(name, result, *types)(*arguments)


def null_terminated(name: str, item: Any, owner: int) -> Iterator[Any]:
    """The list that one of the backend's optional functions gives."""
    function = call("backend_reg_get_proc_address", REGISTRY, c_char_p(f"ggml_backend_{name}".encode()))
    items = ctypes.CFUNCTYPE(POINTER(item), c_void_p)(function)(owner)
    return itertools.takewhile(
        lambda each: getattr(each, "name", each), (items[i] for i in itertools.count())
    )


def start_backend(threads: int) -> Any:
    backend, options = call("backend_cpu_init"), ctypes.create_string_buffer(4096)
    call("threadpool_params_init", ctypes.addressof(options), c_int(threads))
    call("backend_cpu_set_threadpool", backend, call("threadpool_new", ctypes.addressof(options)))
    call("backend_cpu_set_n_threads", backend, c_int(threads))
    return backend


_QUIET = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)
call("log_set", _QUIET, None)
REGISTRY = call("backend_cpu_reg")
FEATURES = [feature.name.decode() for feature in null_terminated("get_features", Feature, REGISTRY)]
if not {"AVX2", "DOTPROD"} & set(FEATURES):
    raise SystemExit(
        f"ggml reports only {FEATURES}, so it cannot do its best. `make bench` builds it for this CPU."
    )
BACKEND = start_backend(int(os.environ["OMP_NUM_THREADS"]))
PLAIN = call("backend_cpu_buffer_type")
(REPACKED,) = (
    kind
    for kind in null_terminated("dev_get_extra_bufts", c_void_p, call("backend_get_device", BACKEND))
    if call("backend_buft_name", kind, result=c_char_p) == b"CPU_REPACK"
)
compute = bound("backend_graph_compute", c_int, c_void_p, c_void_p)


def to_gguf(blocks: Blocks) -> Array:
    """There a block's first half is in its low nibbles, and its second half in the high ones."""
    count, half = BLOCKS_IN_GROUP[blocks.format], blocks.format.block // 2
    codes = np.stack([blocks.codes & 15, blocks.codes >> 4], -1).reshape(-1, count, 2, half)
    packed = (codes[:, :, 0] | (codes[:, :, 1] << 4)).reshape(len(codes), -1)
    return np.concatenate([blocks.scale.view(np.uint8).reshape(-1, count), packed], -1)


def from_gguf(data: Array, format: Format, rows: int) -> tuple[Array, Array]:
    count, half = BLOCKS_IN_GROUP[format], format.block // 2
    groups = data.reshape(-1, count * (1 + half))
    packed = groups[:, count:].reshape(-1, half)
    codes = np.concatenate([packed & 15, packed >> 4], -1).reshape(rows, -1)
    return codes[:, 0::2] | (codes[:, 1::2] << 4), groups[:, :count].reshape(rows, -1)


def shape_of(value: Array | Blocks) -> tuple[int, ...]:
    return (
        (len(value.scale), value.scale.shape[1] * value.format.block)
        if isinstance(value, Blocks)
        else value.shape
    )


class Graph:
    """Owns its tensors. A call computes it, and gives a reader for each part of the result."""

    def __init__(self) -> None:
        self.context = self._new_context()
        self.graph = call("new_graph", self.context)
        self.readers: tuple[Callable[[], Array], ...] = ()

    def __call__(self) -> Any:
        compute(BACKEND, self.graph)
        return self.readers

    def _new_context(self) -> Any:
        context = call("init", ContextOptions(CONTEXT_BYTES, None, True))
        weakref.finalize(self, call, "free", context)
        return context

    def _allocate(self, context: int, memory: int) -> None:
        buffer = call("backend_alloc_ctx_tensors_from_buft", context, memory)
        weakref.finalize(self, call, "backend_buffer_free", buffer)

    def input(self, value: Array | Blocks, memory: int = PLAIN) -> Any:
        kind, data = (
            (value.format.name, to_gguf(value)) if isinstance(value, Blocks) else (value.dtype.name, value)
        )
        context = self._new_context()
        tensor = call("new_tensor_2d", context, c_int(TYPES[kind]), *map(c_int64, shape_of(value)[::-1]))
        self._allocate(context, memory)
        call("backend_tensor_set", tensor, data.ctypes.data, c_size_t(0), c_size_t(data.nbytes))
        return tensor

    def quantize(self, x: Array, format: Format) -> Any:
        return call("cast", self.context, self.input(x), c_int(TYPES[format.name]))

    def dequantize(self, tensor: int, rows: int) -> Any:
        """Faster than a cast, which makes a call for each block."""
        return call("get_rows", self.context, tensor, self.input(np.arange(rows, dtype=np.int32)[None]))

    def giving(self, tensor: int, rows: int, format: Format | None = None) -> "Graph":
        call("build_forward_expand", self.graph, tensor)
        self._allocate(self.context, PLAIN)
        memory = (ctypes.c_uint8 * call("nbytes", tensor, result=c_size_t)).from_address(
            call("get_data", tensor)
        )
        data = np.frombuffer(memory, np.uint8)
        if format:
            self.readers = (
                lambda: from_gguf(data, format, rows)[0],
                lambda: from_gguf(data, format, rows)[1],
            )
        else:
            self.readers = (lambda: data.view(np.float32).reshape(rows, -1),)
        return self


def codec(format: Format) -> Codec:
    def quantize(graph: Graph, x: Array) -> Graph:
        return graph.giving(graph.quantize(x, format), len(x), format)

    def dequantize(graph: Graph, q: Blocks) -> Graph:
        return graph.giving(graph.dequantize(graph.input(q), len(q.codes)), len(q.codes))

    def round_trip(graph: Graph, x: Array) -> Graph:
        return graph.giving(graph.dequantize(graph.quantize(x, format), len(x)), len(x))

    return Codec(quantize, dequantize, round_trip)


def linear(memory: int) -> Function:
    def build(graph: Graph, x: Array | Blocks, weights: Array | Blocks) -> Graph:
        rows, left = shape_of(x)[0], graph.input(x)
        if isinstance(x, Blocks):  # Activations must be f32.
            left = graph.dequantize(left, rows)
        return graph.giving(call("mul_mat", graph.context, graph.input(weights, memory), left), rows)

    return build


def bind(build: Function, inputs: Sequence[Any]) -> Any:
    return build(Graph(), *inputs)


MXFP4_PRODUCTS = ["mxfp4_matvec", "mxfp4_int8_matvec", "mxfp4_int8_batch", "mxfp4_matmul"]
VARIANTS = {
    "ggml (repacked)": dict.fromkeys(MXFP4_PRODUCTS, linear(REPACKED)),
    "ggml": {
        **conversions(MXFP4, codec(MXFP4)),
        **conversions(NVFP4, codec(NVFP4)),
        **dict.fromkeys([*MXFP4_PRODUCTS, "e4m3_matvec", "e4m3_batch", "f32_matmul"], linear(PLAIN)),
    },
}

LIBRARY = Library(
    f"{call('version', result=c_char_p).decode()} from llama-cpp-python {_package.version},"
    f" which reports {' '.join(FEATURES)}",
    by_workload(VARIANTS),
    bind,
    lambda read: read(),
)
