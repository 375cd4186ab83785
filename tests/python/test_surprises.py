"""What NumPy's users write first gives NumPy's result or a clear error, and never another number."""

import itertools
import math
import re
import subprocess
import sys

import numpy as np
import pytest

import nybble as ny
from numpy_oracle import agree, agree_on, assert_same, kernel, module, whole
from processes import environment

M, N = np.array([True, True, False, False]), np.array([True, False, True, False])


@pytest.mark.parametrize(
    ("expression", "dtype", "number"),
    [
        ("ny.where(m, -1, 1) * x", np.uint8, -1),
        ("(1 - 2 * m) * x", np.uint8, -1),
        ("(1 - 2 * m) * x", np.uint64, -1),
        ("ny.where(m, 300, 0) + x", np.int8, 300),
        ("ny.where(m, ny.where(m, 300, 0), x)", np.int8, 300),
        ("1 << (m * 9) | x", np.uint8, 512),
        ("ny.maximum((m * 300)[::-1], x)", np.uint8, 300),
        ("ny.concatenate([m * 300, x])", np.uint8, 300),
    ],
)
def test_a_tensor_of_python_integers_must_fit(expression, dtype, number):
    with pytest.raises(ny.CompileError, match=f"can hold {number}, which does not fit"):
        kernel(f"def f(m, x): return {expression}")(M, np.ones(4, dtype))


def test_python_integers_fit_or_are_refused():
    """Whichever of a proof, a compile error and a test at run time decides it."""
    operands = ["(m * 100)", "ny.where(n, -3, 130)", "(n + 6)", "-(m * k)", "~(n * 2)", "7"]
    operators = ["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>"]
    refused = 0
    for a, operator, b in itertools.product(operands[:-1], operators, operands):
        if operator in ("//", "%", "<<", ">>") and b not in ("(n + 6)", "7"):
            continue
        expression = f"{a} {operator} {b}"
        exact = eval(expression, {"ny": np, "m": M, "n": N, "k": 5})
        f = kernel(f"def f(m, n, k, x): return ({expression}) + x")
        for dtype in (np.int8, np.uint8):
            if (exact.astype(dtype) == exact).all():
                assert f.interpret(M, N, 5, np.zeros(4, dtype)).tolist() == exact.tolist(), expression
                continue
            refused += 1
            with pytest.raises(ny.Error, match="does not fit"):
                f.interpret(M, N, 5, np.zeros(4, dtype))
    assert refused > 100


@pytest.mark.parametrize("expression", ["ny.where(m, k, 0) + x", "m * k + x"])
def test_a_passed_integer_in_a_tensor_is_tested_as_the_kernel_runs(expression):
    f = kernel(f"def f(m, k, x): return {expression}")
    m, x = M.reshape(2, 2), np.ones((2, 2), np.int8)
    assert_same(f(m, -128, x), np.int8([[-127, -127], [1, 1]]))
    with pytest.raises(ny.CallError, match="does not fit in i8"):
        f(m, 128, x)


@pytest.mark.parametrize(
    ("expression", "added"),
    [
        ("ny.where((u > 3) & (k >= 0), k, 0)", 0),
        ("ny.where(k < 0, 0, ny.where(u > 3, k, 1))", 0),
        ("ny.where(u > 9, len(u), 1)", 1),
    ],
)
def test_an_integer_that_is_never_chosen_need_not_fit(expression, added):
    u = np.arange(300).astype(np.uint8) % 8
    assert_same(kernel(f"def f(u, k): return u + {expression}")(u, -1), u + added)


def test_what_surely_fits_is_not_tested():
    f = kernel("def f(m, x): return ny.where(m, 1, 0) + (1 - 2 * m) * x + (m << 6 | 1)")
    assert "assert %" not in f.explain(M, np.ones(4, np.int8), stage="graph")
    assert "assert %" in kernel("def f(k, x): return x + k").explain(1, np.ones(4, np.int8), stage="graph")


def test_a_comparison_needs_no_fit():
    agree_on("x < ny.where(m, -1, 300), x == m * 300", m=M, x=np.uint8([44, 255, 0, 44]))


def test_a_tensor_of_python_floats_rounds_as_one_float_does():
    f = kernel("def f(m, x): return ny.where(m, 0.0, -1e9) + x, x + -1e9")
    tensor, scalar = f(M, np.zeros(4, np.float16))
    assert (tensor.tolist(), scalar.tolist()) == ([0, 0, -np.inf, -np.inf], [-np.inf] * 4)


@pytest.mark.parametrize(
    "expression",
    [
        "x",
        "x[:, :1]",
        "x[:1]",
        "x[:, -1:]",
        "x[:, 2:3]",
        "x[:1, None, 1:2]",
        "x[:, :2]",
        "x.reshape(6, -1, 2)",
    ],
)
def test_squeeze_gives_numpys_shape(expression):
    agree_on(f"{expression}.squeeze()", x=whole(6, 4))


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("def f(x): return ny.split(x, 4, 1)[0].squeeze()", (6, 4)),
        ("def f(x): return x.reshape(len(x), -1, 4).squeeze()", (6, 4)),
        ("def f(x): return x[1:].squeeze()", (2, 4)),
        ("def f(x): return x[:1].squeeze()", (0, 4)),
        ("def f(x: f32['m', 'n']): return x.squeeze()", (1, 4)),
    ],
)
def test_squeeze_refuses_a_rank_that_turns_on_sizes(source, shape):
    with pytest.raises(ny.CallError, match="name the axes to remove"):
        kernel(source)(whole(*shape))


def test_where_takes_numbers_as_conditions():
    agree_on(
        "ny.where(i, x, 5), ny.where(x, i, 5)", i=np.uint8([0, 2, 0, 1]), x=np.float32([-0.0, 0, np.nan, 0.5])
    )


GUARDS = """
    def f(x, y):
        if x.ndim != 1:
            raise ValueError(f"got rank {x.ndim}")
        elif len(x) % 2 or len(x) != len(y):
            raise ValueError("odd or unequal")
        else:
            x = x + y
        if x.max() < 99:
            return x
        raise OverflowError
"""


def test_raise_is_an_assertion():
    agree(GUARDS, (whole(4), whole(4)))
    f = ny.loads(ny.dumps(module(GUARDS))).f
    with pytest.raises(ny.CompileError, match="got rank 2"):
        f(whole(2, 2), whole(2))
    with pytest.raises(ny.CallError, match="OverflowError"):
        f(whole(4) + 999, whole(4))
    with pytest.raises(ny.CallError, match=r"odd or unequal|multiple of 2"):
        f(whole(3), whole(3))


def test_a_guard_on_sizes_is_a_precondition():
    f = kernel("def f(x: f32['n']):\n    if len(x) < 1: raise ValueError('empty')\n    return x[1:]")
    assert "f32[n - 1] where" in f.type


@ny.kernel
def with_numpy(x):
    levels = np.float32([0, 0.5, 1, 1.5])
    scale = np.maximum(np.abs(x).max(axis=-1, keepdims=True), np.finfo(np.float32).eps)
    return levels[np.clip(np.round(x / scale * 3), 0, 3).astype(np.int32)] * np.prod(x.shape)


def test_numpys_functions_are_nybbles():
    x = whole(3, 8)
    expected = np.float32([0, 12, 24, 36])[
        np.clip(np.round(x / abs(x).max(1)[:, None] * 3), 0, 3).astype(int)
    ]
    for f in (
        with_numpy,
        ny.loads(ny.dumps(with_numpy)),
        ny.compile(ny.dumps(with_numpy, "source")).with_numpy,
    ):
        assert_same(f(x), expected)
    source = "import numpy as np; from numpy import sqrt\ndef f(x: np.float32): return "
    f = ny.compile(source + "sqrt(np.abs(x))[:, np.newaxis] * np.pi, np.uint8([1, 2])").f
    assert_same(f(x), (np.sqrt(abs(x))[:, None] * np.pi, np.uint8([1, 2])))
    with pytest.raises(ny.CompileError, match=r"calling `numpy\.fft\.fft`"):
        ny.compile(source + "np.fft.fft(x)").f(x)


def test_numpys_norm_is_nybbles():
    @ny.kernel
    def decorated(x):
        return np.linalg.norm(x)

    for f in (decorated, ny.compile("import numpy as np\ndef f(x): return np.linalg.norm(x)").f):
        assert f(np.float32([3, 4])) == 5


def test_a_scripts_numpy_code_is_still_left_to_python():
    script = """
        import numpy as np
        @ny.kernel
        def f(x): return x + 1
        def ramp(): return np.arange(3) * 0.5
        def clear(x): x[0] = 0
        def later(): raise NotImplementedError
    """
    assert kernel(script)(np.zeros(1)).tolist() == [1]


def test_no_function_of_numpys_is_corrected_to_another():
    owners = [("ny", np), ("x", np.ndarray), ("ny.finfo(f32)", np.finfo("f")), ("math", math)]
    paths = [f"{ours}.{name}" for ours, theirs in owners for name in dir(theirs) if name[0].islower()]
    refused = 0
    for path in [*paths, "ny.relu6", "ny.selu", "ny.softmin"]:
        try:
            module(f"def f(x: f32[2, 2]): y = {path}")
        except ny.CompileError as error:
            refused += 1
            meant = re.findall(r"did you mean `(\w+)`", str(error))
            assert meant in ([], [path.split(".")[-1].rstrip("_")]), str(error)
    assert refused > 100


def test_nor_does_python_correct_one():
    done = subprocess.run(
        [sys.executable, "-c", "import nybble; nybble.cosh"],
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stderr.endswith("has no attribute 'cosh'\n")


def helper(x):
    return x


def test_a_plain_function_is_named_once():
    with pytest.raises(
        ny.CompileError, match=re.escape("calling `helper` (a Python function without @ny.kernel)")
    ):

        @ny.kernel
        def f(x: ny.f32[2]):
            return helper(x)

        f(whole(2))
