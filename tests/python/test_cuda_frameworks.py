"""PyTorch's and JAX's own CUDA tensors, which need a real GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nybble as ny
from gpus import IS_REAL

pytestmark = pytest.mark.skipif(not IS_REAL, reason="it needs a GPU: see docs/cuda.md")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def test_torch_results_follow_its_stream_and_allocator(torch):
    x = torch.randn(64, 256)
    with torch.cuda.stream(torch.cuda.Stream()):
        on_gpu = x.cuda()
        before = torch.cuda.memory_allocated()
        found = ny.fake_quantize(on_gpu, "mxfp4")
        assert torch.cuda.memory_allocated() == before + found.nbytes
        assert torch.equal(found.cpu(), ny.fake_quantize(x, "mxfp4"))


def test_a_torch_graph(torch):
    x, graph = torch.zeros(64, 256, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = ny.fake_quantize(x, "nvfp4")
    x.normal_()
    graph.replay()
    assert torch.equal(found.cpu(), ny.fake_quantize(x.cpu(), "nvfp4"))


def test_layers_and_gradients(torch):
    from nybble.torch import Linear, fake_quantize

    layer, found = Linear.from_linear(torch.nn.Linear(256, 96), "mxfp4"), []
    x = torch.randn(5, 256)
    for device in ("cpu", "cuda"):
        given = x.to(device, copy=True).requires_grad_()
        result = layer.to(device)(fake_quantize(given, "mxfp8"))
        result.square().sum().backward()
        assert result.device.type == device
        found.append((result.detach().cpu(), given.grad.cpu()))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_jax_arrays():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA plug-in")
    x = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    found = ny.fake_quantize(jax.numpy.asarray(x) * 2, "mxfp4")
    assert isinstance(found, jax.Array)
    assert_array_equal(found, ny.fake_quantize(x * 2, "mxfp4"))
