"""Softmax and the normalisations, against their definitions in extended precision."""

import ml_dtypes
import numpy as np
import pytest

import nybble as ny

FLOATS = [np.float32, np.float64]


def gaussian(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def exact_log_softmax(x, axis):
    shifted = x.astype(np.longdouble) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def exact_rms_norm(x, eps):
    x = x.astype(np.longdouble)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_softmax_on_any_axis(axis, dtype):
    x = gaussian((5, 7, 301), dtype) + dtype(1000)
    exact = exact_log_softmax(x, axis)
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(ny.softmax(x, axis=axis), np.exp(exact), rtol=tolerance)
    np.testing.assert_allclose(ny.log_softmax(x, axis=axis), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "subnormal_at"), [(np.float32, -95), (np.float64, -730)])
def test_softmax_keeps_subnormals_and_zeroes_masked_places(dtype, subnormal_at):
    x = np.array([0, -np.inf, np.finfo(dtype).min, subnormal_at], dtype)
    np.testing.assert_array_equal(ny.softmax(x), np.exp(x.astype(np.longdouble)).astype(dtype))
    np.testing.assert_array_equal(ny.log_softmax(x), x)


def test_softmax_of_an_undefined_row_is_nan_and_spares_the_others():
    x = np.array([[1, np.nan], [-np.inf, -np.inf], [np.inf, 0], [3, 3]], np.float32)
    np.testing.assert_array_equal(ny.softmax(x), [[np.nan] * 2] * 3 + [[0.5, 0.5]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_layer_norm_with_each_optional_argument(dtype):
    x, weight, bias = gaussian((9, 130), dtype), gaussian(130, dtype, 1), gaussian(130, dtype, 2)
    centred = x - x.astype(np.longdouble).mean(-1, keepdims=True)
    plain = exact_rms_norm(centred, 1e-5)
    for found, exact in [
        (ny.layer_norm(x), plain),
        (ny.layer_norm(x, weight), plain * weight),
        (ny.layer_norm(x, bias=bias), plain + bias),
        (ny.layer_norm(x, weight, bias, eps=0.5), exact_rms_norm(centred, 0.5) * weight + bias),
    ]:
        np.testing.assert_allclose(found, exact, rtol=0, atol=24 * np.finfo(dtype).eps)


def test_layer_norm_survives_a_large_mean():
    x = np.array([[-1, 1, -1, 1]], np.float32) + np.float32(2**20)
    np.testing.assert_array_equal(ny.layer_norm(x, eps=0.0), [[-1, 1, -1, 1]])


@pytest.mark.parametrize("dtype", [*FLOATS, np.float16, ml_dtypes.bfloat16])
def test_rms_norm_keeps_the_dtype_and_does_not_overflow_it(dtype):
    x, weight = (300 * gaussian((9, 130), np.float64)).astype(dtype), gaussian(130, dtype, 1)
    found = ny.rms_norm(x, weight)
    assert found.dtype == dtype
    exact = exact_rms_norm(x.astype(np.float64), 1e-6) * weight.astype(np.float64)
    tolerance = max(float(ml_dtypes.finfo(dtype).eps), 4 * np.finfo(np.result_type(dtype, np.float32)).eps)
    np.testing.assert_allclose(found.astype(np.float64), exact, rtol=tolerance, atol=tolerance * 1e-3)


def test_gelu_names_its_approximations():
    with pytest.raises(ny.Error, match='approximate must be "none" or "tanh"'):
        ny.gelu(np.ones(3, np.float32), approximate="sigmoid")


@pytest.mark.parametrize("dtype", [*FLOATS, np.float16])
def test_logsumexp_and_relu_are_pytorchs(dtype):
    torch = pytest.importorskip("torch")
    x = gaussian((7, 3, 41), dtype) * dtype(300)
    x[0], x[1, :, 5], x[2, :, 6], x[3, :, 7] = -np.inf, np.inf, np.nan, -np.inf
    wide = torch.from_numpy(x).double()
    for part, axis in (..., -1), (..., (0, 1)), (slice(0), 0):
        expected = torch.logsumexp(wide[part], axis, keepdim=True).numpy().astype(dtype)
        found = ny.logsumexp(x[part], axis, keepdims=True)
        np.testing.assert_allclose(found, expected, rtol=2 * np.finfo(dtype).eps, strict=True)
    np.testing.assert_array_equal(ny.relu(x), wide.relu().numpy().astype(dtype), strict=True)
