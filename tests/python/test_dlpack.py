"""The DLPack protocol itself, in both directions."""

import ctypes
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from dlpack_abi import COPIED, PADDED, READ_ONLY, Legacy, Producer, claim, read

FP4, FP4_PAIRS, FP6 = (17, 4, 1), (17, 4, 2), (15, 6, 1)


@ny.kernel
def same(x):
    return x


@ny.kernel
def twice(x):
    return x + x


def tens():
    return np.array([10, 20, 30, 40, 50, 60], np.float32)


@pytest.mark.parametrize("version", [(1, 3), (1, 0), (1, 99), None])
def test_byte_offset_is_honoured_and_the_deleter_runs_once(version):
    for shape, expected in ((2,), [40, 50]), ((), 40):
        source = Producer(tens(), shape, offset=12, version=version)
        result = same(source)
        assert isinstance(result, ny.Tensor)
        assert result.tolist() == expected
        assert source.deleted == 1


def test_strides_may_be_missing_or_negative():
    assert same(Producer(tens(), (2, 3))).tolist() == [[10, 20, 30], [40, 50, 60]]
    assert same(Producer(tens(), (3,), strides=(-2,), offset=20)).tolist() == [60, 40, 20]


def test_lanes_are_a_last_axis():
    assert twice(Producer(tens(), (2,), (2, 32, 3))).tolist() == [[20, 40, 60], [80, 100, 120]]
    assert same(Producer(tens(), (2,), (2, 32, 2), strides=(2,))).tolist() == [[10, 20], [50, 60]]


def test_every_spelling_of_fp4_has_its_logical_shape():
    packed = np.array([0x21, 0x43, 0x65], np.uint8)
    padded = np.arange(1, 7, dtype=np.uint8)
    assert ny.f32(Producer(packed, (2, 3), FP4)).tolist() == [[0.5, 1, 1.5], [2, 3, 4]]
    assert ny.f32(Producer(padded, (2, 3), FP4, flags=PADDED)).tolist() == [[0.5, 1, 1.5], [2, 3, 4]]
    assert ny.f32(Producer(packed, (3, 1), FP4_PAIRS)).tolist() == [[0.5, 1], [1.5, 2], [3, 4]]


def test_a_packed_out_keeps_the_bits_around_its_elements():
    codes = np.array([1, 62, 21], np.uint8)
    memory = np.full(4, 0xFF, np.uint8)
    same(codes.view(ml_dtypes.float6_e2m3fn), out=Producer(memory, (3,), FP6, strides=(2,)))
    gaps = 0xFFFFFFFF & ~(63 | 63 << 12 | 63 << 24)
    assert memory.view("<u4")[0] == gaps | 1 | 62 << 12 | 21 << 24


def test_handles_move_but_do_not_compute():
    source = np.array([2**63 + 1, 7], np.uint64)
    assert ny.Tensor(same(Producer(source, (2,), (3, 64, 1))), ny.u64).tolist() == source.tolist()
    with pytest.raises(ny.Error, match="handle"):
        twice(Producer(source, (2,), (3, 64, 1)))


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"shape": (2,), "device": (10, 1)}, "rocm:1"),
        ({"shape": (2,), "dtype": (99, 32, 1)}, "99"),
        ({"shape": (2,), "dtype": (2, 32, 0)}, "lane"),
        ({"shape": (2,), "version": (2, 0)}, "DLPack 2.0"),
        ({"shape": (-2,)}, "negative"),
        ({"shape": (2**40, 2**40)}, "too many elements"),
        ({"shape": (1,) * 17}, "at most 16 axes"),
    ],
)
def test_a_bad_tensor_is_refused_by_name_and_still_released(description, message):
    source = Producer(tens(), **description)
    with pytest.raises(ny.CallError, match=f"argument `x`.*{message}"):
        same(source)
    assert source.deleted == 1


@pytest.mark.parametrize("description", [{"flags": READ_ONLY}, {"version": None}])
def test_read_only_and_legacy_tensors_are_never_written(description):
    out = Producer(tens(), (6,), **description)
    with pytest.raises(ny.CallError, match="`out` is read-only"):
        twice(tens(), out=out)
    assert out.memory.tolist() == tens().tolist()


def test_a_capsule_is_taken_once():
    capsule = tens().__dlpack__()
    assert ny.from_dlpack(capsule).shape == (6,)
    with pytest.raises(ny.CallError, match="taken already"):
        ny.from_dlpack(capsule)


def test_an_export_shares_memory_and_states_its_strides():
    source = tens().reshape(2, 3).T
    exported = read(ny.Tensor(source).__dlpack__(max_version=(1, 3)))
    assert (exported.tensor.data, exported.flags) == (source.ctypes.data, 0)
    assert (exported.tensor.shape[:2], exported.tensor.strides[:2]) == ([3, 2], [1, 3])
    assert read(ny.Tensor(source).__dlpack__(), Legacy).tensor.data == source.ctypes.data
    assert not np.shares_memory(np.from_dlpack(ny.Tensor(source), copy=True), source)
    assert read(ny.Tensor(source[:0]).__dlpack__(max_version=(1, 3))).tensor.data is None


def test_negative_strides_are_never_exported():
    backwards = ny.Tensor(tens()[::-1])
    exported = read(backwards.__dlpack__(max_version=(1, 3)))
    assert (exported.tensor.strides[0], exported.flags) == (1, COPIED)
    assert np.from_dlpack(backwards).tolist() == [60, 50, 40, 30, 20, 10]
    with pytest.raises(BufferError):
        backwards.__dlpack__(copy=False)


def test_read_only_memory_is_flagged_or_else_copied():
    source = tens()
    source.flags.writeable = False
    assert read(ny.Tensor(source).__dlpack__(max_version=(1, 0))).flags == READ_ONLY
    assert read(ny.Tensor(source).__dlpack__(), Legacy).tensor.data != source.ctypes.data


def test_narrow_elements_are_flagged_as_padded_or_else_packed():
    source = ny.Tensor(np.array([1, 2, 3], np.uint8), ny.float4_e2m1fn)
    assert read(source.__dlpack__(max_version=(1, 3))).flags == PADDED
    legacy = read(source.__dlpack__(), Legacy)
    assert ctypes.string_at(legacy.tensor.data, 2) == b"\x21\x03"


@pytest.mark.parametrize("options", [{"stream": 1}, {"dl_device": (2, 0)}])
def test_an_export_stays_on_the_cpu(options):
    with pytest.raises(BufferError, match="CPU"):
        ny.Tensor(tens()).__dlpack__(**options)


def test_a_native_thread_may_release_an_export():
    gc.collect()
    before = ny.statistics().live_bytes
    source = tens()
    released = []
    watcher = weakref.ref(source, released.append)
    exports = [claim(ny.Tensor(each).__dlpack__(max_version=(1, 3))) for each in (source, twice(source))]
    del source
    assert not released
    assert ny.statistics().live_bytes > before

    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    for managed in exports:
        assert libc.pthread_create(ctypes.byref(thread), None, managed.deleter, ctypes.byref(managed)) == 0
        libc.pthread_join(thread, None)
    assert released == [watcher]
    assert ny.statistics().live_bytes == before


def test_data_type_is_a_value():
    vector = ny.DataType.float(32, 4)
    assert (vector.code, vector.bits, vector.lanes, vector.element) == (2, 32, 4, ny.f32)
    assert {vector, ny.DataType(2, 32, 4), ny.DataType("float32x4"), ny.DataType(ny.f32, 4)} == {vector}
    assert vector != ny.DataType.float(32)
    assert pickle.loads(pickle.dumps(vector)) == vector
    made = [ny.DataType.int(8), ny.DataType.uint(4), ny.DataType.bfloat(), ny.DataType.complex(64)]
    assert [str(each) for each in made] == ["int8", "uint4", "bfloat16", "complex64"]
    assert ny.DataType.opaque_handle().code == 3
    with pytest.raises(ny.Error, match="200"):
        ny.DataType(200, 8)
