"""Statements, functions, sizes and source files."""

import re
import types
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import nybble as ny
from numpy_oracle import agree, assert_same, kernel, module, whole

VECTORS = [(whole(size, seed=seed),) for size in (2, 7, 30) for seed in range(3)]
EMPTY = (whole(0),)


@pytest.mark.parametrize(
    "source",
    [
        """
        def f(x):
            if x[0] > 3:
                return x
            elif x[0] < -3:
                y = x * 2
            else:
                if x[1] > 0:
                    return x[1:]
                y = -x
            return y + 1
        """,
        """
        def f(x):
            total = f32(0)
            for i in range(len(x)):
                if x[i] < 0:
                    continue
                total += x[i]
                if total > 20:
                    break
            return total
        """,
        """
        def f(x):
            for i in range(len(x)):
                for j in range(i):
                    if x[i] == x[j]:
                        return i, j
            return -1, -1
        """,
        """
        def f(x):
            i = 0
            while i < len(x) and x[i] < 7:
                i += 1
            return i
        """,
        """
        def f(x):
            while True:
                if x.max() < 1:
                    return x
                x = x / 2
        """,
        """
        def f(x):
            for i in range(1, len(x)):
                x[i] += x[i - 1]
            x[::2] = 0
            x[x > 5] = 5
            return x
        """,
        """
        def f(x):
            kept = x[:0]
            for value in x:
                if value > 0:
                    kept = ny.concatenate([kept, value[None]])
            return kept, kept + x[0], kept * kept
        """,
        """
        def f(x):
            pair = (x, 0)
            for i in range(100, 0, -7):
                pair = (pair[0] + i, pair[1] + 1)
                last = i
            return pair, last
        """,
        """
        def f(x):
            for limit in (9, 5, 1):
                if x[0] >= limit:
                    break
                x = x + limit
            return x
        """,
        """
        def f(x):
            weights = tuple(range(20))
            for i in range(20):
                x = x + weights[i]
            return x
        """,
        """
        def f(x):
            y = x if x.sum() > 0 else x[:1]
            return y + x, y + (x if x[0] > 0 else x[-1:])
        """,
        """
        def twice(g): return lambda v: g(g(v))
        def power(x, n): return x if n == 1 else x * power(x, n - 1)
        def f(x):
            k = 3
            def scale(v, by=2): return v * by + k
            k = 4
            return twice(scale)(x), power(x, 3)
        """,
        """
        def f(x):
            first, *rest = [x * k for k in range(5) if k != 1]
            parts = []
            for i, (a, b) in enumerate(zip(rest, reversed(rest))):
                parts.append(a - b * i)
            return ny.stack(parts), sum(rest, first), 0 < x[0] <= 5, x.ndim in (1, 2)
        """,
    ],
)
def test_control_flow(source):
    agree(source, *VECTORS)


def test_loops_may_not_run():
    agree(
        """
        def f(x):
            if len(x) == 0:
                return x
            for i in range(len(x) - 1):
                x[i] = x[i + 1]
            return x - x[-1]
        """,
        EMPTY,
        (whole(1),),
        (whole(4),),
    )


def test_assignment_leaves_the_argument_alone():
    x = whole(3, 4)
    original = x.copy()
    f = kernel("def f(x): x[1, ::-2] = x[0, :2]; x[2][0] = 7; return x")
    expected = x.copy()
    expected[1, ::-2], expected[2, 0] = x[0, :2], 7
    assert_same(f(x), expected)
    assert_same(x, original)


def test_a_passed_number_is_built_in_only_where_it_must_be():
    f = kernel("def f(x, scale, axis, keep): return (x * scale).sum(axis, keepdims=keep)")
    x = whole(3, 4)
    f(x, 2.0, 0, False)
    before = ny.statistics().compilations
    assert_same(f(x, 5.0, 0, False), (x * 5).sum(0))
    assert ny.statistics().compilations == before
    assert_same(f(x, 5.0, 1, True), (x * 5).sum(1, keepdims=True))


def test_a_flag_may_choose_a_type():
    agree("def f(x, flag): return ny.f16(x) if flag else x[0]", (whole(3), True), (whole(3), False))


def test_a_passed_number_may_end_a_recursion():
    agree("def f(x, n): return f(x * 2, n - 1) if n > 0 else x", (whole(3), 3))


def test_only_the_taken_compile_time_branch_is_checked():
    agree("def f(x): return x[0, 0] if x.ndim == 2 else x", (whole(3),), (whole(3, 3),))


@pytest.mark.parametrize(
    ("parameters", "body", "signature"),
    [
        ("x: f32[8, 3], y: f32[2, 8, 1]", "return x + y", "f32[2, 8, 3]"),
        ("x: f32['b', 's', 64]", "return x.reshape(x.shape[0], -1)", "f32[b, 64 * s]"),
        ("x: f32['k']", "return x.reshape(-1, 32)", "f32[k // 32, 32] where k % 32 == 0"),
        ("x: f32['k']", "return x.reshape(-1, 32).ravel() + x", "f32[k] where k % 32 == 0"),
        ("x: f32['n'], y: f32['m']", "return ny.concatenate([x, y]) + ny.concatenate([y, x])", "f32[n + m]"),
        ("x: f32['n']", "return x + ny.concatenate([x[::2], x[1::2]])", "f32[n]"),
        ("x: f32['n']", "return x[3]", "f32 where n >= 4"),
        ("x: f32['n']", "return x[3] if len(x) > 3 else 0", "f32"),
        ("x: f32['n']", "assert len(x) >= 1; return x[1:]", "f32[n - 1] where n >= 1"),
        ("x: f32['n'], y: f32['m']", "assert x.shape == y.shape; return x + y", "f32[n] where m == n"),
        ("x: f32[None, 5], y: f32[4, 5]", "return x + y", "f32[4, 5]"),
        ("x: f32[None, 7], y: f32[None, None]", "return ny.concatenate([x, y])", "f32[?, 7]"),
        ("x: f32['n'], c: ny.bool", "return x if c else x[1:]", "f32[?]"),
        ("x: f32[..., 'n']", "return x.sum(-1)", "f32[...]"),
        ("x: T['m', 'n']", "return x.T, f32(x[0])", "(T[n, m], f32[n]) where m >= 1"),
        ("x: ny.u8['n']", "return ny.unpack(x, ny.float4_e2m1fn)", "float4_e2m1fn[2 * n]"),
        ("x: ny.handle['n']", "return ny.where(ny.arange(len(x)) > 0, x, x[::-1])", "handle[n]"),
    ],
)
def test_inferred_signatures(parameters, body, signature):
    result = kernel(f"T = ny.TypeVar('T')\ndef f({parameters}): {body}").type.split(" -> ")[1]
    assert result == signature


def test_calls_solve_for_sizes():
    kernels = module("""
        def pairs(x: f32["2 * b"]) -> f32["b"]:
            return x[::2] + x[1::2]
        def six(x: f32[6]): return pairs(x)
        def any_size(x: f32["k"]): return pairs(pairs(x))
        def halves(x: f32["k // 2"], k: int): return x * k
    """)
    assert kernels.six.type.endswith("-> f32[3]")
    assert kernels.any_size.type.endswith("-> f32[k // 4] where k % 4 == 0")
    assert_same(kernels.any_size(whole(8)), whole(8).reshape(2, 4).sum(1))
    assert_same(kernels.halves(whole(3), 7), whole(3) * 7)
    with pytest.raises(
        ny.CallError, match="argument `x` has size 6 on axis 0, but it must be a multiple of 4"
    ):
        kernels.any_size(whole(6))


def test_an_unknown_size_may_be_one():
    f = kernel("def f(x: f32[None, 5], y: f32[4, 5]): return x + y")
    for rows in (1, 4):
        assert_same(f(whole(rows, 5), whole(4, 5)), whole(rows, 5) + whole(4, 5))
    with pytest.raises(ny.CallError, match="argument `x` has size 3 on axis 0, but it must be 4"):
        f(whole(3, 5), whole(4, 5))


def test_an_obligation_under_a_branch_is_checked_there():
    f = kernel("def f(x, y, both): return x + y if both else x")
    assert_same(f(whole(3), whole(4), False), whole(3))
    with pytest.raises(ny.CallError, match="the sizes 3 and 4 must match"):
        f(whole(3), whole(4), True)


def test_dtype_variables():
    f = kernel("""
        T = ny.TypeVar("T")
        def f(scale: T, x: T["*batch", "n"], y: T["*batch"]): return T(f32(x).sum(-1)) * scale + y
    """)
    for dtype in (np.float16, np.int32):
        x, y = whole(2, 3, 4, dtype=dtype), whole(2, 3, dtype=dtype)
        assert_same(f(2, x, y), x.sum(-1, dtype=dtype) * 2 + y)


class Moments(NamedTuple):
    total: ny.f32[4]
    count: int = 0


def test_records_and_captured_names():
    config = types.SimpleNamespace(inner=types.SimpleNamespace(scale=2.0))
    table = whole(4)

    @ny.kernel
    def step(state: Moments, x):
        return state._replace(total=state.total + x * config.inner.scale + table, count=state.count + 1)

    result = step(Moments(whole(4)), whole(4))
    assert isinstance(result, Moments)
    assert_same(result, (whole(4) * 4, 1))


def test_a_whole_python_file():
    text = '''\ufeff"""A docstring."""
from __future__ import annotations
import numpy as np, nybble as nb
from nybble import (f32 as single, kernel,)
from typing import NamedTuple

λ = 2  # A comment: é
λ = λ + 0x_1
WEIGHTS = nb.array([1, 2, 3], single) * λ

class Pair(NamedTuple):
\t"""Two things."""
\tlow: single
\thigh: single = 1e3

@kernel
def größe(x: single[3], /, *, flip=False) -> Pair:
\t"Doc" 'string'
\ty = x * \\
  WEIGHTS; pass
\treturn Pair(y.min(),
  high=y.max())

if __name__ == "__main__":
\twith open(f"{λ!r:>{4}}") as file:
\t\tprint({1: b"x"}, np.ones(3))
'''.replace("\n", "\r\n")
    f = ny.compile(text).größe
    assert f.__doc__ == "Docstring"
    assert f(np.array([1, -1, 2], np.float32)) == (-6, 18)


def test_the_graph_has_no_needless_nodes():
    f = kernel("""
        def f(x: f32["m", "n"]):
            unused = ny.exp(x)
            y = f32(x).T.T[:, :, None].reshape(x.shape)
            for i in range(x.shape[0]):
                unused = unused + x[i]
            return y**2 * 3
    """)
    graph = f.explain(whole(3, 4), stage="graph")
    assert [
        line.split(" = ")[1].split("(")[0] for line in graph.splitlines() if "%" in line and " = " in line
    ] == ["mul", "3", "mul"]


def test_the_reference_is_complete():
    docs = Path(__file__).parents[2] / "docs"
    words = set(re.findall(r"\w+", (docs / "language.md").read_text() + (docs / "maths.md").read_text()))
    assert set(ny._native.library_names()) <= words
