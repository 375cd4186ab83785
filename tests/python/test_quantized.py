"""`ny.Quantized` as a value in Python and as a type in the language."""

import copy
import gc
import pickle

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import nybble as ny
from nybble import Quantized, f32

X = np.random.default_rng(0).standard_normal((6, 96), np.float32)
OWN = ny.block_format(ny.i4, ny.bf16, (2, 8))


@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e2m3", "mxfp8", "nvfp4", "fp8_128x128", OWN])
def test_raw_parts_are_viewed(format):
    q = ny.quantize(X, format)
    again = Quantized(q.qdata, q.scale, q.format, q.per_tensor_scale)
    assert (again.shape, again.format) == (X.shape, format)
    assert np.shares_memory(again.qdata, q.qdata) and np.shares_memory(again.scale, q.scale)
    assert_array_equal(ny.dequantize(again), ny.dequantize(q))


def test_raw_parts_in_other_spellings():
    q = ny.quantize(torch.from_numpy(X), "mxfp4")
    pairs = Quantized(q.qdata.view(torch.float4_e2m1fn_x2), q.scale.view(torch.uint8), "mxfp4")
    assert (pairs.qdata.data_ptr(), pairs.scale.data_ptr()) == (q.qdata.data_ptr(), q.scale.data_ptr())
    assert (pairs.qdata.dtype, pairs.scale.dtype) == (torch.uint8, torch.float8_e8m0fnu)
    assert torch.equal(ny.dequantize(pairs), ny.dequantize(q))

    q = ny.quantize(X[:, :77], "mxfp4")
    assert_array_equal(Quantized(ny.unpack(q.qdata, ny.float4_e2m1fn, 77), q.scale, "mxfp4").qdata, q.qdata)
    assert Quantized(q.qdata, q.scale, "mxfp4").shape == (6, 78)
    transposed = Quantized(q.qdata.T, q.scale.T, "mxfp4", shape=(77, 6), axis=0)
    assert_array_equal(ny.dequantize(transposed), ny.dequantize(q).T)

    q = ny.quantize(X, "fp8_row")
    assert np.shares_memory(
        Quantized(q.qdata.view(ml_dtypes.float8_e4m3fn), q.scale, "fp8_row").qdata, q.qdata
    )


def test_a_value_keeps_its_parts_alive():
    q = Quantized(np.full((1, 1 << 20), 0x22, np.uint8), np.full((1, 1 << 16), 127, np.uint8), "mxfp4")
    gc.collect()
    assert (ny.dequantize(q) == 1).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"scale": np.zeros((6, 2), np.uint8)}, "scale.* axis 1"),
        ({"scale": np.zeros((5, 3), np.uint8)}, "scale.* axis 0"),
        ({"scale": np.zeros((6, 1), np.uint8)}, "scale.* axis 1"),
        ({"scale": np.zeros((1, 3), np.uint8)}, "axis 0"),
        ({"scale": np.zeros(18, np.uint8)}, "must have 2 axes, not 1"),
        ({"scale": np.zeros((6, 3), np.float32)}, "must be float8_e8m0fnu, not f32"),
        ({"qdata": X}, "cannot be f32"),
        ({"qdata": [1, 2]}, "`qdata` must be a tensor"),
        ({"shape": (6, 90)}, "qdata.* axis 1"),
        ({"shape": (576,)}, "ranks must match"),
        ({"axis": 0}, "axis 0"),
        ({"format": "mxfp3"}, '"mxfp4"'),
        ({"format": "nvfp4"}, "pass `per_tensor_scale`"),
    ],
)
def test_parts_that_do_not_fit_are_refused(change, words):
    parts = {"qdata": np.zeros((6, 48), np.uint8), "scale": np.zeros((6, 3), np.uint8), "format": "mxfp4"}
    with pytest.raises(ny.CallError, match=words):
        Quantized(**parts | change)


@pytest.mark.parametrize("convert", [torch.from_numpy, jnp.asarray])
def test_parts_and_results_have_the_callers_type(convert):
    x = convert(X)
    q = ny.quantize(x, "nvfp4")
    for each in (q.qdata, q.scale, q.per_tensor_scale, ny.dequantize(q), x @ q.T, q @ x.T):
        assert type(each) is type(x)
    assert_array_equal(ny.dequantize(q), ny.fake_quantize(X, "nvfp4"))


@pytest.mark.parametrize(("format", "size"), [("nvfp4", 6 * (39 + 5) + 4), ("fp8_row", 6 * (77 + 4))])
def test_the_size_and_the_values_in_and_out_of_a_kernel(format, size):
    def described(q):
        return q.nbytes, q.dequantize(), q.dequantize(dtype=ny.f16)

    q = ny.quantize(X[:, :77], format)
    for nbytes, values, halves in described(q), ny.kernel(described)(q):
        assert nbytes == size
        assert_array_equal(values, ny.dequantize(q), strict=True)
        assert_array_equal(halves, ny.dequantize(q, ny.f16), strict=True)


def test_transposes_and_rows():
    q = ny.quantize(X[:, :77], "nvfp4")
    values = ny.dequantize(q)
    assert (q.T.shape, q.T.axis, q.T.T.axis) == ((77, 6), -2, -1)
    assert np.shares_memory(q.T.qdata, q.qdata)
    assert_array_equal(ny.dequantize(q.T), values.T)
    for index in (2, -1, slice(1, None, 2), np.array([[5, 0], [0, 3]]), [4, -1], [[1], [0]], []):
        assert_array_equal(ny.dequantize(q[index]), values[index])
    assert len(list(q)) == 6
    with pytest.raises(ny.CallError, match="first axis"):
        q.T[0]
    with pytest.raises(ny.CallError, match="only the first axis"):
        q[:, :16]
    with pytest.raises(TypeError, match="dequantize"):
        np.asarray(q)


@pytest.mark.parametrize("format", ["nvfp4", OWN])
def test_pickling_and_copying(format):
    q = ny.quantize(X[:5], format, axis=0)
    for again in (pickle.loads(pickle.dumps(q)), copy.deepcopy(q)):
        assert (again.format, again.shape, again.axis) == (format, (5, 96), -2)
        assert_array_equal(ny.dequantize(again), ny.dequantize(q))


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "int4_g32"])
def test_pickling_keeps_torch_tensors(format):
    q = ny.quantize(torch.tensor(X), format)
    again = pickle.loads(pickle.dumps(q))
    assert again.scale.dtype == q.scale.dtype
    assert torch.equal(ny.dequantize(again), ny.dequantize(q))


def test_out_takes_a_value_of_the_same_format():
    q = ny.quantize(np.zeros_like(X), "mxfp8")
    assert ny.quantize(X, "mxfp8", out=q) is q
    with pytest.raises(ny.CallError, match="result's format"):
        ny.quantize(2 * X, "mxfp8_e5m2", out=q)
    with pytest.raises(ny.CallError, match="out"):
        ny.quantize(X[:, :95], "mxfp8", out=q)
    assert_array_equal(ny.dequantize(q), ny.fake_quantize(X, "mxfp8"))


@ny.kernel
def layer(x: f32["m", "k"], w: Quantized["mxfp4", "n", "k"]) -> Quantized["mxfp8", "m", "n"]:
    return ny.quantize(x @ w.T, "mxfp8")


def test_the_type_is_checked():
    assert layer.type == '(x: f32[m, k], w: Quantized["mxfp4", n, k]) -> Quantized["mxfp8", m, n]'
    w = ny.quantize(X, "mxfp4")
    assert_array_equal(layer(X, w).qdata, ny.quantize(ny.linear(X, w), "mxfp8").qdata)
    for wrong, words in [
        (ny.quantize(X, "mxfp8"), r'`w` is Quantized\["mxfp8".*declared Quantized\["mxfp4", n, k\]'),
        (ny.quantize(X[0], "mxfp4"), "ranks must match"),
        (ny.quantize(X[:, :95], "mxfp4"), "95 on axis 1"),
        (X, "declared Quantized"),
    ]:
        with pytest.raises(ny.CallError, match=words):
            layer(X, wrong)


def test_a_type_of_no_format_is_refused():
    with pytest.raises(ny.CompileError, match="mx is not a block format"):
        Quantized["mx", "m"]


def test_repacked_weights_have_the_same_type():
    w = ny.quantize(X, "mxfp4")
    repacked, rows = ny.repack(w), np.eye(96, dtype=np.float32)
    assert_array_equal(layer(rows, repacked).qdata, layer(rows, w).qdata)
    assert (repacked.T.shape, repacked.T.axis, repacked.T.T.axis) == ((96, 6), -2, -1)
    assert_array_equal(rows @ repacked.T, ny.dequantize(repacked.T))
    with pytest.raises(ny.CallError, match="may change between releases"):
        pickle.dumps(repacked)


def test_new_sizes_and_producers_compile_nothing():
    @ny.kernel
    def negated(x):
        return ny.quantize(-x, OWN)

    values = [ny.quantize(X, OWN), negated(X), ny.quantize(X[:4, :64].copy(), OWN)]
    ny.dequantize(values[0])
    before = ny.statistics().instantiations
    for q in values:
        ny.dequantize(q)
    assert ny.statistics().instantiations == before


SOURCE = """
import nybble as ny
from nybble import f32

OWN = ny.block_format(ny.i4, ny.bf16, (2, 8))

def rebuilt(q: ny.Quantized["mxfp4", ..., "k"]):
    return ny.Quantized(q.qdata ^ 0x88, q.scale, q.format, shape=q.shape)

def own(q: ny.Quantized[OWN, "m", "k"]) -> f32["m", "k"]:
    return ny.dequantize(q)

def halved(q: ny.Quantized, times: int):
    for _ in range(times):
        q = ny.quantize(ny.dequantize(q) / 2, q.format)
    return q, isinstance(q, ny.Quantized), len(q), q.ndim
"""


def test_the_type_in_source_text():
    module = ny.compile(SOURCE)
    q = ny.quantize(X[:, :78], "mxfp4")
    assert_array_equal(ny.dequantize(module.rebuilt(q)), -ny.dequantize(q))
    assert_array_equal(module.own(ny.quantize(X, OWN)), ny.fake_quantize(X, OWN))
    result, *facts = module.halved(q, 3)
    assert_array_equal(ny.dequantize(result), ny.dequantize(q) / 8)
    assert facts == [True, 6, 2]


@pytest.mark.parametrize(
    ("format", "axes", "shape"),
    [
        ("mxfp8", "'m', 32", (3, 32)),
        ("mxint8", "1, 'k'", (1, 40)),
        ("mxfp4", "..., 2", (3, 2)),
        ("fp8_row", "'m', 'k'", (3, 40)),
        ("fp8_128x128", "128, None", (128, 40)),
    ],
)
def test_a_type_whose_parts_have_an_axis_of_one(format, axes, shape):
    source = f"import nybble as ny\ndef f(q: ny.Quantized[{format!r}, {axes}]): return ny.dequantize(q)"
    q = ny.quantize.interpret(np.random.default_rng(0).standard_normal(shape, np.float32), format)
    assert_array_equal(ny.compile(source).f.interpret(q), ny.dequantize.interpret(q))


@pytest.mark.parametrize(
    ("header", "body", "words"),
    [
        ('q: ny.Quantized["mxfp5", "k"]', "q", "mxfp5 is not a block format"),
        ('q: ny.Quantized["mxfp4"]', "q", "too few axes"),
        ('q: ny.Quantized["mxfp4", "k"]', "q + 1", "ny.dequantize gives its values"),
        ('q: ny.Quantized["mxfp4", "k"]', "q.sum()", "ny.dequantize gives a tensor"),
        ('q: ny.Quantized["mxfp4", "k"], x: ny.f32["n"]', "q @ x", "k and n, must match"),
        (
            "q: ny.u8[4, 32], s: ny.u8[4, 3]",
            'ny.Quantized(q, s, "mxfp4")',
            "axis 1 has size 3, but must have 2",
        ),
    ],
)
def test_faults_are_found_at_the_definition(header, body, words):
    with pytest.raises(ny.CompileError, match=words):
        ny.compile(f"import nybble as ny\ndef f({header}):\n    return {body}")
