"""The GPUs of the CUDA tests: those that tests/emulator has, or with NYBBLE_TEST_GPU=1 a real one."""

import ctypes as c
import functools
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import nybble as ny
from dlpack_abi import Producer, read
from sweep_kernels import difference

IS_REAL = os.environ.get("NYBBLE_TEST_GPU") == "1"
EMULATOR = Path(ny.__file__).parents[2] / "libcuda_emulator.so"
# The emulator's are an sm_90, an sm_80 and an sm_100, which convert formats in three ways.
DEVICES = ["cuda:0"] if IS_REAL else ["cuda:0", "cuda:1", "cuda:2"]
if not IS_REAL:
    os.environ["NYBBLE_CUDA_DRIVER"] = str(EMULATOR)

_exported = []  # nybble may call a producer's deleter long after its tensor is dropped.


def moved(value, device):
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(moved(item, device) for item in value)
    if isinstance(value, ny.Quantized):
        parts = [moved(part, device) for part in (value.qdata, value.scale, value.per_tensor_scale)]
        return ny.Quantized(*parts[:2], value.format, parts[2], value.shape, value.axis)
    if not isinstance(value, np.ndarray | ny.Tensor):
        return value
    tensor = ny.Tensor(value).to(device)
    return tensor.numpy() if device == "cpu" and hasattr(tensor.dtype, "dtype") else tensor


def exported(address, shape, dtype, device, **options):
    memory = SimpleNamespace(ctypes=SimpleNamespace(data=address))
    _exported.append(Producer(memory, shape, dtype, device=(2, int(device[5:])), **options))
    return _exported[-1]


def address_of(tensor):
    return read(tensor.__dlpack__(stream=-1, max_version=(1, 3))).tensor.data


def shifted(x, device, offset):
    """x on the device, this many bytes past an aligned address."""
    memory = moved(np.frombuffer(bytes(offset) + x.tobytes() + b"\0", np.uint8), device)
    producer = exported(address_of(memory), x.shape, (1, 8 * x.itemsize, 1), device, offset=offset)
    producer.keeps = memory
    return ny.Tensor(producer, ny.dtype(x.dtype))


def leaves(result):
    if isinstance(result, ny.Quantized):
        result = (result.qdata, result.scale, result.per_tensor_scale)
    if isinstance(result, tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


def assert_same_bits(expected, found):
    for wanted, got in zip(leaves(expected), leaves(found), strict=True):
        assert difference(wanted, moved(got, "cpu")) is None


def agree(kernel, *arguments, device="cuda:0", **options):
    """Checks the GPU's result against the interpreter's, and gives it."""
    found = kernel(*moved(arguments, device), **options)
    assert all(leaf.device == device for leaf in leaves(found))
    assert_same_bits(kernel.interpret(*arguments, **options), found)
    return found


def kernel_of(parameters, result):
    return ny.compile(f"import nybble as ny\ndef f({parameters}): return {result}").f


class Driver:
    """What another library in the process would call, in the primary context of cuda:0."""

    def __init__(self):
        self.library = c.CDLL("libcuda.so.1" if IS_REAL else str(EMULATOR))
        assert self.library.cuInit(0) == 0
        self.context = c.c_void_p()
        assert self.library.cuDevicePrimaryCtxRetain(c.byref(self.context), 0) == 0

    def __call__(self, name, *arguments):
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        words = [c.c_void_p(each) if isinstance(each, int) else each for each in arguments]
        result = getattr(self.library, name)(*words)
        self.library.cuCtxPopCurrent_v2(c.byref(c.c_void_p()))
        assert result == 0, f"{name} gave {result}"

    def make(self, name, *arguments):
        """Calls a function that gives a handle through its first parameter."""
        handle = c.c_void_p()
        self(name, c.byref(handle), *arguments)
        return handle.value

    def stream(self):
        return self.make("cuStreamCreate", 1)  # It does not wait for the default stream.

    def order(self, earlier, later):
        event = self.make("cuEventCreate", 2)
        self("cuEventRecord", event, earlier)
        self("cuStreamWaitEvent", later, event, 0)

    def read(self, address, like, stream):
        found = np.empty_like(like)
        self("cuMemcpyDtoHAsync_v2", found.ctypes.data, address, found.nbytes, stream)
        self("cuStreamSynchronize", stream)
        return found

    def count(self, what):
        """The emulator's waits, launches or live_bytes."""
        return getattr(self.library, f"emulated_{what}")()


driver = functools.cache(Driver)
