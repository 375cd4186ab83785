"""Kernels that grow along one dimension. Each function gives the source of `f`, and arguments for it."""

from collections.abc import Callable, Iterable

import numpy as np

Case = tuple[str, list[object]]

HEADER = 'import nybble as ny\nfrom nybble import f32\nfrom typing import NamedTuple\nT = ny.TypeVar("T")\n'
X = np.linspace(-1, 1, 24, dtype=np.float32)


def function(parameters: str, lines: Iterable[str], before: str = "") -> str:
    return f"{HEADER}{before}def f({parameters}):\n" + "".join(f"    {line}\n" for line in lines)


def of_x(lines: Iterable[str], before: str = "") -> Case:
    return function('x: f32["n"]', lines, before), [X]


def listed(pattern: str, count: int, separator: str = ", ") -> str:
    return separator.join(pattern.format(i=i) for i in range(count))


def lines(count: int) -> Case:
    return of_x(["y = x", *(f"y = y * 0.5 + x * {i}" for i in range(count)), "return y"])


def variables(count: int) -> Case:
    return of_x(["y0 = x", *(f"y{i + 1} = y{i} * 0.5 + {i}" for i in range(count)), f"return y{count}"])


def reductions(count: int) -> Case:
    return of_x([*(f"x = x - x.max() * {1 / (i + 2)}" for i in range(count)), "return x"])


def expression(count: int) -> Case:
    return of_x(["return " + listed("x * {i}", count, " + ")])


def parameters(annotation: str) -> Callable[[int], Case]:
    def case(count: int) -> Case:
        body = ["y = x0", *(f"y = y + x{i}" for i in range(count)), "return y"]
        return function(listed("x{i}" + annotation, count), body), [X] * count

    return case


def own_sizes(count: int) -> Case:
    body = ["y = 0", *(f"y = y + x{i}[0]" for i in range(count)), "return y"]
    return function(listed('x{i}: f32["n{i}"]', count), body), [X] * count


def numbers(count: int) -> Case:
    body = [*(f"x = x * 0.5 + k{i}" for i in range(count)), "return x"]
    return function('x: f32["n"], ' + listed("k{i}: float", count), body), [X, *[0.25] * count]


def tuple_argument(count: int) -> Case:
    return function("xs", ["y = xs[0]", "for x in xs: y = y + x", "return y"]), [(X,) * count]


def table(count: int) -> Case:
    return of_x([f"return x + ny.array([{listed('{i}.5', count)}], f32).max()"])


def appended(count: int) -> Case:
    body = ["parts = []", f"for i in list(range({count})): parts.append(x * i)", "return sum(parts)"]
    return of_x(body)


def joined(count: int) -> Case:
    return of_x([f"return ny.concatenate([x * i for i in range({count})])"])


def unrolled(count: int) -> Case:
    return of_x(
        [f"steps = list(range({count}))", f"for i in range({count}): x = x * 0.5 + steps[i]", "return x"]
    )


def loops(count: int) -> Case:
    return of_x([*(f"for i{i} in range(len(x)): x = x * 0.5 + {i}" for i in range(count)), "return x"])


def nested_loops(count: int) -> Case:
    loops = [" " * i + f"for i{i} in range(len(x) // 24):" for i in range(count)]
    return of_x(["y = 0", *loops, " " * count + "y = y + x", "return y"])


def call_depth(count: int) -> Case:
    before = "def g0(x): return x\n"
    before += "".join(f"def g{i + 1}(x): return g{i}(x) * 0.5 + {i}\n" for i in range(count))
    return of_x([f"return g{count}(x)"], before)


def functions(count: int) -> Case:
    before = listed('def g{i}(x: f32["n"]): return x * 0.5 + {i}\n', count, "")
    return of_x([*(f"x = g{i}(x)" for i in range(count)), "return x"], before)


def constants(count: int) -> Case:
    body = [*(f"x = x * 0.5 + K{i}" for i in range(count)), "return x"]
    return of_x(body, listed("K{i} = {i}\n", count, ""))


def branches(count: int) -> Case:
    body = [f"if k > {i}: x = x * 0.5 + {i}" for i in range(count)]
    return function('x: f32["n"], k: f32', [*body, "return x"]), [X, 3.0]


def branches_with_variables(count: int) -> Case:
    body = [f"y{i + 1} = y{i} * 0.5 if k > {i} else y{i}" for i in range(count)]
    return function('y0: f32["n"], k: f32', [*body, f"return y{count}"]), [X, 3.0]


def nested_ifs(count: int) -> Case:
    body = [line for i in range(count) for line in (" " * i + f"if k > {i}:", " " * i + f" x = x + {i}")]
    return function('x: f32["n"], k: f32', [*body, "return x"]), [X, 3.0]


def ifs_on_sizes(count: int) -> Case:
    return of_x([*(f"if len(x) == {i}: return x + {i}" for i in range(count)), "return x"])


def assertions(count: int) -> Case:
    return of_x([*(f"x = x * 0.5 + x[{i % 24} + {i} * (len(x) // 25)]" for i in range(count)), "return x"])


def elements(count: int) -> Case:
    body = ["y = 0", *(f"y = y * 0.5 + x[{i}]" for i in range(count)), "return y"]
    return function('x: f32["n"]', body), [np.ones(count, np.float32)]


def updates(count: int) -> Case:
    return of_x([*(f"x[{i % 24}] = {i}" for i in range(count)), "return x"])


def results(count: int) -> Case:
    return of_x(["return " + listed("x + {i}", count)])


def fields(count: int) -> Case:
    before = "class R(NamedTuple):\n" + listed('    a{i}: f32["n"]\n', count, "")
    body = [f"r = R({listed('a{i}=x', count)})", *(f"x = x * 0.5 + r.a{i}" for i in range(count))]
    return of_x([*body, "return x"], before)


def constructors(count: int) -> Case:
    before = "class D(ny.Data):\n" + listed("    class C{i}:\n        a: f32\n", count, "")
    cases = [f"    case D.C{i}(a): return x + a * {i}" for i in range(count)]
    return of_x(["d = D.C0(x[0]) if x[1] > 0 else D.C1(x[1])", "match d:", *cases], before)


def rank(count: int) -> Case:
    body = ["y = x - x.max(-1, keepdims=True)", "return (y * y).sum(0)"]
    return function("x", body), [np.ones((2,) * count, np.float32)]


# Each with its smaller size. The larger is ten times that.
KERNELS: dict[str, tuple[Callable[[int], Case], int]] = {
    "lines": (lines, 200),
    "variables": (variables, 200),
    "reductions": (reductions, 30),
    "terms of one expression": (expression, 90),
    "bare parameters": (parameters(""), 100),
    'f32["n"] parameters': (parameters(': f32["n"]'), 100),
    "T[...] parameters": (parameters(": T[...]"), 100),
    "parameters with their own sizes": (own_sizes, 100),
    "passed numbers": (numbers, 100),
    "tensors in a tuple": (tuple_argument, 100),
    "numbers in a table": (table, 5000),
    "appends to a list": (appended, 200),
    "concatenated tensors": (joined, 30),
    "unrolled turns": (unrolled, 400),
    "loops": (loops, 30),
    "nested loops": (nested_loops, 2),
    "depth of calls": (call_depth, 6),
    "functions": (functions, 200),
    "constants": (constants, 200),
    "branches": (branches, 30),
    "branches and variables": (branches_with_variables, 30),
    "nested ifs": (nested_ifs, 9),
    "ifs on sizes": (ifs_on_sizes, 10),
    "assertions": (assertions, 30),
    "elements read": (elements, 100),
    "elements written": (updates, 30),
    "results": (results, 30),
    "fields of a record": (fields, 100),
    "constructors": (constructors, 10),
    "axes": (rank, 1),
}
