"""Streams, lifetimes, graphs and errors of calls on CUDA tensors."""

import ctypes as c
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny
from dlpack_abi import F32, read
from gpus import IS_REAL, address_of, agree, assert_same_bits, driver, exported, kernel_of, moved, shifted

emulated = pytest.mark.skipif(IS_REAL, reason="it needs the emulator")
X = np.arange(96, dtype=np.float32).reshape(3, 32)


@pytest.fixture(autouse=True)
def the_next_call_works():
    yield
    ny.set_cuda_stream(0)
    assert_array_equal(moved(ny.negative(moved(X, "cuda")), "cpu"), -X)
    ny.synchronize()


def run_python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(ny.__file__).parents[1])} | variables
    run = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


class Foreign:
    """An array of a library such as JAX, which fills it on a stream of its own."""

    def __init__(self, x):
        self.stream, self.address = driver().stream(), driver().make("cuMemAlloc_v2", x.nbytes)
        driver()("cuMemcpyHtoDAsync_v2", self.address, x.ctypes.data, x.nbytes, self.stream)
        self.producer = exported(self.address, x.shape, F32, "cuda:0")

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        driver().order(self.stream, stream)
        return self.producer.__dlpack__()


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_streams_are_ordered_on_the_way_in_and_out(has_own_stream):
    ny.set_cuda_stream(driver().stream() if has_own_stream else 0)
    result, consumer = ny.square(Foreign(X)), driver().stream()
    assert (result.device, result.__dlpack_device__()) == ("cuda:0", (2, 0))
    managed = read(result.__dlpack__(stream=consumer, max_version=(1, 3)))
    assert tuple(managed.tensor.device) == (2, 0)
    assert_array_equal(driver().read(managed.tensor.data, X, consumer), X * X)
    with pytest.raises(BufferError, match="a CUDA stream is"):
        result.__dlpack__(stream=0)


@emulated
def test_a_foreign_array_is_held_until_the_kernel_has_run():
    array = Foreign(X)
    ny.square(array)
    assert array.producer.deleted == 0
    ny.synchronize()
    assert array.producer.deleted == 1


@emulated
def test_calls_never_wait_and_leave_nothing_behind():
    x, scale = moved((X, np.array(2, np.float32)), "cuda")
    loop = ny.compile("def f(x, n):\n t = x[0, 0]\n for i in range(n): t += (x * t).max()\n return x / t").f
    ny.synchronize()
    before = [driver().count(what) for what in ("waits", "live_bytes")]
    ny.fake_quantize(x, "nvfp4")
    ny.linear(x, ny.quantize(x, "nvfp4", per_tensor_scale=scale))
    loop(x, 20)
    assert driver().count("waits") == before[0]
    ny.synchronize()
    assert driver().count("live_bytes") == before[1]
    context = c.c_void_p()
    driver().library.cuCtxGetCurrent(c.byref(context))
    assert context.value is None


@emulated
def test_a_quantiser_is_one_launch_and_a_new_size_compiles_nothing():
    ny.quantize(moved(X, "cuda"), "mxfp4")
    ny.quantize(moved(np.ones((4, 64), np.float32), "cuda"), "mxfp4")
    x = moved(np.ones((50, 256), np.float32), "cuda")
    launches, compilations = driver().count("launches"), ny.statistics().compilations
    ny.quantize(x, "mxfp4")
    assert (driver().count("launches"), ny.statistics().compilations) == (launches + 1, compilations)


def test_a_graph_replays_a_call_that_was_first_made_in_its_capture():
    stream, cuda = driver().stream(), driver()
    ny.set_cuda_stream(stream)
    x, out, dropped = *moved((X, X), "cuda"), [moved(X, "cuda"), ny.Tensor(Foreign(X))]
    kernel = kernel_of("x, k", "x * k / x.sum()")
    cuda("cuStreamBeginCapture_v2", stream, 0)
    dropped.clear()
    kernel(x, 3.0, out=out)
    with pytest.raises(ny.CallError, match="while a CUDA graph is captured"):
        kernel_of("x", "x if x[0, 0] > 0 else -x")(x)
    graph = c.c_void_p()
    cuda("cuStreamEndCapture", stream, c.byref(graph))
    runnable = cuda.make("cuGraphInstantiateWithFlags", graph, 0)
    for data in (X + 1, X * X):
        cuda("cuMemcpyHtoDAsync_v2", address_of(x), data.ctypes.data, data.nbytes, stream)
        cuda("cuGraphLaunch", runnable, stream)
        assert_same_bits(kernel.interpret(data, 3.0), out)


@emulated
def test_the_stream_and_allocator_of_an_exchange_api():
    printed = run_python(str(Path(__file__).with_name("torch_stand_in.py")))
    assert printed == "out of memory on cuda:0: 256 bytes were asked for. The library has no more\n"


def test_threads_call_at_once():
    kernel = kernel_of("x, k", "(x * k).sum(0)")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: agree(kernel, X, float(k)), range(16)))


def test_scalars_on_the_cpu_go_with_any_device():
    found = ny.fma(moved(X, "cuda"), np.float32(2), 1)
    assert_array_equal(moved(found, "cpu"), 2 * X + 1)


def test_out_may_overlap_be_packed_or_choose_the_device():
    x = moved(X, "cuda")
    ny.flip(x, 1, out=x)
    assert_array_equal(moved(x, "cpu"), X[:, ::-1])
    packed = moved(X.astype(ml_dtypes.float4_e2m1fn), "cuda").copy(packed=True)
    ny.cast(moved(-X / 16, "cuda"), ny.float4_e2m1fn, out=packed)
    assert_same_bits((-X / 16).astype(ml_dtypes.float4_e2m1fn), packed)
    assert_array_equal(moved(ny.ones(X.shape, ny.f32, out=x), "cpu"), 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return x[i]", "out of range"),
        ("return i // (i - 3)", "by zero"),
        ("assert x.max() < 0, 'too large'; return x", "too large"),
    ],
)
def test_a_fault_in_the_data_is_raised_once_by_the_next_wait(body, words):
    kernel = ny.compile(f"def f(x, i):\n {body}".replace("; ", "\n ")).f
    arguments = moved((X, np.array([0, 3])), "cuda")
    kernel(*arguments)
    with pytest.raises(ny.CallError, match=words):
        ny.synchronize()
    ny.synchronize()
    result = kernel(*arguments)
    with pytest.raises(ny.CallError, match=words):
        result.to("cpu")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: ny.add(x, X), "`y` is on cpu, but `x` is on cuda:0"),
        (lambda x: ny.negative(X, out=x), "`x` is on cpu, but `out` is on cuda:0"),
        (lambda x: ny.negative(x, out=X.copy()), "`out` is on cpu"),
        (lambda x: ny.negative(shifted(X, "cuda:0", 2)), "not a multiple of 4 bytes"),
        (lambda x: ny.negative(ny.broadcast_to(x, (1 << 34, 3, 32))), "out of memory on cuda:0"),
        (lambda x: ny.negative.interpret(x), "the interpreter runs on the CPU"),
        (lambda x: np.asarray(x), "the tensor is on cuda:0"),
        (lambda x: x.to("cuda:99"), "there is no device 'cuda:99'"),
        (lambda x: x.to("gpu"), "unknown device 'gpu'"),
        pytest.param(
            lambda x: ny.add(x, x.to("cuda:1")), "`y` is on cuda:1, but `x` is on cuda:0", marks=emulated
        ),
        pytest.param(
            lambda x: ny.negative(x.to("cuda:3")), "capability 7.5, and nybble needs 8.0", marks=emulated
        ),
    ],
)
def test_errors(call, words):
    with pytest.raises(ny.CallError, match=words):
        call(moved(X, "cuda"))


@emulated
@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("NYBBLE_CUDA_DRIVER", "missing.so", "CUDA tensors need NVIDIA's driver: missing.so"),
        ("EMULATED_DRIVER_VERSION", "11020", "is for CUDA 11.2, and nybble needs 11.8 or later"),
        ("EMULATED_DRIVER_VERSION", "12040", "is for CUDA 12.4, and this GPU needs 12.8 or later"),
    ],
)
def test_a_missing_or_old_driver(variable, value, words):
    program = """
import numpy as np, nybble as ny
try:
    ny.negative(ny.Tensor(np.ones(4)).to("cuda:2"))
except ny.CallError as error:
    print(error)
ny.synchronize()
print(ny.negative(np.ones(2)))
"""
    error, on_cpu = run_python("-c", program, **{variable: value}).splitlines()
    assert words in error
    assert on_cpu == "[-1. -1.]"
