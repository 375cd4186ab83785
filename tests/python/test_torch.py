"""PyTorch's tensors in and out."""

import numpy as np
import pytest

import nybble as ny

torch = pytest.importorskip("torch")

NAMES = [
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32",
    "float64", "bfloat16", "complex64", "complex128", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "float8_e8m0fnu",
]  # fmt: skip


@ny.kernel
def same(x):
    return x


@ny.kernel
def twice(x):
    return x + x


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_crosses_both_ways(name):
    x = torch.tensor([[1, 2, 4], [4, 1, 1]]).to(getattr(torch, name))
    result = same(x)
    assert (type(result), result.dtype) == (torch.Tensor, x.dtype)
    assert torch.equal(result.view(torch.uint8), x.view(torch.uint8))
    assert ny.dtype(x.dtype) == ny.dtype(name)


def test_views_are_read_in_place():
    x = torch.arange(24.0).reshape(4, 6)
    for view in x.T, x[1:, 1::2], x[0].expand(3, 6), x[:0], x[2, 3]:
        assert torch.equal(twice(view), view + view)
    assert ny.Tensor(x[1:]).numpy().ctypes.data == x[1:].data_ptr()


def test_a_gradient_is_never_lost_silently():
    for weight in torch.ones(3, requires_grad=True), torch.nn.Parameter(torch.ones(3)):
        with pytest.raises(ny.CallError, match=r"argument `x`.*requires a gradient"):
            twice(weight)
        with torch.no_grad():
            assert twice(weight).tolist() == [2, 2, 2]


def test_autograd_notices_an_overwritten_tensor():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    assert twice(torch.ones(3), out=saved) is saved
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        assert twice(torch.ones(2), out=torch.empty(2)).tolist() == [2, 2]


def test_lazy_conjugates_and_negations_have_their_true_values():
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert same(z.conj()).tolist() == [1 - 2j, 3 + 4j]
    negated = z.conj().imag
    assert negated.is_neg()
    assert same(negated).tolist() == [-2, 4]
    with pytest.raises(ny.CallError, match=r"`out`.*negated"):
        same(torch.ones(2), out=negated)


def test_fp4_pairs_have_their_logical_shape_both_ways():
    codes = torch.tensor([[0x21, 0x43], [0x65, 0xF7]], dtype=torch.uint8)
    pairs = codes.view(torch.float4_e2m1fn_x2)
    values = torch.tensor([[0.5, 1, 1.5, 2], [3, 4, 6, -6]])
    assert torch.equal(ny.f32(pairs), values)
    assert torch.equal(ny.f32(pairs[:, 1:]), values[:, 2:])
    for source in values, values.T.contiguous().T:
        result = ny.float4_e2m1fn(source)
        assert result.dtype == torch.float4_e2m1fn_x2
        assert torch.equal(result.view(torch.uint8), codes)
    out = torch.zeros_like(codes)
    ny.cast(values, ny.float4_e2m1fn, out=out.view(torch.float4_e2m1fn_x2))
    assert torch.equal(out, codes)
    with pytest.raises(ny.CallError, match="not adjacent"):
        ny.f32(pairs.T)


@ny.kernel
def fp4_among_others(x):
    codes = ny.float4_e2m1fn(x)
    return codes, ny.complex64(x), codes[..., 1:], ny.float4_e2m1fn(ny.max(x)), codes


@pytest.mark.parametrize("shape", [(2,), (3, 7), (70, 130), (5, 3, 66)], ids=str)
def test_the_kernel_packs_fp4_results_as_it_makes_them(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 3
    for source in x, x.transpose(0, -1):
        for found, right in zip(fp4_among_others(source), fp4_among_others(source.numpy()), strict=True):
            is_pairs = right.itemsize == 1 and right.ndim > 0 and right.shape[-1] % 2 == 0
            assert (found.dtype == torch.float4_e2m1fn_x2) == is_pairs
            assert ny.Tensor(found).shape == right.shape
            assert ny.Tensor(found).numpy().tobytes() == right.tobytes()


def test_fp4_results_may_be_empty():
    assert ny.float4_e2m1fn(torch.zeros(0, 4)).shape == (0, 2)
    assert ny.float4_e2m1fn(torch.zeros(4, 0)).shape == (4, 0)


@pytest.mark.parametrize("dtype", [ny.float4_e2m1fn, ny.float6_e2m3fn, ny.float8_e3m4, ny.i4])
def test_a_dtype_that_torch_lacks_still_leads_back_to_torch(dtype):
    x = torch.tensor([1.0, -2.0, 3.0])
    narrow = dtype(x)
    assert isinstance(narrow, ny.Tensor)
    assert torch.equal(ny.f32(narrow), x)


def test_4_bit_integers_are_not_taken_for_bytes():
    codes = torch.tensor([7, 8, 15], dtype=torch.uint8)
    assert ny.i32(codes.view(torch.int4)).tolist() == [7, -8, -1]
    assert ny.Tensor(codes.view(torch.uint4)).dtype == ny.u4
    with pytest.raises(ny.CallError, match="uint3"):
        same(codes.view(torch.uint3))


def test_other_devices_and_layouts_are_refused_by_name():
    with pytest.raises(ny.CallError, match=r"argument `x`.*'meta'"):
        twice(torch.ones(3, device="meta"))
    with pytest.raises(ny.CallError, match="argument `x`"):
        twice(torch.eye(3).to_sparse())


def test_the_first_tensor_decides_the_type_of_the_result():
    add = ny.compile("def add(a, b):\n    return a + b").add
    assert type(add(torch.ones(2), np.ones(2, np.float32))) is torch.Tensor
    assert type(add(np.ones(2, np.float32), torch.ones(2))) is np.ndarray
    assert type(add(np.float32(1), torch.ones(2))) is torch.Tensor


def test_subnormals_survive_a_thread_that_flushes_them():
    x = torch.full((1 << 18,), 1, dtype=torch.int32).view(torch.float32)
    torch.set_flush_denormal(True)
    try:
        results = twice(x), twice(x[:3]), twice.interpret(x[:3])
        assert (x[:3] + x[:3]).view(torch.int32).tolist() == [0, 0, 0]
    finally:
        torch.set_flush_denormal(False)
    assert all((result.view(torch.int32) == 2).all() for result in results)
