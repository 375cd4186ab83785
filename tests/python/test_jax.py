"""JAX's arrays in and out."""

import sys

import numpy as np
import pytest

import nybble as ny

jax = pytest.importorskip("jax")
jnp = jax.numpy

NAMES = [
    "bool", "int4", "int8", "int32", "uint4", "uint8", "uint16", "float16", "float32", "bfloat16",
    "complex64", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn",
]  # fmt: skip


@ny.kernel
def same(x):
    return x


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_crosses_both_ways(name):
    values = np.array([[1, 2, 4], [4, 1, 1]]).astype(name)
    result = same(jnp.asarray(values))
    assert isinstance(result, jax.Array)
    assert result.dtype == values.dtype
    assert np.asarray(result).tobytes() == values.tobytes()
    assert ny.dtype(getattr(jnp, name)) == ny.dtype(name)


def test_nothing_is_copied():
    x = jnp.arange(1000.0)
    assert ny.Tensor(x).numpy().ctypes.data == x.unsafe_buffer_pointer()
    before = ny.statistics().live_bytes
    result = same(x)
    assert ny.statistics().live_bytes >= before + result.nbytes


def test_results_do_not_need_jaxs_private_module(monkeypatch):
    x = jnp.arange(3.0)
    monkeypatch.delitem(sys.modules, "jaxlib._jax")
    assert (same(x) + 1).tolist() == [1, 2, 3]


def test_results_of_any_layout_work_in_jax():
    x = jnp.arange(6.0).reshape(2, 3)
    assert (ny.transpose(x) + 1).tolist() == [[1, 4], [2, 5], [3, 6]]
    assert same(x[:0]).shape == (0, 3)
    assert same(x[1, 1]) == 4


def test_64_bit_integers_keep_their_width_outside_jit():
    a = jnp.array([3, 100_000])
    assert ny.multiply(ny.i64(a), ny.i64(a)).tolist() == [9, 10**10]
    assert (type(ny.u64(a)), ny.u64(a).dtype) == (ny.Tensor, ny.u64)
    for arithmetic in lambda i: i + 1, lambda i: 0.5 * i:
        with pytest.raises(TypeError, match=r"ny\.i32.*jax_enable_x64"):
            arithmetic(ny.argmax(a))
    assert ny.i32(ny.argmax(a)) + 1 == 2 and (ny.i64(a) + np.arange(2)).tolist() == [3, 100_001]
    with jax.enable_x64():
        assert ny.argmax(a).dtype == jnp.int64


def test_narrowed_integers_serve_where_64_bits_are_declared():
    @ny.kernel
    def high_half(i: ny.i64["n"], shift: ny.i32, gain: ny.u64 = 1):
        return (i << 40 >> shift) * ny.i64(gain)

    i = jax.jit(lambda x: ny.argmax(x, 1))(jnp.array([[1.0, 5.0], [7.0, 2.0]]))
    for run in high_half, jax.jit(high_half):
        assert run(i, jnp.int32(38)).tolist() == [4, 0]
        assert run(gain=jnp.uint32(3), shift=38, i=i).tolist() == [12, 0]
    with pytest.raises(ny.CallError, match="`i`"):
        high_half(i[None], 38)
    with jax.enable_x64(), pytest.raises(ny.CallError, match="declared i64"):
        high_half(i, 38)


def test_64_bit_floats_are_never_narrowed():
    x = jnp.array([0.1], jnp.float32)
    wide = ny.f64(x)
    assert (type(wide), wide.dtype) == (ny.Tensor, ny.f64)
    assert isinstance(ny.f32(wide), jax.Array)
    with jax.enable_x64():
        assert ny.f64(x).dtype == jnp.float64


def test_fp6_comes_back_as_a_tensor():
    assert ny.float6_e3m2fn(jnp.array([1.0, 100.0])).tolist() == [1, 28]


def test_arrays_are_never_written():
    out = jnp.zeros(3)
    with pytest.raises(ny.CallError, match=r"`out`.*read-only"):
        same(jnp.ones(3), out=out)
    assert out.tolist() == [0, 0, 0]


def test_arrays_without_data_are_refused_by_name():
    with pytest.raises(ny.CallError, match=r"argument `x`.*traced"):
        jax.jit(lambda x: same.interpret(x))(jnp.ones(3))
    deleted = jnp.ones(3)
    deleted.delete()
    with pytest.raises(ny.CallError, match="argument `x`"):
        same(deleted)
