"""Quantisers against exact arithmetic, and the faults that other quantisers have shipped."""

import os
import platform
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny
from cast_model import MODES
from quant_model import FORMATS, OWN_FORMATS, RULES, codes_of, packed

EVERY_FORMAT = FORMATS | OWN_FORMATS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["interpreter", "jit"])
def run(request):
    return lambda kernel, *args, **kwargs: (
        kernel.interpret(*args, **kwargs) if request.param == "interpreter" else kernel(*args, **kwargs)
    )


def format_named(name):
    return name if name in FORMATS else OWN_FORMATS[name].described()


def assert_matches(q, model, expected):
    codes, scale, tensor_scale, _ = expected
    assert q.shape == codes.shape
    assert_array_equal(model.scale.canonical(codes_of(q.scale)), scale)
    assert_array_equal(codes_of(q.qdata), packed(codes, model.element.bits))
    assert q.per_tensor_scale == tensor_scale


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found) | np.isnan(found), np.signbit(expected) | np.isnan(expected))


def test_every_named_format_has_a_model():
    assert set(ny.block_format_names()) == set(FORMATS)
    for name, model in FORMATS.items():
        assert ny.block_format(name) == model.described()
        assert ny.quantize.interpret(np.ones((2, 2), np.float32), model.described()).format == name


@pytest.mark.parametrize("shape", [(24, 256), (131, 45)], ids=["whole", "ragged"])
@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format_is_exact(run, name, shape):
    model, format = EVERY_FORMAT[name], format_named(name)
    x = model.awkward(np.random.default_rng(1), shape)
    expected = model.quantize(x)
    q = run(ny.quantize, x, format)
    assert_matches(q, model, expected)
    assert_same_bits(run(ny.dequantize, q), expected[3].astype(np.float32))
    assert_same_bits(run(ny.fake_quantize, x, format), expected[3].astype(np.float32))
    assert_same_bits(ny.dequantize.interpret(q, ny.f64), expected[3].astype(np.float64))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", [name for name, model in EVERY_FORMAT.items() if model.is_power_of_two])
def test_every_scale_rule_is_exact(name, rule):
    model, format = EVERY_FORMAT[name], format_named(name)
    x = model.awkward(np.random.default_rng(2), (48, 192))
    expected = model.quantize(x, rule)
    assert_matches(ny.quantize(x, format, scaling_mode=rule), model, expected)
    assert_matches(ny.quantize.interpret(x.astype(np.float64), format, scaling_mode=rule), model, expected)


@pytest.mark.parametrize("mode", [*MODES[1:], "stochastic"])
@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "mxint8", "nvfp4"])
def test_every_rounding_mode_is_exact(name, mode):
    model = FORMATS[name]
    x = model.awkward(np.random.default_rng(3), (32, 128))
    x[::3, 5], x[::3, 6] = 2.0**-149, -(2.0**-149)  # Scaled, these are too small for f32.
    seed = 7 if mode == "stochastic" else None
    expected = model.quantize(x, mode=mode, random=ny.random_bits(x.shape, 7))
    assert_matches(ny.quantize(x, name, rounding=mode, seed=seed), model, expected)


def test_random_bits_follow_the_logical_position():
    model = FORMATS["mxfp4"]
    x = model.awkward(np.random.default_rng(4), (9, 45))
    expected = model.quantize(x, mode="stochastic", random=ny.random_bits((45, 9), 5).T)
    assert_matches(ny.quantize(x.T, "mxfp4", axis=0, rounding="stochastic", seed=5).T, model, expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("name", ["mxfp4", "mxint8", "nvfp4"])
def test_narrow_inputs(name, dtype):
    model = FORMATS[name]
    x = model.awkward(np.random.default_rng(5), (32, 128)).astype(dtype)
    expected = model.quantize(x)
    assert_matches(ny.quantize(x, name), model, expected)
    result = np.float32 if x.itemsize == 1 else dtype
    top = float(ml_dtypes.finfo(result).max)
    values = expected[3].astype(np.float32).clip(-top, top)
    assert_same_bits(ny.fake_quantize(x, name), values.astype(result))


@pytest.mark.parametrize("name", FORMATS)
def test_the_largest_inputs_stay_finite(name):
    for dtype in np.float16, ml_dtypes.bfloat16, np.float32:
        top = np.array(ml_dtypes.finfo(dtype).max, dtype)
        x = (top.view(f"u{top.itemsize}") - np.arange(300, dtype=f"u{top.itemsize}")).view(dtype)
        x = np.stack([x, -x], 1)
        exact = ny.dequantize.interpret(q := ny.quantize.interpret(x, name))
        assert np.isfinite(exact).all()
        expected = exact.clip(-float(top), float(top)).astype(dtype)
        assert_same_bits(ny.fake_quantize.interpret(x, name), expected)
        assert_same_bits(ny.dequantize.interpret(q, dtype), expected)


def test_what_f16_never_held_overflows(run):
    elements = np.array([[1, -1, 1.75, 2, -4, np.inf, np.nan, -0.0]], ml_dtypes.float8_e5m2)
    q = ny.Quantized(elements, np.uint8([[127 + 16]]), "mxfp8_e5m2")
    expected = [[65504, -65504, 65504, np.inf, -np.inf, np.inf, np.nan, -0.0]]
    assert_same_bits(run(ny.dequantize, q, ny.f16), np.float16(expected))


def test_f64_rounds_once(run):
    x = np.array([6, 2.5 + 2**-40, 2.5, 0])
    assert run(ny.fake_quantize, x, "mxfp4").tolist() == [6, 3, 2, 0]
    assert run(ny.fake_quantize, np.array([1e300]), "mxfp4").tolist() == [6 * 2.0**127]


def test_a_given_tensor_scale(run):
    model = FORMATS["nvfp4"]
    x = model.awkward(np.random.default_rng(6), (32, 64))
    for given in (1.0, 0.003, np.float32([[2.5]])):
        expected = model.quantize(x, tensor_scale=np.float32(given).item())
        assert_matches(run(ny.quantize, x, "nvfp4", per_tensor_scale=given), model, expected)


def test_a_tensor_scale_over_powers_of_two(run):
    format = ny.block_format(ny.float4_e2m1fn, ny.float8_e8m0fnu, 4, tensor_scale=True)
    x = np.float32([30, 5, -10, 0, 7.5, 1.25, 0.625, 2.5])
    q = run(ny.quantize, x, format)
    assert (q.per_tensor_scale, q.scale.astype(float).tolist()) == (5, [1, 0.25])
    assert_array_equal(run(ny.dequantize, q), x)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("name", ["mxfp4", "mxfp6_e3m2", "fp8_row"])
def test_any_axis_of_a_batch(name, axis):
    model = FORMATS[name]
    x = np.random.default_rng(7).standard_normal((35, 3, 33), np.float32)
    rows = np.swapaxes(x, axis, -1)
    codes, scale, _, values = model.quantize(rows.reshape(-1, rows.shape[-1]))

    def restored(part):
        return np.swapaxes(part.reshape(*rows.shape[:2], -1), axis, -1)

    q = ny.quantize(x, name, axis)
    assert (q.shape, q.axis % 3) == (x.shape, axis % 3)
    assert_array_equal(q.qdata, restored(packed(codes, model.element.bits)))
    assert_array_equal(codes_of(q.scale), restored(scale))
    assert_array_equal(ny.dequantize(q), restored(values).astype(np.float32))


def test_tiles_of_a_batch_and_of_a_transpose():
    model = OWN_FORMATS["two_levels"]
    x = np.random.default_rng(8).standard_normal((2, 7, 23), np.float32)
    expected = np.float32([model.quantize(matrix, tensor_scale=0.5)[3] for matrix in x])
    assert_array_equal(ny.fake_quantize(x, model.described(), per_tensor_scale=0.5), expected)
    assert_array_equal(
        ny.dequantize(ny.quantize(x.mT, model.described(), -2, per_tensor_scale=0.5)), expected.mT
    )


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4", "fp8_row", "fp8_128x128"])
def test_empty_and_unit_sizes(run, name):
    for shape in [(0, 64), (3, 0), (1, 1), (1, 2), (2, 1)]:
        x = np.full(shape, 3 if name == "mxfp4" else 21 / 8, np.float32)
        q = run(ny.quantize, x, name)
        assert q.shape == shape
        assert_array_equal(run(ny.dequantize, q), x)
        assert np.isfinite(q.scale.astype(float)).all() and (q.scale.astype(float) >= 0).all()


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "mxint8"])
def test_the_default_rule_keeps_finite_values_finite_and_is_stable(name):
    x = np.ldexp(np.linspace(1, 2, 512, endpoint=False), 127).astype(np.float32)[:, None] * np.float32(
        [1, -1]
    )
    first = ny.quantize(x, name)
    values = ny.dequantize(first)
    assert np.isfinite(values).all()
    assert_array_equal(ny.quantize(values, name).qdata, first.qdata)


def block_of(*values, length=32):
    return np.pad(np.float32(values), (0, length - len(values)))


@pytest.mark.parametrize(
    ("rule", "scale", "largest"), [(None, 0x7D, 60), ("rceil", 0x7D, 60), ("floor", 0x7C, 56)]
)
def test_only_the_floor_rule_clips(run, rule, scale, largest):
    q = run(ny.quantize, block_of(61, 3), "mxfp8", scaling_mode=rule)
    assert codes_of(q.scale).tolist() == [scale]
    assert_array_equal(run(ny.dequantize, q), block_of(largest, 3))


def test_nan_in_any_place_spoils_its_own_block(run):
    spoiled = np.array([np.roll(block_of(2, np.nan, -1), shift) for shift in range(32)])
    x = np.hstack([spoiled, np.tile(block_of(2, 1, -1), (32, 1))])
    q = run(ny.quantize, x, "mxfp8")
    assert (codes_of(q.scale)[:, 0] == 0xFF).all() and not q.qdata[:, :32].any()
    values = run(ny.dequantize, q)
    assert np.isnan(values[:, :32]).all()
    assert_array_equal(values[:, 32:], x[:, 32:])


@pytest.mark.parametrize("name", ["fp8_1x128", "nvfp4"])
def test_zeros_do_not_divide_by_zero(run, name):
    q = run(ny.quantize, np.zeros((1, 128), np.float32), name)
    assert np.isfinite(q.scale.astype(float)).all()
    assert q.per_tensor_scale in (None, 1)
    assert run(ny.dequantize, q).tolist() == [[0] * 128]


def test_gguf_nibbles_are_half_a_block_apart(run):
    q = run(ny.from_gguf, np.uint8([0x80, 0x71] + [0] * 15))
    assert_array_equal(run(ny.dequantize, q), block_of(1, *[0] * 15, 12))


def test_the_tensor_scale_multiplies(run):
    qdata, scale = np.uint8([5] + [0] * 7), np.uint8([0x40])
    assert run(ny.dequantize, ny.Quantized(qdata, scale, "nvfp4", per_tensor_scale=8))[0] == 48
    assert run(ny.dequantize, ny.Quantized(qdata, scale, "nvfp4", per_tensor_scale=1 / 8))[0] == 0.75


@ny.kernel
def norm_to_mxfp8(x: ny.bf16["m", "n"], w: ny.bf16["n"], eps: ny.f32 = 1e-6):
    v = ny.f32(x)
    y = v * ny.rsqrt(ny.mean(v * v, axis=-1, keepdims=True) + eps) * w
    return ny.quantize(y, "mxfp8")


def test_a_quantiser_fuses_with_the_code_before_it():
    x = np.random.default_rng(9).standard_normal((40, 256)).astype(ml_dtypes.bfloat16)
    assert norm_to_mxfp8.type.endswith('-> Quantized["mxfp8", m, n]')
    y = ny.rms_norm(x.astype(np.float32), x[0], eps=1e-6)
    assert_matches(norm_to_mxfp8(x, x[0]), FORMATS["mxfp8"], FORMATS["mxfp8"].quantize(y))
    assert "allocate t" not in norm_to_mxfp8.explain(x, x[0], stage="plan")


@ny.kernel
def own_mxfp4(x: ny.f32["m", "k"]):
    blocks = x.reshape(x.shape[0], -1, 32)
    bits = ny.bitcast(ny.abs(blocks).max(axis=-1, keepdims=True), ny.i32)
    code = ny.maximum((bits >> 23) - 2, 0)
    elements = ny.float4_e2m1fn(blocks * ny.bitcast((254 - code) << 23, ny.f32))
    return ny.Quantized(elements.reshape(x.shape), ny.u8(code[..., 0]), "mxfp4")


def test_a_user_can_write_the_same_quantiser():
    x = FORMATS["mxfp4"].awkward(np.random.default_rng(10), (32, 128))
    x[~np.isfinite(x)] = 0
    assert_matches(own_mxfp4(x), FORMATS["mxfp4"], FORMATS["mxfp4"].quantize(x, "floor"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86's")
@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64"])
def test_other_processors(cpu):
    chosen = "test_every_format_is_exact and jit and whole and (mx or nvfp4 or int4_g32)"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    run = subprocess.run(
        command, env=os.environ | {"NYBBLE_CPU": cpu}, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr


X = np.ones((4, 64), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ny.quantize(X, "fp4"), 'fp4 is not a block format.*"mxfp4".*"nvfp4".*"int4_g32"'),
        (lambda: ny.quantize(X, ny.float4_e2m1fn), "float4_e2m1fn is not a block format"),
        (lambda: ny.quantize(X, "mxfp4", scaling_mode="round"), 'no scaling mode "round".*"rceil"'),
        (lambda: ny.quantize(X, "nvfp4", scaling_mode="floor"), "not powers of two"),
        (lambda: ny.quantize(X, "mxfp4", per_tensor_scale=2.0), "mxfp4 has no tensor scale"),
        (lambda: ny.quantize(X, "nvfp4", per_tensor_scale=0.0), "positive and finite"),
        (lambda: ny.quantize(X, "nvfp4", per_tensor_scale=X[0]), "one number"),
        (lambda: ny.quantize(X, "mxfp4", axis=2), "axis 2 is out of range"),
        (lambda: ny.quantize(X[0], "fp8_128x128"), "last two axes"),
        (lambda: ny.quantize(X[0, 0], "mxfp4"), "a scalar has no axis"),
        (lambda: ny.quantize(X.astype(int), "mxfp4"), "takes floats"),
        (lambda: ny.quantize(X, "mxfp4", rounding="stochastic"), "needs a seed"),
        (lambda: ny.quantize(X, "mxfp4", preset="vllm"), 'no preset "vllm".*"torchao"'),
        (lambda: ny.quantize(X, "nvfp4", preset="ggml"), '"ggml" has no nvfp4'),
        (lambda: ny.quantize(X, "mxfp4", scaling_mode="fit", preset="torchao"), 'no scaling mode "fit"'),
        (lambda: ny.quantize(ny.quantize(X, "mxfp4"), "mxfp8"), "dequantize"),
        (lambda: ny.dequantize(X), "takes a Quantized"),
        (lambda: ny.dequantize(ny.quantize(X, "mxfp4"), ny.i8), "float dtype"),
        (lambda: ny.block_format(ny.u4, ny.f16, 32), "u4 cannot be an element"),
        (lambda: ny.block_format(ny.i4, ny.u8, 32), "u8 cannot be a scale"),
        (lambda: ny.block_format(ny.i4, ny.f16, 0), "0 is not a block"),
        (lambda: ny.block_format(ny.i4, ny.f16, 2**40), "from 1 to 65536"),
        (lambda: ny.block_format(ny.i4, ny.f16, (2, 2, 2)), "is not a block"),
        (lambda: ny.block_format(ny.i4, ny.f16, 32, fraction_bits=4), "4 fraction bits"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ny.CallError, match=words):
        call()
