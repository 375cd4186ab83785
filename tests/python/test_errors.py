"""What bad source and bad calls are told."""

import re

import numpy as np
import pytest

import nybble as ny
from built import ROOT
from manual import blocks_of
from numpy_oracle import kernel, module, whole

HEADER = "def f(x: f32['n', 64], y: f32[32], z: f32['m', 64], i: i32['n'], c: ny.bool, h: ny.handle):\n    "

FAULTS = [
    ("return x +", "syntax", "unexpected end of the line"),
    ("return (x", "syntax", "`(` is never closed"),
    ("return 'x", "syntax", "this string is never closed"),
    ("return x \u2212 1", "syntax", "unexpected character U+2212"),
    ("return 1.2.3", "syntax", "this is not a number"),
    ("x = 1\n  return x", "syntax", "this indentation matches no enclosing block"),
    ("break", "syntax", "this is outside any loop"),
    ("x + 1 = 2", "syntax", "cannot assign to this"),
    ("try: pass", "unsupported", "`try` is outside nybble's subset of Python"),
    ("raise", "unsupported", "write `raise ValueError("),
    ("raise ValueError('no')", "assertion", "no"),
    ("x[0] = 1", "lost-write", "this changes only `x`, which is never read again"),
    ("return {1: x}", "unsupported", "a dict or set is outside"),
    ("print(x)", "unsupported", "`print` is outside"),
    ("return x[x > 0]", "unsupported", "use ny.where"),
    ("return w", "unknown-name", "`w` is not defined"),
    ("return exp(x)", "unknown-name", "did you mean `ny.exp`?"),
    ("return ny.sofmax(x)", "unknown-name", "did you mean `softmax`?"),
    ("return ny.sqtr(x)", "unknown-name", "did you mean `sqrt`?"),
    ("return x.exp()", "unknown-name", "use the function, as in `ny.exp(x)`"),
    ("return x.shap", "unknown-name", "f32[n, 64] has no attribute `shap`"),
    ("if c: w = x\n    return w", "unknown-name", "`w` may have no value here"),
    ("w: f32['n +'] = y", "annotation", '"n +" is not a size'),
    ("w: f32['k // 2'] = y", "annotation", "nothing determines the size `k`"),
    ("return ny.sum(x, axes=0)", "arguments", "did you mean `axis`?"),
    ("return x.sum(dim=0)", "arguments", "did you mean `axis`?"),
    ("return x.reshape(-1, by=2)", "arguments", "`reshape` takes no keyword argument `by`"),
    ("return ny.sqrt(x, 2)", "arguments", "its parameters are (x)"),
    ("return ny.concatenate([ny.quantize(x, 'mxfp4'), x])", "wrong-type", "ny.dequantize gives its values"),
    ("return ny.stack([ny.quantize(x, 'mxfp4'), x])", "wrong-type", "ny.dequantize gives its values"),
    ("return ny.where(c, x)", "arguments", "argument `y` of `where` is missing"),
    ("return ny.exp(x, x)", "arguments", "`exp` takes at most 1 positional argument, but got 2"),
    ("return x(1)", "wrong-type", "expected a function, but got f32[n, 64]"),
    ("if x > 0: pass", "wrong-type", "expected one bool as a condition, but got bool[n, 64]"),
    ("return ny.sum([1, 2])", "wrong-type", "make a tensor of it with ny.array"),
    ("return x[0.5]", "wrong-type", "expected an integer as an index, but got 0.5"),
    ("return ny.cast(x, ny.f16, 'even')", "invalid-value", "unknown rounding mode 'even'"),
    ("return ny.cast(x, ny.f16, 'stochastic')", "invalid-value", "ny.cast: stochastic rounding needs a seed"),
    ("return ny.cast(x, 'e4m3')", "invalid-value", "is ambiguous"),
    ("return ny.exp(i)", "invalid-value", "ny.exp: this takes floats, not i32[n]"),
    ("return x.reshape(-1, -1)", "invalid-value", "only one size can be -1"),
    ("return x + i[:, None]", "dtype-mismatch", "cannot add f32[n, 64] and i32[n, 1]"),
    ("return i * 0.5", "dtype-mismatch", "an integer and a float need a cast: write ny.f32(i)"),
    ("return ny.f64(x).sum() / (x > 0).sum()", "dtype-mismatch", "write ny.f64((x > 0).sum())"),
    ("return ny.maximum(x, i[0] + 1)", "dtype-mismatch", "write ny.f32(i[0] + 1)"),
    ("return x & x", "dtype-mismatch", "ny.bitcast gives a float's bits"),
    ("return h + h", "dtype-mismatch", "handles can only be moved"),
    ("return ny.bitcast(x, ny.u8)", "dtype-mismatch", "they have 32 and 8 bits"),
    ("i[0] = y[0]", "dtype-mismatch", "cast the value to i32"),
    ("return x + z", "shape-mismatch", "give them one name or `assert` that they are equal"),
    ("return y.reshape(5, -1)", "shape-mismatch", "cannot reshape f32[32] to (5, -1)"),
    ("return ny.concatenate([x, y])", "shape-mismatch", "their ranks must match"),
    ("a, b, d = x.shape", "shape-mismatch", "cannot unpack (n, 64) into 3 variables"),
    ("return y[32]", "out-of-range", "it is 32, and axis 0 has size 32"),
    ("return ny.softmax(x, 2)", "out-of-range", "ny.softmax: axis 2 is out of range for a tensor of rank 2"),
    ("return (x, y)[2]", "out-of-range", "its length is 2"),
    ("return i + 2**31", "out-of-range", "2147483648 does not fit in i32"),
    ("return x.sum(i[0])", "not-constant", "an axis must be known at compile time"),
    ("return x if c else y", "path-mismatch", "f32[n, 64] on one path and f32[32] on another"),
    ("if c: return x", "path-mismatch", "f32[n, 64] on one path and None on another"),
    ("for k in range(len(x)): y = ny.f64(y)\n    return y", "path-mismatch", "`y` is f32[32] on one path"),
    ("assert x.ndim == 1, f'got {x}'", "assertion", "got f32[n, 64]"),
    ("return " + "(" * 5000 + "x" + ")" * 5000, "limit", "nested more than 200 deep"),
    ("return x" + " + x" * 5000, "limit", "nest more than 1000 deep"),
    ("return 10**100", "limit", "more than 128 bits"),
    ("return (1,) * 10**9", "limit", "a tuple may hold"),
    ("return [0 for a in range(9999) for b in range(9999) if a < 0]", "limit", "steps"),
    ("return x[(None,) * 20]", "limit", "at most 16 axes"),
]


@pytest.mark.parametrize(("body", "code", "words"), FAULTS, ids=[fault[0][:40] for fault in FAULTS])
def test_faults_in_source(body, code, words):
    with pytest.raises(ny.CompileError) as caught:
        module(HEADER + body)
    message = str(caught.value)
    assert re.match(rf"[^:]+:[2-4]:\d+: error\[{code}\]: .+\n    .+\n +\^", message), message
    assert words in message


def test_every_code_is_in_the_index():
    codes = set(re.findall(r'return "([a-z-]+)";', (ROOT / "src/syntax/diagnostic.cpp").read_text()))
    index = ROOT / "docs/errors.md"
    assert codes == set(re.findall(r"^## `([a-z-]+)`", index.read_text(), re.MULTILINE))
    shown = {block.heading.strip("`") for block in blocks_of(index) if block.language == "python error"}
    assert shown == codes - {"relation"}  # That example needs C++, and is in types.md.


def test_the_whole_message():
    with pytest.raises(ny.CompileError) as caught:
        module("def f(größe: f32['n', 64], bias: f32[32]):\n\treturn 2 * (größe + bias)")
    assert str(caught.value).split(":", 1)[1] == (
        "3:14: error[shape-mismatch]: cannot add f32[n, 64] and f32[32]\n"
        "    return 2 * (größe + bias)\n"
        "                ^~~~~~~~~~~~ the sizes 64 and 32 must match, or one must be 1"
    )


def test_a_fault_in_the_library_points_at_the_call():
    with pytest.raises(
        ny.CompileError, match=r":2:.*ny\.layer_norm: cannot multiply .*\n.*ny\.layer_norm\(x, w\)"
    ):
        module("def f(x: f32['n', 64], w: f32[32]): return ny.layer_norm(x, w)")


def test_a_generic_function_is_checked_where_it_is_defined():
    with pytest.raises(ny.CompileError, match="shape-mismatch"):
        module("T = ny.TypeVar('T')\ndef f(x: T[..., 3], y: T[4]): return x + y")


def test_a_declared_result_is_checked():
    with pytest.raises(
        ny.CompileError, match=re.escape("the result of `f` is f32[2 * n], but is declared f32[n]")
    ):
        module("def f(x: f32['n']) -> f32['n']: return ny.concatenate([x, x])")


@pytest.mark.parametrize(
    ("source", "arguments", "words"),
    [
        (
            "def f(x: f32['n']): pass",
            [whole(3, dtype=float)],
            "argument `x` has dtype f64, but is declared f32[n]",
        ),
        ("def f(x: f32['n']): pass", [whole(3, 3)], "argument `x` has rank 2"),
        ("def f(x: f32['n']): pass", ["text"], 'argument `x` is "text"'),
        ("def f(n: int): pass", [1.5], "argument `n` is a Python float"),
        ("def f(x, y): pass", [1], "argument `y` of `f` is missing"),
        ("def f(x: f32['n + 3']): pass", [whole(2)], "it must have the form n + 3"),
        (
            "def f(x: f32['n'], y: f32['n']): pass",
            [whole(3), whole(4)],
            "`y` has size 4 on axis 0, but it must be 3",
        ),
        ("def f(x, y): return x + y", [whole(3), whole(4)], "must be 3, which is x.shape[0]"),
        ("def f(x): return x.max()", [whole(0)], "an empty axis has no extreme"),
        ("def f(x, i): return x[i]", [whole(3), 3], "it is 3, and axis 0 has size 3"),
        ("def f(x, k): return x + k", [whole(3, dtype=np.uint8), 300], "does not fit in u8"),
        ("def f(x): assert x.sum() > 99, 'too {} small'", [whole(3)], "small"),
        ("def f(n): return ny.zeros(n)", [-1], "a size cannot be negative"),
    ],
)
def test_faults_in_calls(source, arguments, words):
    f = kernel(source)
    for call in (f, f.interpret):
        with pytest.raises(ny.CallError, match=re.escape(words)):
            call(*arguments)


def test_a_direct_call_names_the_function():
    with pytest.raises(ny.CallError, match=r"^ny\.sum: axis 2 is out of range"):
        ny.sum(whole(3), axis=2)


def test_damaged_source_is_refused_or_accepted():
    """No edit of a valid file may crash the checker, or raise anything but its own error."""
    source = """
        K = (1, 2.5, "a")
        def g(v, *rest, k=2): return v[::k] if rest else v
        def f(x: f32["n", 4], i: i32["n"], c: ny.bool) -> f32["n"]:
            total, *others = 0.0, K[1], [j for j in range(3) if j]
            for r in range(len(x)):
                if c and x[r, 0] > K[0]:
                    continue
                x[r, 1:] = g(x[r])[:3] ** 2
                total += ny.sum(x[i[r]], axis=0)
            while total < 9: total = total * 2 + 1
            assert x.ndim == 2, f"{x}"
            return ny.pad(x, 1).reshape(-1, 6)[1:-1].max(1) + total
    """
    words = re.findall(r"\w+|\s+|.", source)
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        edited = list(words)
        edited[rng.integers(len(words))] = str(rng.choice(words))
        try:
            module("".join(edited))
        except ny.CompileError:
            refused += 1
    assert 500 < refused < 1500
