"""The decorator, captured names, records, and what a call compiles and allocates."""

import functools
import inspect
import math
import types
from typing import NamedTuple

import numpy as np
import pytest

import nybble as ny
from nybble import exp, f32

T = ny.TypeVar("T")
SCALE = 3
TABLE = np.array([10, 20, 30], np.int32)
CONFIG = types.SimpleNamespace(shift=0.5, unrelated=print)
X = np.array([1, 2, 3], np.float32)


class Line(NamedTuple):
    slope: f32["n"]
    offset: f32 = 1.0


@ny.kernel
def uses_a_later_kernel(x):
    return later(x) + 1


@ny.kernel
def later(x: T["n"], factor=2) -> T["n"]:
    """Multiplies."""
    return x * factor


def counted(call):
    before = ny.statistics()
    call()
    return ny.Statistics(*np.subtract(ny.statistics(), before))


def test_a_kernel_looks_like_its_function():
    assert (later.__name__, later.__doc__, later.parameters) == ("later", "Multiplies.", ["x", "factor"])
    assert list(inspect.signature(later).parameters) == ["x", "factor"]
    assert later.type.startswith("(x: T[n]")
    assert later.type_for(X).endswith("-> f32[n]")


def test_arguments_by_position_keyword_and_default():
    assert later(X).tolist() == [2, 4, 6]
    assert (
        later(X, 3).tolist()
        == later(factor=3, x=X).tolist()
        == later.interpret(X, factor=3).tolist()
        == [3, 6, 9]
    )
    with pytest.raises(ny.CallError, match="`x`"):
        later()
    with pytest.raises(ny.CallError, match="factors"):
        later(X, factors=3)
    with pytest.raises(ny.CallError, match="`x`"):
        later(X[None])


def test_captured_names():
    bias = np.float32(100)

    @ny.kernel
    def mixed(x):
        return np.float32(TABLE) * SCALE + CONFIG.shift + bias + exp(x * 0) + math.floor(math.pi)

    assert mixed(X).tolist() == [134.5, 164.5, 194.5]
    assert uses_a_later_kernel(X).tolist() == [3, 5, 7]


def test_the_same_text_with_another_constant_is_another_kernel():
    def times(k):
        @ny.kernel
        def scaled(x):
            return x * k

        return scaled

    assert [times(k)(np.int32(5)) for k in (3, 7)] == [15, 35]


def test_a_captured_array_is_copied_at_first_use():
    table = np.array([1, 2, 3], np.float32)

    @ny.kernel
    def add(x):
        return x + table

    add(X)
    table[:] = 0
    assert add(X[None]).tolist() == [[2, 4, 6]]


def test_annotations_as_text_see_local_names():
    element = ny.i16

    @ny.kernel
    def negate(x: "element['n']"):
        return -x

    assert negate.type == "(x: i16[n]) -> i16[n]"


def test_python_types_and_tuples_as_annotations():
    @ny.kernel
    def scaled(pair: tuple[f32["n"], f32["n"]], by: float, times: int = 2):
        return (pair[0] + pair[1]) * by * times

    assert scaled.type == "(pair: (f32[n], f32[n]), by: float, times: int) -> f32[n]"
    assert scaled((X, X), 0.5).tolist() == [2, 4, 6]


def test_an_optional_parameter():
    @ny.kernel
    def shifted(x, by: f32["n"] | None = None, times: f32 | None = None):
        return (x if by is None else x + by) * (1 if times is None else times)

    assert (shifted(X).tolist(), shifted(X, X, 2).tolist()) == ([1, 2, 3], [4, 8, 12])


def test_captured_objects_that_kernels_cannot_use():
    def plain(x):
        return x

    @ny.kernel
    def calls_python(x):
        return plain(x)

    @ny.kernel
    def ping(x):
        return pong(x)

    @ny.kernel
    def pong(x):
        return ping(x)

    line = inspect.getsourcelines(calls_python.__wrapped__)[1] + 2
    with pytest.raises(ny.CompileError, match=rf"(?s)test_kernels\.py:{line}:.*@ny\.kernel"):
        calls_python(X)
    with pytest.raises(ny.CallError, match="the recursion is too deep"):
        ping(X)


def test_a_function_without_source_points_to_compile():
    names = {}
    exec("def f(x):\n    return x", names)
    with pytest.raises(ny.CompileError, match=r"no source for 'f'.*ny\.compile"):
        ny.kernel(names["f"])
    with pytest.raises(ny.CompileError, match="def"):
        ny.kernel(lambda x: x)
    with pytest.raises(ny.CompileError, match="another decorator"):
        ny.kernel(functools.wraps(counted)(names["f"]))


def test_records_cross_both_ways():
    @ny.kernel
    def steeper(line: Line, by):
        return Line(line.slope * by, line.offset), (by > 1, None)

    line, (grew, nothing) = steeper(Line(X), 2)
    assert (type(line), line.slope.tolist(), line.offset) == (Line, [2, 4, 6], 1)
    assert (grew, nothing) == (True, None)


def test_a_module_of_source_text():
    module = ny.compile(
        """
from typing import NamedTuple
import nybble as ny

class Range(NamedTuple):
    low: ny.f32
    high: ny.f32

def measure(x: ny.f32["n"]):
    return Range(ny.min(x), ny.max(x))

def width(r: Range):
    return r.high - r.low
"""
    )
    assert [each.__name__ for each in module] == ["measure", "width"]
    assert module.measure(X).high == 3
    assert module.width(module.measure(X)) == 2
    with pytest.raises(AttributeError, match="measure, width"):
        module.height  # noqa: B018
    with pytest.raises(ny.CompileError, match=r"broken\.ny:1:"):
        ny.compile("def f(:", "broken.ny")


def test_the_library_works_directly_on_arrays():
    assert {"softmax", "sum", "cast", "f32", "kernel"} <= set(dir(ny))
    assert all(getattr(ny, name) is not None for name in dir(ny) if name != "newaxis")
    assert ny.concatenate([X, X]).tolist() == [1, 2, 3, 1, 2, 3]
    assert ny.cast(X, np.int8).dtype == np.int8
    assert ny.float8_e4m3fn(X * 1000, saturate=True).tolist() == [448, 448, 448]
    assert ny.arange(3).tolist() == [0, 1, 2]


def test_a_new_size_or_number_compiles_nothing():
    later(np.ones(1000, np.float32), 2.0)
    change = counted(lambda: later(np.ones(1234, np.float32), 0.25))
    assert (change.instantiations, change.compilations) == (0, 0)


def test_a_number_needed_at_compile_time_selects_an_instance():
    x = np.arange(6).reshape(2, 3)
    for axis in 0, 1, -1, 0:
        assert ny.sum(x, axis=axis).tolist() == x.sum(axis).tolist()
    assert counted(lambda: ny.sum(x, axis=1)).instantiations == 0


def test_a_fused_kernel_allocates_only_its_results():
    @ny.kernel
    def quantised(x):
        y = ny.softmax(x * 2 + 1)
        scale = ny.max(ny.abs(y), axis=-1, keepdims=True) / 448
        return ny.float8_e4m3fn(y / scale), scale

    x = np.ones((64, 1024), np.float32)
    change = counted(lambda: quantised(x))
    assert (change.allocations, change.live_bytes) == (2, 0)


def test_explain_shows_a_stage():
    assert "later" in later.explain(X, stage="graph")
    assert "ymm" in later.explain(np.ones(1000, np.float32), stage="asm", cpu="x86-64-v3")
    with pytest.raises(ny.Error, match="asm"):
        later.explain(X, stage="assembly")
