"""The checker's speed, a recursive model, and the operations that take a function."""

import functools
from typing import Any

import numpy as np

import nybble as ny
from bench.report import Report, duration
from examples import tree_lstm

GROWTH_LIMIT, PYTHON_LIMIT, TORCH_TARGET, LAMBDA_LIMIT = 12, 3, 3, 1.1

HEADER = """import nybble as ny
from nybble import List, bf16, f32

def layer_0(x: f32["m", "k"], w: f32["k"]):
    return x * w
"""
# Twenty lines: tensor code that calls the library and earlier functions, a branch, and a recursion.
UNIT = """
def layer_{i}(x: f32["m", "k"], w: f32["k"]):
    y = layer_{before}(x, w) * {i} + w
    scale = ny.sum(y * y, axis=-1, keepdims=True)
    z = y / ny.sqrt(scale + 1e-6)
    return ny.where(z > 0, z, ny.exp(z) - 1)

def clamp_{i}(x: f32["k"], limit: f32):
    if limit > {i}:
        x = ny.minimum(x, limit)
    return bf16(x * 0.5)

def total_{i}(rows: List[f32["k"]], start: f32["k"]) -> f32["k"]:
    match rows:
        case List.Nil():
            return start
        case List.Cons(row, rest):
            return total_{i}(rest, start + row * {i})

# The next unit.
"""

LAMBDAS = """import nybble as ny
def sum_(x): return ny.sum(x * x, -1)
def sum_with(x): return ny.reduce(lambda a, b: a + b * b, 0, x, -1)
def max_(x): return ny.max(x, 0)
def max_with(x): return ny.reduce(lambda a, b: ny.maximum(a, b), -ny.inf, x, 0)
def cumsum_(x): return ny.cumsum(x, -1)
def cumsum_with(x): return ny.scan(lambda a, b: a + b, 0, x, -1)
def outer_(x): return x[:, :1] * x[0] + x
def outer_with(x): return ny.tabulate(x.shape, lambda i, j: x[i, 0] * x[0, j] + x[i, j])
def general_(x): return ny.sum(x, -1)
def general_with(x): return ny.reduce(lambda a, b: a + b - a * b, 0, x, -1)
"""


def source(lines: int) -> str:
    return HEADER + "".join(UNIT.format(i=i, before=i - 1) for i in range(1, lines // UNIT.count("\n") + 1))


def checker(report: Report) -> None:
    add_row = report.table("Checking a file", ["Measure", "Time", "Against", "Ratio", "Limit", ""])
    short, long = (
        report.seconds(functools.partial(ny.compile, source(lines))) for lines in (10_000, 100_000)
    )
    python = report.seconds(functools.partial(compile, source(100_000), "<source>", "exec"))
    for name, other, limit in [
        ("10,000 lines", short, GROWTH_LIMIT),
        ("CPython's compile", python, PYTHON_LIMIT),
    ]:
        ratio = long / other
        cells = duration(long), duration(other), f"{ratio:.1f}", str(limit)
        add_row(f"100,000 lines against {name}", *cells, report.verdict(ratio <= limit))


def recursion(report: Report) -> None:
    import torch

    def in_tensors(node: Any) -> Any:
        return torch.from_numpy(node[0]), [in_tensors(child) for child in node[1]]

    headings = ["Inputs, state", "nybble", "PyTorch eager", "Speed-up", "Target", ""]
    add_row = report.table("A TreeLSTM over 63 nodes", headings)
    for inputs, size in [(300, 150), (64, 32)]:
        generator = np.random.default_rng(0)
        node, weights = (
            tree_lstm.random_node(generator, 63, inputs),
            tree_lstm.random_weights(generator, inputs, size),
        )
        ours = functools.partial(tree_lstm.tree_lstm, tree_lstm.as_tree(node), weights)
        theirs = functools.partial(
            tree_lstm.in_torch, in_tensors(node), tree_lstm.Weights(*map(torch.from_numpy, weights))
        )
        with torch.inference_mode():
            report.nybble_failed |= not np.allclose(ours()[0], theirs()[0].numpy(), atol=1e-4)
            own, other = report.seconds(ours), report.seconds(theirs)
        cells = duration(own), duration(other), f"{other / own:.1f}", str(TORCH_TARGET)
        add_row(f"{inputs}, {size}", *cells, report.verdict(other / own >= TORCH_TARGET))


def lambdas(report: Report) -> None:
    add_row = report.table(
        "With a lambda, on f32[512, 1024]", ["Operation", "Lambda", "Built-in", "Ratio", "Limit", ""]
    )
    kernels = ny.compile(LAMBDAS)
    x = np.random.default_rng(0).random((512, 1024), np.float32) / 1024
    expected = {"general": 1 - np.prod(1 - x, -1, np.float64)}
    titles = {
        "sum": "reduce: a + b * b",
        "max": "reduce: maximum, down columns",
        "cumsum": "scan: a + b",
        "outer": "tabulate",
        "general": "reduce: a + b - a * b, against sum",
    }
    for name, title in titles.items():
        built_in, own = (functools.partial(getattr(kernels, f"{name}_{end}"), x) for end in ("", "with"))
        report.nybble_failed |= not np.allclose(own(), expected.get(name, built_in()), rtol=1e-4)
        ours, theirs = report.seconds(own), report.seconds(built_in)
        cells = duration(ours), duration(theirs), f"{ours / theirs:.2f}", str(LAMBDA_LIMIT)
        add_row(title, *cells, report.verdict(ours <= LAMBDA_LIMIT * theirs))
