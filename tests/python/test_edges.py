"""The loops that only some sizes and layouts choose, on tensors that end where memory does."""

import ctypes
import mmap

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny
from product_cases import STRIP_PAIRS, STRIP_SIZES, assert_within_bound, operand, values_of
from targets import compiling_for


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def at_the_end(x):
    """A row-major copy, after which a page can be neither read nor written."""
    room = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = np.ndarray(x.shape, x.dtype, memory, room - x.nbytes)
    copy[...] = x
    return copy


def guarded(x):
    if not isinstance(x, ny.Quantized):
        return at_the_end(x)
    return ny.Quantized(
        at_the_end(x.qdata), at_the_end(x.scale), x.format, x.per_tensor_scale, x.shape, x.axis
    )


def assert_as_interpreted(kernel, *arguments):
    expected = kernel.interpret(*arguments)
    for out in (None, tuple(at_the_end(np.zeros_like(x)) for x in expected)):
        for found, wanted in zip(kernel(*arguments, out=out), expected, strict=True):
            assert (found.shape, found.tobytes()) == (wanted.shape, wanted.tobytes())


@pytest.mark.parametrize("rows", [2, 20])
@pytest.mark.parametrize(
    "pair", [("i4", "float4_e2m1fn"), ("u4", "i8"), ("float4_e2m1fn", "mxfp4"), ("u8", "i8")], ids="-".join
)
def test_the_tail_of_a_product_reads_no_further(rng, pair, rows):
    x, w = operand(rng, pair[0], (rows, 33)), operand(rng, pair[1], (19, 33))
    assert_within_bound(ny.linear(guarded(x), guarded(w)), values_of(x), values_of(w).T)


@pytest.mark.parametrize("size", STRIP_SIZES, ids=str)
@pytest.mark.parametrize("pair", STRIP_PAIRS, ids=lambda pair: f"{pair[0]}-{str(pair[1])[:11]}")
def test_strips_of_repacked_weights(rng, pair, size):
    m, n, k = size
    x, w = operand(rng, pair[0], (m, k)), operand(rng, pair[1], (n, k))
    out = at_the_end(np.zeros((m, n), np.float64 if pair[0] == "f64" else np.float32))
    arguments = guarded(x), ny.repack.interpret(w)
    assert_within_bound(ny.linear(*arguments, out=out), values_of(x), values_of(w).T)
    if k > 8:
        assert "by strips" in ny.linear.explain(*arguments, stage="plan")


@pytest.mark.parametrize(
    "shapes",
    [((1, 77), (77, 37)), ((16, 64), (64, 48)), ((2, 3, 9), (2, 9, 2100)), ((5, 0), (0, 20))],
    ids=str,
)
@pytest.mark.parametrize(
    "kinds", [("f32", "f32"), ("f64", "bf16"), ("i8", "i8"), ("f32", "mxfp8")], ids="-".join
)
def test_strips_of_a_row_major_right_side(rng, kinds, shapes):
    a, b = guarded(operand(rng, kinds[0], shapes[0])), guarded(operand(rng, kinds[1], shapes[1], -2))
    assert_within_bound(ny.matmul(a, b), values_of(a), values_of(b))
    if b.shape[-2] > 8:
        assert "by strips" in ny.matmul.explain(a, b, stage="plan")


def test_the_thread_count_changes_no_bit_of_strips(rng):
    x, w = operand(rng, "f32", (3, 520)), ny.repack(operand(rng, "mxfp4", (1001, 520)))
    results = set()
    try:
        for threads in (1, 2, 5):
            ny.set_thread_count(threads)
            results.add(ny.linear(x, w).tobytes())
    finally:
        ny.set_thread_count(0)
    assert len(results) == 1


@ny.kernel
def over_short_rows(x, w):
    centred = x * w - ny.max(x, -1, keepdims=True)
    return centred, ny.sum(centred, -1), ny.argmin(x, -1), ny.pack(ny.float4_e2m1fn(x))


@pytest.mark.parametrize("length", range(1, 10))
def test_short_rows_of_a_large_tensor(rng, length):
    x = at_the_end(rng.standard_normal((16384 // length + 3, length), np.float32))
    w = at_the_end(x[0])
    assert_as_interpreted(over_short_rows, x, w)
    is_written_out = "reduce by" not in over_short_rows.explain(x, w, stage="plan")
    assert is_written_out == (length <= 8)


@ny.kernel
def over_short_columns(x):
    return ny.sum(x, 0), x - ny.mean(x, 0)


@pytest.mark.parametrize("length", [0, 2, 3, 8])
def test_short_columns_of_a_large_tensor(rng, length):
    x = at_the_end(rng.standard_normal((length, 8195), np.float32))
    assert_as_interpreted(over_short_columns, x)


@ny.kernel
def from_the_first(x):
    steps = x - x[:, :1]
    return steps, ny.sum(x * x[:, :1], -1), ny.cumsum(x + x[:, :1], -1), ny.linear(x * x[:, :1], x)


@pytest.mark.parametrize("shape", [(3, 0), (20, 0), (3, 5)], ids=str)
def test_an_empty_row_has_no_first_element_to_read(shape):
    assert_as_interpreted(from_the_first, at_the_end(np.ones(shape, np.float32)))


@ny.kernel
def packed(x, format):
    q = ny.quantize(x, format)
    return q.qdata, q.scale, ny.pack(ny.i4(x))


@pytest.mark.parametrize("shape", [(64, 70), (66, 35), (33, 70)], ids=str)
@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e2m3"])
def test_packing_a_transposed_input(rng, format, shape):
    x = at_the_end((3 * rng.standard_normal(shape)).astype(ml_dtypes.bfloat16)).T
    assert_as_interpreted(packed, x, format)


@pytest.mark.parametrize("indices", [np.array(9), np.array([0, 9])], ids=["scalar", "vector"])
def test_a_bad_index_names_the_size_of_its_axis(indices):
    x = np.float32([1, 2, 3, 4, 5, 6, 7])
    for take in (ny.take, ny.take.interpret):
        with pytest.raises(ny.CallError, match="size 7"):
            take(x, indices)
    assert_array_equal(ny.take(x, indices % 7), x[indices % 7])


SCHEDULES = ["znver5", "x86-64-v3", "aarch64"]


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    ("entries", "dtype"), [(8, "f4"), (16, "f4"), (32, "i4"), (256, "f4"), (100, "f4"), (16, "f8")]
)
def test_a_table_that_is_passed_in(rng, schedule, entries, dtype):
    source = "import nybble as ny\ndef f(t, a, b): return ny.take(t, a, -1), ny.take(t.T, ny.i64(b), 0)"
    tables = at_the_end(rng.integers(-99, 99, (2, entries)).astype(dtype))
    signed, bytes_ = rng.integers(-entries, entries, 83), rng.integers(0, entries, 150).astype(np.uint8)
    with compiling_for(schedule=schedule):
        kernel = ny.compile(source).f
        along, down = kernel(tables, at_the_end(signed), at_the_end(bytes_))
    assert_array_equal(along, tables[:, signed])
    assert_array_equal(down, tables.T[bytes_])
    signed[-1] = entries
    with pytest.raises(ny.CallError, match=f"size {entries}"):
        kernel(tables, signed, bytes_)


@ny.kernel
def every_few(x, step):
    return x[:, ::step] + 1, x[:, 1::step] * x[:, step - 1 :: step][:, :1]


@pytest.mark.parametrize(("step", "dtype"), [(2, np.float32), (3, np.uint8), (8, np.int16), (5, np.float64)])
def test_the_tail_of_a_strided_row_reads_no_further(rng, step, dtype):
    for length in (step, 9 * step + 1, 70 * step + 1):
        assert_as_interpreted(every_few, at_the_end(rng.integers(0, 99, (3, length)).astype(dtype)), step)


@pytest.mark.parametrize("shapes", [((1, 4), (4, 300)), ((2, 500, 3), (3, 3)), ((70, 8), (8, 1))], ids=str)
@pytest.mark.parametrize("kinds", [("f32", "f32"), ("bf16", "float8_e4m3fn"), ("i8", "u8")], ids="-".join)
def test_a_shallow_product_is_written_out(rng, kinds, shapes):
    a, b = (guarded(operand(rng, kind, shape)) for kind, shape in zip(kinds, shapes, strict=True))
    assert_within_bound(ny.matmul(a, b), values_of(a), values_of(b))
    assert "product by" not in ny.matmul.explain(a, b, stage="plan")


@pytest.mark.parametrize(
    "pair", [("mxfp8", "mxfp8_e5m2"), ("mxfp8", "nvfp4"), ("fp8_row", "u8")], ids="-".join
)
def test_fp8_multiplies_in_pairs_of_bf16(rng, pair):
    x, w = operand(rng, pair[0], (21, 601)), operand(rng, pair[1], (35, 601))
    kernel = ny.compile("import nybble as ny\ndef f(x, w): return ny.linear(x, w)").f
    with compiling_for(schedule="znver5"):
        assert_within_bound(kernel(guarded(x), guarded(w)), values_of(x), values_of(w).T)
    assert "vdpbf16ps" in kernel.explain(x, w, stage="asm", cpu="znver5")


@ny.kernel
def statistics(x, axis):
    return ny.min(x, axis), ny.max(x, axis), ny.sum(x * x, axis)


@pytest.mark.parametrize(
    ("shape", "axis"), [((40, 100), 1), ((600, 70), 0), ((2, 70001), 1), ((9001, 20), 0)]
)
def test_reductions_of_one_tensor_read_it_once(rng, shape, axis):
    x = at_the_end(rng.standard_normal(shape, np.float32))
    assert_as_interpreted(statistics, x, axis)
    loops = statistics.explain(x, axis, stage="plan").split("    for ")[1:]
    assert sum(" x[" in loop for loop in loops) == 1


@ny.kernel
def flattened(x):
    return x.reshape(-1) * 2, x.T.reshape(-1)


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 3, 1), (3, 2, 1, 0)], ids=str)
def test_flattening_a_permuted_tensor(rng, order):
    assert_as_interpreted(
        flattened, at_the_end(rng.standard_normal((2, 7, 33, 35), np.float32)).transpose(order)
    )


def test_channels_last_into_channels_first(rng):
    x = at_the_end(rng.standard_normal((2, 7, 9, 35), np.float32)).transpose(0, 3, 1, 2)
    assert_array_equal(ny.abs(x, out=at_the_end(np.zeros(x.shape, np.float32))), abs(x))


@ny.kernel
def scaled_in_groups(x, scales):
    return x * ny.repeat(scales, x.shape[1] // scales.shape[1], -1)


@pytest.mark.parametrize(("length", "groups"), [(96, 3), (10, 5), (7, 7), (0, 2)])
def test_groups_whose_length_comes_with_the_call(rng, length, groups):
    x, scales = (at_the_end(rng.standard_normal((3, size), np.float32)) for size in (length, groups))
    assert_array_equal(scaled_in_groups(x, scales), x * scales.repeat(length // groups, -1))
    with pytest.raises(ny.Error):
        scaled_in_groups(np.ones((3, length + groups + 1), np.float32), scales)


@ny.kernel
def against_a_table(x, table):
    return ny.argmin(ny.abs(x[..., None] - table), -1), ny.sum(x[..., None] > table, -1)


@pytest.mark.parametrize("entries", [3, 16, 64, 65])
def test_every_element_against_a_short_table(rng, entries):
    x, table = (at_the_end(rng.standard_normal(shape, np.float32)) for shape in [(3, 71), entries])
    nearest, above = against_a_table(x, table)
    assert_array_equal(nearest, abs(x[..., None] - table).argmin(-1))
    assert_array_equal(above, (x[..., None] > table).sum(-1))


@pytest.mark.parametrize(
    "shapes", [((70001,), (70001,)), ((37, 20), (20,)), ((3, 1, 64), (3, 64, 1))], ids=str
)
@pytest.mark.parametrize("kinds", [("f32", "f32"), ("bf16", "float4_e2m1fn"), ("i8", "u8")], ids="-".join)
def test_a_product_that_runs_as_a_sum(rng, kinds, shapes):
    a, b = (guarded(operand(rng, kind, shape)) for kind, shape in zip(kinds, shapes, strict=True))
    assert_within_bound(np.asarray(ny.matmul(a, b)), values_of(a), values_of(b))
    assert "reduce by add" in ny.matmul.explain(a, b, stage="plan")


@pytest.mark.parametrize("start", [0, 4, 5], ids=["line", "quarter", "element"])
def test_a_large_destination_at_any_alignment(start):
    x, memory = np.arange(1 << 25, dtype=np.int32), np.zeros((1 << 25) + 64, np.int32)
    first = -memory.ctypes.data % 64 // 4 + start
    assert_array_equal(ny.abs(x, out=memory[first : first + x.size]), x)
    assert not memory[:first].any() and not memory[first + x.size :].any()


@ny.kernel
def divided(a, b):
    return a // b, a % b


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_vectors_of_integers_divide_exactly(rng, dtype):
    info = np.iinfo(dtype)
    a, b = (
        rng.integers(info.min, info.max, 5000, dtype, True) >> rng.integers(0, info.bits, 5000, dtype)
        for _ in "ab"
    )
    a[:3], b[b == 0] = (info.min, info.max, info.max - 1), 1
    b[:3] = (~dtype(0), info.max - 1, info.max)
    quotient, remainder = divided(a, b)
    assert_array_equal(quotient, (a.astype(np.int64) // b).astype(dtype))
    assert_array_equal(remainder, a.astype(np.int64) % b)


@pytest.mark.parametrize(("dtype", "codes"), [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_remainders_of_floats_of_any_size(rng, dtype, codes):
    special = [0.0, -0.0, 1, -3, np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal]
    values = np.concatenate(
        [
            np.array(special, dtype),
            rng.integers(np.iinfo(codes).max, size=200, dtype=codes).view(dtype),
            rng.standard_normal(50, dtype),
        ]
    )
    found = ny.compile("def f(a, b): return a % b").f(values[:, None], values)
    with np.errstate(invalid="ignore"):
        expected = values[:, None] % values
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("size", [(1, 3, 16500), (2, 71, 4224), (4, 1, 2049), (7, 69, 8300)], ids=str)
@pytest.mark.parametrize("pair", [("f32", "mxfp4"), ("mxint8", "mxfp4"), ("f64", "bf16")], ids="-".join)
def test_dots_over_several_slices_of_the_depth(rng, pair, size):
    m, n, k = size
    x, w = guarded(operand(rng, pair[0], (m, k))), guarded(operand(rng, pair[1], (n, k)))
    assert_within_bound(ny.linear(x, w), values_of(x), values_of(w).T)
    assert "by dots" in ny.linear.explain(x, w, stage="plan")


@pytest.mark.parametrize("depth", [33, 600])
@pytest.mark.parametrize(
    "kinds",
    [("bf16", "bf16"), ("i8", "i8"), ("u8", "i4"), ("mxfp8", "mxfp8"), ("mxfp4", "mxfp6_e3m2")],
    ids="-".join,
)
def test_panels_of_a_row_major_right_side(rng, kinds, depth):
    a, b = guarded(operand(rng, kinds[0], (21, depth))), guarded(operand(rng, kinds[1], (depth, 75), -2))
    assert_within_bound(ny.matmul(a, b), values_of(a), values_of(b))


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("place", [(0, 0), (29, 1100)], ids=str)
@pytest.mark.parametrize("factors", [(2.0**-133, 2.0**120), (2.0**-70, 2.0**-60)], ids=["operand", "result"])
@pytest.mark.parametrize("order", "CF")
def test_a_subnormal_counts_in_a_product_of_bf16(side, place, factors, order):
    operands = np.zeros((2, 30, 1101), ml_dtypes.bfloat16)
    operands[side][place], operands[1 - side] = factors
    with compiling_for(schedule="znver5"):
        found = ny.compile("import nybble as ny\ndef f(x, w): return ny.linear(x, w)").f(
            *(x.copy(order) for x in operands)
        )
    x, w = operands.astype(np.float64)
    assert_array_equal(found.astype(np.float64), x @ w.T)


@pytest.mark.parametrize("length", [12, 28])
@pytest.mark.parametrize("dtype", ["i32", "u32"])
def test_a_product_whose_last_register_is_half_full(dtype, length):
    kernel = ny.compile(f"import nybble as ny\ndef f(x: ny.{dtype}[{length}]): return ny.prod(x)").f
    x = (np.arange(length) % 5 + 1).astype(ny.dtype(dtype).dtype)
    assert kernel(x) == x.prod()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_first_extreme_among_special_values(rng, dtype):
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    values = np.array(
        [0.0, -0.0, tiny, -tiny, 1, np.nextafter(dtype(1), 0), huge, -huge, np.inf, -np.inf, np.nan], dtype
    )
    x = rng.choice(values, (5000, 3))
    assert_array_equal(ny.argmax(x, 1), x.argmax(1))
    assert_array_equal(ny.argmin(x, 1), x.argmin(1))


@ny.kernel
def packed_beside_others(x, w, dtype):
    return ny.pack(dtype(x)), ny.exp(x)[:, None] * w, ny.pack(dtype(-x)), x + 1


@pytest.mark.parametrize("dtype", [ny.float4_e2m1fn, ny.float6_e2m3fn], ids=str)
@pytest.mark.parametrize("sizes", [(3000, 3), (21, 5000)], ids=str)
def test_packing_beside_a_deeper_reader_of_the_same_input(rng, dtype, sizes):
    x, w = (at_the_end(rng.standard_normal(size, np.float32)) for size in sizes)
    assert_as_interpreted(packed_beside_others, x, w, dtype)


def test_doubling_bytes_that_are_then_unpacked(rng):
    kernel = ny.compile("import nybble as ny\ndef f(x): return ny.unpack(x + x, ny.u4),").f
    assert_as_interpreted(kernel, at_the_end(rng.integers(0, 256, 1000, np.uint8)))


@ny.kernel
def scaled_dots_beside_their_input(x: ny.i8["k", "m", "n"]):
    shifted = x + ny.i8(3)
    squares = shifted[:, :, None] * shifted[:, :, :, None]
    left, right = ny.quantize(ny.f32(ny.i4(squares)), "mxfp8_e5m2"), ny.float8_e4m3fn(ny.i4(squares))
    return ny.matmul(left, right.mT, dtype=ny.f32) + 0.0 - ny.f32(squares), shifted, shifted


def test_a_transposed_copy_in_an_epilogue_that_has_no_loops(rng):
    x = rng.integers(-99, 99, (9000, 8, 3), np.int8).transpose(1, 0, 2)[::2, :, :1]
    assert "_turned" in scaled_dots_beside_their_input.explain(x, stage="plan")
    assert_array_equal(scaled_dots_beside_their_input(x)[0], scaled_dots_beside_their_input.interpret(x)[0])


@pytest.mark.parametrize("cpu", [None, "x86-64-v3"])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("entries", [16, 256, 1000])
def test_tables_of_each_width(rng, cpu, dtype, entries):
    table = guarded(rng.integers(-128, 128, entries).astype(dtype))
    codes = rng.integers(-entries, entries, 301, np.int32)
    with compiling_for(schedule=cpu):
        assert_array_equal(
            ny.compile("def f(table, codes): return table[codes]").f(table, codes), table[codes]
        )


def test_asking_for_gathered_rows_reads_no_index_past_the_last(rng):
    table, rows = rng.standard_normal((50, 100), np.float32), guarded(rng.integers(-50, 50, 333))
    assert_array_equal(ny.take(table, rows, axis=0), table[rows])


def test_a_trillion_empty_rows_are_not_visited():
    x = np.empty((10**6, 10**6, 0), np.uint8)
    assert ny.compile("def f(x): return x + x[:1]").f(x).shape == x.shape
