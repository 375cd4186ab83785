"""The emulator refuses the faults that the other tests count on it to find."""

import ctypes as c

import pytest

from gpus import IS_REAL, driver

pytestmark = pytest.mark.skipif(IS_REAL, reason="a real GPU would not recover")

MODULE = """
.version 7.8 .target sm_90 .address_size 64
.extern .shared .align 16 .b8 scratch[];
.visible .entry f(.param .u64 memory) .maxntid 64 {{
  ld.param.b64 %base, [memory];
  mov.u32 %thread, %tid.x;
  mul.wide.u32 %own, %thread, 4;
  xor.b64 %other, %own, 128;
  add.s64 %global, %base, %own;
  setp.lt.u32 %is_first, %thread, 1;
  {}
  ret;
}}
"""


def error_of(body, blocks=1):
    cuda, words = driver(), c.c_char_p()
    memory = c.c_uint64(cuda.make("cuMemAlloc_v2", 256))
    stream = cuda.stream()
    try:
        kernel = cuda.make(
            "cuModuleGetFunction",
            cuda.make("cuModuleLoadDataEx", MODULE.format(body).encode(), 0, 0, 0),
            b"f",
        )
        cuda("cuLaunchKernel", kernel, blocks, 1, 1, 64, 1, 1, 256, stream, c.byref(c.pointer(memory)), 0)
        cuda("cuStreamSynchronize", stream)
    except AssertionError:
        cuda.library.cuGetErrorString(0, c.byref(words))
    return words.value and words.value.decode()


def test_an_exchange_through_a_barrier_is_allowed():
    assert error_of("st.shared.b32 [%own], 1; bar.sync 0; ld.shared.b32 %x, [%other];") is None


@pytest.mark.parametrize(
    ("body", "blocks", "words"),
    [
        ("st.shared.b32 [%own], 1; ld.shared.b32 %x, [%other];", 1, "races"),
        ("ld.shared.b32 %x, [%other]; st.shared.b32 [%own], 1;", 1, "races"),
        ("st.global.b32 [%global], 1;", 2, "races"),
        ("ld.global.nc.b32 %x, [%global]; bar.sync 0; st.global.b32 [%global], 1;", 1, "races"),
        ("ld.global.b32 %x, [%global+4];", 1, "4 bytes at 256 of 256"),
        ("ld.global.v2.b32 {%x, %y}, [%global];", 1, "misaligned"),
        ("@%is_first bar.sync 0;", 1, "wait apart"),
        ("@%is_first shfl.sync.bfly.b32 %x, %thread, 1, 31, -1;", 1, "wait apart"),
        ("mul.f32 %x, %thread, %thread;", 1, "may fuse"),
        ("div.approx.f32 %x, %thread, %thread;", 1, "unknown instruction"),
    ],
)
def test_faults(body, blocks, words):
    assert words in error_of(body, blocks)
