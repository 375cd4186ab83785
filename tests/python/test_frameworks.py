"""`ny.torch`, kernels inside torch.compile and jax.jit, and checkpoints against transformers."""

import copy
import pickle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

import nybble as ny
from nybble import f32

OWN = ny.block_format(ny.float6_e3m2fn, ny.bf16, 10, tensor_scale=True)


class Range(NamedTuple):
    low: object
    high: object


@ny.kernel
def blocks(x: f32["m", "k"], gain=1.0):
    tiles = (x * gain).reshape(len(x), -1, 4)
    return Range(tiles.min(-1), tiles.max(-1)), x[1:].T, None


@ny.kernel
def cube(x, gain):
    return x * x * x * gain


@ny.kernel
def cube_backward(gradient, x, gain):
    return 3 * gradient * x * x * gain


@ny.kernel
def head(x, count):
    return x[:count]


@ny.kernel
def until_largest(x):
    return x[: ny.argmax(x)]


def randn(*shape, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)), **options)


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **options)


# Layers and gradients


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "fp8_row", OWN])
def test_a_packed_layer_acts_as_one_with_its_decoded_weights(format):
    dense = nn.Linear(70, 24)
    original = dense.weight.detach().clone()
    layer = ny.torch.Linear.from_linear(copy.deepcopy(dense), format)
    with torch.no_grad():
        dense.weight.copy_(ny.fake_quantize(dense.weight, format))
    assert torch.equal(layer.weight, dense.weight) and [name for name, _ in layer.named_parameters()] == [
        "bias"
    ]
    assert layer.qdata.nbytes < dense.weight.nbytes / 2
    assert torch.equal(layer.state_dict()["qdata"], ny.quantize(original, format).qdata)
    x = randn(2, 3, 70, requires_grad=True)
    found, expected = (
        [y := each(x), *torch.autograd.grad(y.square().sum(), [x, each.bias])] for each in (layer, dense)
    )
    assert_close(found, expected)

    fresh = ny.torch.Linear(70, 24, format=format)
    fresh.load_state_dict(layer.state_dict())
    for same in fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert torch.equal(same(x), found[0])
    layer.to(torch.bfloat16)
    assert layer(x.bfloat16()).dtype == torch.bfloat16
    assert torch.equal(ny.dequantize(layer.quantized), dense.weight)


def test_a_layer_refuses_the_wrong_format_or_width():
    with pytest.raises(ny.Error, match="saved in mxfp8_e5m2, and the layer is mxfp8"):
        ny.torch.Linear(32, 4, format="mxfp8").load_state_dict(
            ny.torch.Linear(32, 4, format="mxfp8_e5m2").state_dict()
        )
    with pytest.raises(ny.Error, match="do not fit the layer"):
        ny.torch.Linear(32, 4).load_state_dict(ny.torch.Linear(32, 5).state_dict())
    with pytest.raises(ny.CallError, match="31 features"):
        ny.torch.Linear(32, 4)(torch.ones(31))


def test_quantize_model_keeps_sharing_and_compiles():
    shared = nn.Linear(32, 32)
    model = nn.Sequential(shared, nn.ReLU(), shared, nn.Linear(32, 8, bias=False), nn.Linear(8, 2))
    assert ny.torch.quantize_model(model, "nvfp4", exclude="4") is model
    assert model[0] is model[2] and type(model[3]) is ny.torch.Linear and type(model[4]) is nn.Linear
    x = randn(5, 32, requires_grad=True)
    found, expected = (
        [y := run(x), *torch.autograd.grad(y.sum(), [x, shared.bias])] for run in (compiled(model), model)
    )
    assert_close(found, expected)


def test_quantize_model_keeps_hooks_and_what_they_read():
    model, x = nn.Sequential(nn.Linear(32, 8)), randn(2, 32, requires_grad=True)
    layer, seen = model[0], []
    layer.weight.data = ny.fake_quantize(layer.weight.data, "mxfp8")
    layer.register_buffer("smooth", torch.arange(32.0))
    layer.adapter, layer.alpha = nn.Linear(32, 8), 0.5
    layer.register_forward_pre_hook(
        lambda layer, arguments, _: ((), {"input": arguments[0] * layer.smooth}), with_kwargs=True
    )
    adapter = layer.register_forward_hook(
        lambda layer, _, keywords, y: y + layer.alpha * layer.adapter(keywords["input"]), with_kwargs=True
    )
    layer.register_load_state_dict_pre_hook(lambda layer, *_: seen.append(layer))
    expected, dense, apart = model(x), copy.deepcopy(layer), ny.torch.Linear.from_linear(layer, "mxfp8")
    del layer
    ny.torch.quantize_model(model, "mxfp8", exclude="adapter")
    assert_close([model(x), apart(x)], [expected, expected])
    model.load_state_dict(model.state_dict())
    assert seen == [model[0]] and {"0.smooth", "0.adapter.weight"} < model.state_dict().keys()
    adapter.remove()
    assert_close([model(x), apart(x)], [dense.forward(x * dense.smooth), expected])

    model = nn.Sequential(nn.Linear(32, 8))
    model[0].register_full_backward_hook(lambda _, gradients, __: (gradients[0] * 0,))
    assert not torch.autograd.grad(ny.torch.quantize_model(model, "mxfp8")(x).sum(), x)[0].any()


def test_the_hooks_that_torch_keeps_for_a_dense_weight_stay_behind():
    once_normed = nn.utils.remove_spectral_norm(nn.utils.spectral_norm(nn.Linear(32, 8)))
    parametrised, x = nn.utils.parametrizations.weight_norm(nn.Linear(32, 8)), randn(2, 32)
    for layer in (
        ny.torch.quantize_model(copy.deepcopy(once_normed), "mxfp4"),
        ny.torch.quantize_model(once_normed, "mxfp4"),
        ny.torch.Linear.from_linear(parametrised),
    ):
        loaded = pickle.loads(pickle.dumps(layer))
        loaded.load_state_dict(layer.state_dict())
        assert torch.equal(loaded(x), layer(x))


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_of_the_first_version_loads_without_attachments(assign):
    saved, model, x = nn.Sequential(nn.Linear(32, 8)), nn.Sequential(nn.Linear(32, 8)), randn(2, 32)
    model[0].register_buffer("amax", torch.tensor(3.0))
    model[0].adapter = nn.Linear(32, 8)
    state = ny.torch.quantize_model(saved, "mxfp4").state_dict()
    ny.torch.quantize_model(model, "mxfp4", exclude="adapter")
    with pytest.raises(RuntimeError, match=r"Missing.*0\.amax"):
        model.load_state_dict(state)
    state._metadata["0"]["version"] = 1
    for first in state, dict(state):  # safetensors keeps no versions.
        model.load_state_dict(first, assign=assign)
        assert torch.equal(model(x), saved(x)) and model[0].amax == 3
    model.load_state_dict({**state, "0.amax": torch.tensor(5.0)}, assign=assign)
    assert model[0].amax == 5
    del state["0.bias"]
    with pytest.raises(RuntimeError, match=r"Missing.*0\.bias"):
        model.load_state_dict(state)


@pytest.mark.parametrize(
    ("attach", "cause"),
    [
        (nn.utils.spectral_norm, "a hook computes its weight"),
        (lambda layer: prune.identity(layer, "bias"), "a hook computes its bias"),
        (lambda layer: setattr(layer, "forward", layer.forward), "its `forward` has been replaced"),
        (lambda layer: layer.register_buffer("scale", torch.ones(1)), "it has an attribute `scale`"),
    ],
)
def test_a_layer_that_would_change_its_meaning_is_refused(attach, cause):
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 8))
    attach(model[1])
    with pytest.raises(ny.Error, match=f"'1' cannot be packed: {cause}"):
        ny.torch.quantize_model(model, "mxfp4")
    assert type(model[0]) is nn.Linear


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_to_a_packed_weight_is_never_lost(mode):
    layer = ny.torch.Linear.from_linear(nn.Linear(32, 4))
    values = ny.dequantize(layer.quantized)
    writes = [
        "layer.weight.data += 1", "layer.weight.data = values", "layer.weight[0] = 0",
        "layer.weight.detach().T.chunk(2)[1].zero_()", "torch.add(values, 1, out=layer.weight)",
        "nn.init.normal_(layer.weight)", "torch._foreach_mul_([layer.weight.data], 2)",
        "ny.abs(values, out=layer.weight.data)", "layer.weight.view(torch.int32).zero_()",
    ]  # fmt: skip
    with mode():
        for write in writes:
            with pytest.raises(ny.CallError, match="decoded copy"):
                exec(write, globals(), {"layer": layer, "values": values})
        assert not layer.weight.numpy().flags.writeable
        weight = layer.weight
        for own in weight.clone(), weight * 1, copy.deepcopy(weight), pickle.loads(pickle.dumps(weight)):
            assert type(own) is torch.Tensor and torch.equal(own.add_(1), values + 1)
        assert torch.equal(ny.abs(weight), values.abs())
        assert torch.equal(weight[1:].view(torch.int32), values[1:].view(torch.int32))
        assert f"{weight[0, 1]:.3f}" == f"{values[0, 1]:.3f}"


def test_a_parameter_made_of_a_packed_weight_is_an_ordinary_one():
    layer, dense = ny.torch.Linear.from_linear(nn.Linear(32, 4)), nn.Linear(32, 4)
    dense.weight = nn.Parameter(layer.weight)
    for each in copy.deepcopy(dense), pickle.loads(pickle.dumps(dense)), dense:
        assert type(each.weight) is nn.Parameter
        for _ in range(2):
            each.zero_grad()
            each.weight.sum().backward()
            torch.optim.SGD([each.weight], lr=1).step()
        assert torch.equal(each.weight, layer.weight - 1 - 1)


def test_a_packed_weight_can_be_read_in_a_graph():
    layer, x = ny.torch.Linear.from_linear(nn.Linear(32, 4)), randn(2, 32)
    assert_close(compiled(lambda x: x @ layer.weight.T)(x), x @ layer.weight.T)


def test_fake_quantize_passes_the_gradient_straight_through():
    x, weights = randn(3, 64, requires_grad=True), randn(64)

    def rounded(x):
        return ny.torch.fake_quantize(x, "mxfp4", scaling_mode="floor")

    for run in rounded, compiled(rounded):
        assert torch.equal(y := run(x), ny.fake_quantize(x.detach(), "mxfp4", scaling_mode="floor"))
        assert torch.equal(torch.autograd.grad((y * weights).sum(), x)[0], weights.expand(3, 64))


def test_a_backward_kernel():
    joined, x = (
        ny.torch.differentiable(cube, cube_backward),
        randn(5, dtype=torch.float64, requires_grad=True),
    )
    assert torch.autograd.gradcheck(lambda x: joined(x, 2.0), x)
    assert_close(torch.autograd.grad(compiled(lambda x: joined(x, 2.0).sum())(x), x)[0], 6 * x * x)
    with pytest.raises(ny.CallError, match="gives nothing for an argument"):
        joined(x, x).sum().backward()
    with pytest.raises(ny.CallError, match="passed by position"):
        joined(x, gain=x)


def test_no_gradient_is_lost_silently():
    x = randn(4, 32)
    with pytest.raises(Exception, match="requires a gradient"):
        compiled(lambda x: cube(x, 2))(x.clone().requires_grad_())
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        for run in ny.exp, ny.torch.Linear(32, 2, bias=False):
            with pytest.raises(ny.CallError, match="forward-mode tangent"):
                run(dual)
        assert torch.equal(ny.abs(x), x.abs())
    for transform in torch.func.jacfwd, torch.func.jacrev:
        with pytest.raises(ny.CallError):
            transform(ny.exp)(x[0])
    y = ny.torch.differentiable(cube, cube_backward)(x.requires_grad_(), 1)
    with pytest.raises(ny.CallError, match="requires a gradient"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


# torch.compile


def test_one_graph_serves_every_size_and_number():
    def run(x, gain, seed):
        extremes, rest, _ = blocks(x, gain=gain)
        return extremes.high - extremes.low, rest, ny.cast(x, ny.bf16, "stochastic", seed=seed)

    fast = compiled(run, dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        for i in range(3):
            arguments = randn(3 + i, 8 + 4 * i), 1.5 + i, 20 + i
            assert_close(fast(*arguments), run(*arguments), rtol=0, atol=0)


def test_quantized_values_and_narrow_dtypes_in_a_graph():
    def run(x, weights):
        q = ny.quantize(x, OWN)
        narrow = [ny.cast(ny.cast(x, dtype), ny.f32) for dtype in (ny.float6_e2m3fn, ny.float4_e2m1fn)]
        return q, ny.linear(q, weights), q.qdata, narrow

    x, fast = randn(4, 40), compiled(run)
    with torch._dynamo.config.patch(recompile_limit=1):
        for weights in (ny.quantize(randn(6, 40) * gain, OWN) for gain in (1, 3)):
            (q, *found), (expected_q, *expected) = fast(x, weights), run(x, weights)
            assert_close([ny.dequantize(q), *found], [ny.dequantize(expected_q), *expected], rtol=0, atol=0)


def test_inductor_runs_a_kernel():
    x, out = randn(4, 8), torch.empty(4)
    rest, total = compiled(lambda x: (blocks(x)[1], ny.sum(x, axis=1, out=out)), "inductor")(x)
    assert torch.equal(rest, x[1:].T) and total is out and torch.equal(out, ny.sum(x, axis=1))


def test_sizes_from_numbers_are_traced_and_those_from_data_refused():
    x, fast = torch.arange(6.0), compiled(lambda x, count: head(x, count) + 1)
    assert [len(fast(x, count)) for count in (2, 3, 9)] == [2, 3, 6]
    assert jax.jit(head, static_argnums=1)(jnp.arange(6.0), 2).tolist() == [0, 1]
    with pytest.raises(Exception, match="depends on the data"):
        compiled(lambda x: until_largest(x))(x)
    for run in until_largest, head:
        with pytest.raises(ny.CallError, match="depends on the data"):
            jax.jit(run)(jnp.arange(6.0), *[2] * (run is head))


# jax.jit


def test_kernels_inside_jit_and_vmap():
    x = jnp.asarray(randn(3, 4, 8).numpy())
    jax.tree.map(np.testing.assert_array_equal, jax.jit(blocks)(x[0], gain=2.0), blocks(x[0], gain=2.0))
    np.testing.assert_array_equal(jax.vmap(ny.softmax)(x), ny.softmax(x))
    np.testing.assert_array_equal(jax.jit(lambda x: ny.argmax(x, axis=-1) + 1)(x), x.argmax(-1) + 1)
    assert jax.jit(cube)(x.astype(jnp.bfloat16), 2.0).dtype == jnp.bfloat16
    for dtype in ny.float4_e2m1fn, ny.float6_e2m3fn, ny.i4, ny.float8_e5m2:
        np.testing.assert_array_equal(jax.jit(lambda x, to=dtype: f32(to(x)))(x), f32(dtype(x)))


def test_a_gradient_goes_around_a_kernel_and_never_through_it():
    x, stop = jnp.asarray(randn(4, 32).numpy()), jax.lax.stop_gradient
    for rounded in lambda x: ny.fake_quantize(x, "mxfp4"), lambda x: ny.dequantize(ny.quantize(x, "nvfp4")):

        def loss(x, rounded=rounded):
            return ((x + stop(rounded(x) - x)) ** 2).sum() / 2

        for gradient in jax.grad(loss), jax.jit(jax.grad(loss)), jax.grad(jax.jit(loss)):
            np.testing.assert_allclose(gradient(x), rounded(x), atol=1e-6)
        with pytest.raises(ny.CallError, match=r"no gradient.*stop_gradient"):
            jax.grad(lambda x, rounded=rounded: rounded(x).sum())(x)
    with pytest.raises(ValueError, match="JVP"):  # Codes are integers, which would drop the gradient.
        jax.grad(lambda x: f32(ny.float6_e2m3fn(x)).sum())(x)


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", OWN])
def test_quantized_values_cross_jit(format):
    x = jnp.asarray(randn(4, 64).numpy())
    q = jax.jit(lambda x: ny.quantize(x, format))(x)
    assert isinstance(q, ny.Quantized)
    np.testing.assert_array_equal(q.qdata, ny.quantize(x, format).qdata)
    np.testing.assert_array_equal(jax.jit(ny.linear)(x, q), ny.linear(x, q))
    np.testing.assert_array_equal(jax.jit(lambda x: ny.linear(x, q))(x), ny.linear(x, q))


# transformers and compressed-tensors


@pytest.fixture(scope="module")
def tiny_llama(tmp_path_factory):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "vocab_size": 64}
    config = transformers.LlamaConfig(num_hidden_layers=1, tie_word_embeddings=True, **sizes)
    folder = tmp_path_factory.mktemp("llama")
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "format", ["nvfp4", "mxfp4", "mxfp8", "mxfp6_e2m3", "fp8_row", "fp8_128x128", "int4_g32"]
)
def test_transformers_decodes_what_nybble_wrote(tiny_llama, tmp_path, format):
    from tools.check_model import check_transformers_reads

    ny.checkpoint.convert(tiny_llama, tmp_path / "out", format, "compressed-tensors", exclude="o_proj")
    assert check_transformers_reads(tmp_path / "out") == 6


@pytest.mark.parametrize("scheme", ["NVFP4A16", "MXFP4A16", "FP8_DYNAMIC", "FP8_BLOCK", "W4A16", "W8A16"])
def test_nybble_decodes_what_compressed_tensors_wrote(tiny_llama, tmp_path, scheme):
    from tools.check_model import check_transformers_reads, write_with_compressed_tensors

    with torch.compiler.set_stance("force_eager"):
        write_with_compressed_tensors(tiny_llama, tmp_path / "out", scheme)
    assert check_transformers_reads(tmp_path / "out") == 7
    assert ny.checkpoint.compare(tiny_llama, tmp_path / "out").passed
