"""A module named `torch` with CUDA tensors behind DLPack's C exchange API, since PyTorch cannot start on the
emulator. As a program, it checks that nybble uses that library's stream and allocator."""

import ctypes as c
import sys
from types import SimpleNamespace

import numpy as np

import dlpack_abi as abi
import nybble as ny
from gpus import driver, exported, kernel_of, moved

cuda = driver()
state = SimpleNamespace(stream=cuda.stream(), allocated=[], limit=1 << 20)
SetError = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)


class Tensor:
    requires_grad = False

    def __init__(self, view, managed=None):
        self.view, self.managed = view, managed

    def is_neg(self):
        return False

    def __del__(self):
        if self.managed:
            self.managed.deleter(c.addressof(self.managed))


@c.CFUNCTYPE(c.c_int, c.POINTER(abi.DLTensor), c.POINTER(c.c_void_p), c.c_void_p, SetError)
def allocate(prototype, out, context, set_error):
    size = prototype[0].shape[0]
    if size > state.limit:
        set_error(context, b"MemoryError", b"The library has no more")
        return -1
    state.allocated.append(exported(cuda.make("cuMemAlloc_v2", size), (size,), (1, 8, 1), "cuda:0"))
    out[0] = c.addressof(state.allocated[-1]._managed)
    return 0


@c.PYFUNCTYPE(c.c_int, c.POINTER(abi.Versioned), c.POINTER(c.c_void_p))
def to_object(managed, out):
    tensor = Tensor(managed[0].tensor, managed[0])
    c.pythonapi.Py_IncRef(c.py_object(tensor))
    out[0] = id(tensor)
    return 0


@c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(abi.DLTensor))
def describe(tensor, out):
    out[0] = tensor.view
    return 0


@c.CFUNCTYPE(c.c_int, c.c_int, c.c_int32, c.POINTER(c.c_void_p))
def current_stream(kind, number, out):
    out[0] = state.stream
    return 0 if (kind, number) == (2, 0) else -1


VERSION_1_3 = 3 << 32 | 1
FUNCTIONS = [allocate, None, to_object, describe, current_stream]
TABLE = (c.c_void_p * 7)(VERSION_1_3, None, *(c.cast(each, c.c_void_p) for each in FUNCTIONS))
NAME = b"dlpack_exchange_api"
Tensor.__dlpack_c_exchange_api__ = abi._new_capsule(c.addressof(TABLE), NAME, None)
sys.modules["torch"] = SimpleNamespace(
    Tensor=Tensor,
    nn=SimpleNamespace(Parameter=Tensor),
    autograd=SimpleNamespace(forward_ad=SimpleNamespace(_current_level=-1)),
    int8=0,
    uint8=1,
    float32=2,
    is_grad_enabled=bool,
    dtype=int,
)


def tensor_of(x):
    """Its data is there only once the current stream gets to it."""
    address = cuda.make("cuMemAlloc_v2", x.nbytes)
    cuda("cuMemcpyHtoDAsync_v2", address, x.ctypes.data, x.nbytes, state.stream)
    return Tensor(exported(address, x.shape, abi.F32, "cuda:0")._managed.tensor)


def values(tensor, like):
    assert type(tensor) is Tensor
    return cuda.read(tensor.view.data, like, state.stream)


def main():
    x = np.arange(64, dtype=np.float32)
    normalise = kernel_of("x", "x / x.max()")
    for _ in range(2):
        state.stream, state.allocated, waits = cuda.stream(), [], cuda.count("waits")
        result = normalise(tensor_of(x))
        assert cuda.count("waits") == waits
        assert (values(result, x) == x / 63).all()
        assert [each.deleted for each in state.allocated].count(0) == 1
        del result
        assert state.allocated and all(each.deleted == 1 for each in state.allocated)

    round_trip = ny.dequantize(ny.quantize(tensor_of(x), "mxfp4"))
    assert (values(round_trip, x) == ny.fake_quantize.interpret(x, "mxfp4")).all()

    on_own_stream = ny.negative(moved(x, "cuda"))
    assert (values(ny.subtract(tensor_of(x), on_own_stream), x) == 2 * x).all()

    state.limit = 100
    try:
        normalise(tensor_of(x))
    except ny.CallError as error:
        print(error)
    state.limit = 1 << 20
    assert (values(normalise(tensor_of(x)), x) == x / 63).all()


if __name__ == "__main__":
    main()
