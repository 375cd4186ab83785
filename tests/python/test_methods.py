"""Kernels in classes."""

import inspect
import pickle
import types
from typing import NamedTuple

import numpy as np
import pytest

import nybble as ny
from nybble import f32

X = np.array([1, 2], np.float32)


@ny.kernel
def twice(x):
    return x * 2


class Layer:
    GAIN = 10
    borrowed = twice

    def __init__(self, weight, bias=None):
        self._weight, self.bias, self.config = weight, bias, types.SimpleNamespace(shift=1)
        self.__secret = 7
        self.unused = object()

    @ny.kernel
    def __call__(self, x: f32["n"], scale=1):
        """Weighs."""
        y = x * self._weight.T * scale + self.config.shift
        return y if self.bias is None else y + self.bias

    @ny.kernel
    def composed(self, x):
        return self.static(self.of_class(x)) + self.inner(x) + self.__secret

    @staticmethod
    @ny.kernel
    def static(x):
        return -x

    @ny.kernel
    @staticmethod
    def marked_outside(x):
        return -x

    @classmethod
    @ny.kernel
    def of_class(cls, x):
        return x * cls.GAIN

    @property
    @ny.kernel
    def total(self):
        return self._weight.sum()

    @ny.kernel
    def endless(self, x):
        return self.endless(x)


class Louder(Layer):
    GAIN = 100


def test_attributes_are_read_at_each_call_and_compile_nothing():
    layer = Layer(X.copy())
    assert layer(X).tolist() == [2, 5]
    before = ny.statistics().instantiations
    layer._weight[0], layer.config.shift = 3, 5
    assert layer(X).tolist() == [8, 9]
    assert Layer(-X)(X).tolist() == [0, -3]
    assert ny.statistics().instantiations == before
    assert Layer(X, bias=X)(X, scale=2).tolist() == [4, 11]
    assert layer.total == 5


def test_static_and_class_methods():
    for owner in Layer, Layer(X):
        assert owner.static(X).tolist() == owner.marked_outside(X).tolist() == [-1, -2]
        assert owner.of_class(X).tolist() == [10, 20]
        assert owner.borrowed(X).tolist() == [2, 4]
    assert Louder.of_class(X).tolist() == [100, 200]


def test_methods_call_methods_and_kernels_take_them():
    layer = Louder(X)
    layer.inner = Layer(-X)
    assert layer.composed(X).tolist() == Layer.composed(layer, X).tolist() == [-93, -196]
    apply = ny.compile("def apply(f, x): return f(x)").apply
    assert apply(layer, X).tolist() == [2, 5]
    assert apply(layer.of_class, X).tolist() == [100, 200]

    @ny.kernel
    def captures(x):
        return layer.inner(x) + layer.of_class(x)

    assert captures(X).tolist() == [100, 197]


def test_a_bound_method_is_used_as_a_kernel_is():
    method, out = Layer(X).__call__, np.empty_like(X)
    assert method(X, out=out) is out
    assert method.interpret(X).tolist() == out.tolist() == [2, 5]
    assert method.type_for(X).endswith("-> f32[n]")
    assert "mul" in method.explain(X, stage="graph")
    assert (method.__doc__, list(inspect.signature(method).parameters)) == ("Weighs.", ["x", "scale"])
    assert pickle.loads(pickle.dumps(method))(X).tolist() == [2, 5]


def test_a_record_is_passed_whole():
    class Line(NamedTuple):
        slope: float
        offset: float

        @ny.kernel
        def at(self, x):
            slope, offset = self
            return slope * x + offset

    assert Line(2.0, 1.0).at(X).tolist() == [3, 5]


def test_what_cannot_be_passed_is_named():
    with pytest.raises(ny.CallError, match=r"Layer\.composed.*'inner'"):
        Layer(X).composed(X)
    with pytest.raises(ny.CallError, match="calls itself"):
        Layer(X).endless(X)
    with pytest.raises(ny.CallError, match="`self`: a Python dict"):
        Layer(X, bias={})(X)


def test_methods_are_traced():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")

    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor([2.0, 3.0]), requires_grad=False)

        @ny.kernel
        def forward(self, x):
            return x * self.weight

    for fullgraph in False, True:
        torch.compiler.reset()
        assert torch.compile(Scale(), backend="eager", fullgraph=fullgraph)(torch.ones(2)).tolist() == [2, 3]
    assert jax.jit(Layer(X).__call__)(X).tolist() == [2, 5]
