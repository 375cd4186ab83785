"""The presets and the foreign layouts, byte for byte against the tools that define them."""

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.prototype.mx_formats.utils import to_blocked

import nybble as ny
from quant_model import FORMATS, codes_of, exact, packed

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TORCHAO_ELEMENTS = {
    "mxfp8": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp6_e3m2": "fp6_e3m2",
    "mxfp4": torch.float4_e2m1fn_x2,
}


@pytest.fixture(scope="module")
def model_weights():
    """Some rows of every matrix of a real model."""
    try:
        path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    matrices = [w for w in load_file(path).values() if w.ndim == 2 and w.dtype == np.float32]
    return np.vstack([w.reshape(-1, 384)[:16] for w in matrices])


@pytest.fixture(params=["model", "awkward"])
def weights_for(request):
    def awkward(name):
        x = FORMATS[name].awkward(np.random.default_rng(0), (128, 384))
        return np.where(np.isfinite(x), x, np.float32(0))

    if request.param == "awkward":
        return awkward
    weights = request.getfixturevalue("model_weights")
    return lambda _: weights


def bytes_of(tensor):
    return tensor.view(torch.uint8).numpy()


@pytest.mark.parametrize("rule", ["floor", "rceil", "ceil", "even"])
@pytest.mark.parametrize("name", TORCHAO_ELEMENTS)
def test_torchao_mx(weights_for, name, rule):
    x = torch.from_numpy(weights_for(name))
    for given in (x, x.clamp(-3e38, 3e38).bfloat16()) if name == "mxfp4" else (x,):
        scale, data = to_mx(given, TORCHAO_ELEMENTS[name], 32, ScaleCalculationMode(rule))
        q = ny.quantize(given, name, scaling_mode=rule, preset="torchao")
        assert_array_equal(bytes_of(q.scale), bytes_of(scale))
        assert_array_equal(q.qdata, packed(bytes_of(data), 6 if "fp6" in name else 8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torchao_nvfp4(weights_for, dtype):
    x = torch.from_numpy(weights_for("nvfp4")).to(dtype)
    fitted = per_tensor_amax_to_scale(x.abs().max())
    for theirs, ours in ((fitted, None), (None, 1.0), (fitted * 0.3, fitted * 0.3)):
        scale, data = nvfp4_quantize(x, per_tensor_scale=theirs)
        q = ny.quantize(x, "nvfp4", per_tensor_scale=ours, preset="torchao")
        assert q.per_tensor_scale == (1 if theirs is None else theirs)
        assert_array_equal(bytes_of(q.scale), bytes_of(scale))
        assert_array_equal(q.qdata, bytes_of(data))


def test_ggml_mxfp4(weights_for):
    x = weights_for("mxfp4")
    # Beyond these bounds ggml's exponent wraps, and its candidates overflow.
    amax = abs(x).reshape(len(x), -1, 32).max(-1).repeat(32, -1)
    x = np.where((amax >= 2.0**-125) & (amax < 2.0**126), x, np.float32(0))
    theirs = gguf.quantize(x, gguf.GGMLQuantizationType.MXFP4)
    q = ny.quantize(x, "mxfp4", preset="ggml")
    assert_array_equal(ny.to_gguf(q), theirs)
    assert_array_equal(ny.from_gguf(theirs).qdata, q.qdata)
    assert_array_equal(
        ny.dequantize(ny.from_gguf(theirs)), gguf.dequantize(theirs, gguf.GGMLQuantizationType.MXFP4)
    )


def test_gguf_nvfp4():
    x = np.random.default_rng(1).standard_normal((2, 3, 192), np.float32)
    q = ny.quantize(x, "nvfp4", per_tensor_scale=0.125)
    rows = ny.to_gguf(q)
    assert_array_equal(gguf.dequantize(rows, gguf.GGMLQuantizationType.NVFP4) / 8, ny.dequantize(q))
    assert_array_equal(ny.dequantize(ny.from_gguf(rows, "nvfp4", 0.125)), ny.dequantize(q))


def test_gguf_refuses_what_it_cannot_hold():
    x = np.ones((32, 40), np.float32)
    for call, words in [
        (lambda: ny.to_gguf(ny.quantize(x, "mxfp8")), "GGUF has no mxfp8"),
        (lambda: ny.to_gguf(ny.quantize(x, "mxfp4")), "multiple of 32"),
        (lambda: ny.to_gguf(ny.quantize(x, "mxfp4", axis=0)), "last axis"),
        (lambda: ny.from_gguf(np.zeros((2, 32), np.uint8)), "multiple of 17"),
    ]:
        with pytest.raises(ny.CallError, match=words):
            call()


@pytest.mark.parametrize("shape", [(130, 6), (256, 8), (1, 1)])
def test_swizzled_scales(shape):
    scale = torch.randint(1, 255, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(2))
    tiles = ny.swizzle_scales(scale.view(torch.float8_e8m0fnu))
    assert_array_equal(bytes_of(tiles), to_blocked(scale).flatten())
    assert_array_equal(bytes_of(ny.unswizzle_scales(tiles, shape)), scale)


def test_swizzled_scales_of_a_batch():
    q = ny.quantize(np.random.default_rng(3).standard_normal((2, 5, 40), np.float32), "nvfp4")
    tiles = ny.swizzle_scales(q)
    assert_array_equal(codes_of(tiles[1]), to_blocked(torch.from_numpy(codes_of(q.scale[1]))).flatten())
    assert_array_equal(ny.unswizzle_scales(tiles, q.scale.shape), q.scale)


@pytest.mark.parametrize("name", [*TORCHAO_ELEMENTS, "mxint8"])
def test_microxcaling(name):
    """It is on no package index, so this checks its recipe: f32's log2, and ties away from zero."""
    model = FORMATS[name]
    x = model.awkward(np.random.default_rng(4), (64, 32))
    x = x[(abs(x).max(-1) > 1e-30) & (abs(x).max(-1) < 1e30)]
    exponent = torch.from_numpy(abs(x).max(-1, keepdims=True)).log2().floor().numpy()
    exponent -= np.frexp(model.magnitudes[-2])[1] - 1
    scaled = exact(x) / 2 ** exact(exponent)
    scaled[abs(scaled) == model.magnitudes[1] * (0.5 - 2.0**-25)] *= 2  # It adds 0.5 in f32, and floors.
    q = ny.quantize(x, name, preset="microxcaling")
    assert_array_equal(codes_of(q.scale), exponent + 127)
    assert_array_equal(q.qdata, packed(model.element_codes(scaled, "nearest_away", None), model.element.bits))


@pytest.mark.parametrize("rule", [None, "rceil"])
@pytest.mark.parametrize("rows", [1, 128])
def test_deepseek(weights_for, rows, rule):
    """Its kernel needs a GPU, so this checks the same steps in NumPy."""
    x = weights_for("fp8_1x128")[:128]
    tiles = x.reshape(-1, rows, 3, 128)
    scale = np.maximum(abs(tiles).max((1, 3), keepdims=True), np.float32(1e-4)) / np.float32(448)
    if rule:
        scale = np.exp2(np.ceil(np.log2(scale.astype(float)).astype(np.float32)))
    q = ny.quantize(x, f"fp8_{rows}x128", scaling_mode=rule, preset="deepseek")
    assert_array_equal(q.scale, scale.reshape(-1, 3))
    assert_array_equal(
        q.qdata, (tiles / scale).astype(ml_dtypes.float8_e4m3fn).view(np.uint8).reshape(x.shape)
    )
