"""Assigning through masks and indices, and writes that would be lost."""

import json
import re

import numpy as np
import pytest

import nybble as ny
from numpy_oracle import agree, assert_same, kernel, module, whole

ARRAYS = {
    "x": whole(4, 4),
    "y": whole(4, 4, seed=1),
    "t": whole(4, 4, 4, seed=2),
    "v": whole(4, seed=3),
    "a": whole(4, 4, dtype=np.int32, seed=4),
    "b": whole(4, 4, dtype=np.int32, seed=5) % 3 - 1,
    "m": whole(4, 4, seed=6) > 0,
    "r": np.array([True, False, False, True]),
    "i": np.array([3, 0, -1, 1]),
    "j": np.array([[0, 2], [1, -1]], np.int8),
    "k": np.arange(23) % 4,
}


def source_and_arguments(statement):
    names = [name for name in ARRAYS if re.search(rf"\b{name}\b", statement)]
    source = f"def f({', '.join(names)}):\n    {statement}\n    return {statement[0]}"
    return source, tuple(ARRAYS[name] for name in names)


@pytest.mark.parametrize(
    "statement",
    [
        "x[r] = 0",
        "x[r] = v",
        "x[r] = v[None]",
        "x[:, v > 0] = 0",
        "x[:, r] = v[:, None]",
        "x[1:3, r] = 7",
        "x[2, r] = 7",
        "x[:, [True, False, True, False]] = 7",
        "x[None, r] = 7",
        "t[m] = v",
        "t[:, m] = v[:, None]",
        "t[..., r] = x[..., None]",
        "t[r, ..., 1] = v",
        "t[0, :, r] = 5",
        "t[:, r, ::2] += 1",
        "x[m] = y[m]",
        "x[m] *= 2",
        "x[r] -= v",
        "x[:, r] = -y[:, r] * v[:, None]",
        "x[x > y] = ny.maximum(y[x > y], 0) + abs(x[x > y])",
        "x[m] = a[m].astype(f32).clip(0, 2) + y.max()",
        "x[m] = ny.where(y[m] > 0, x[m], 0.5)",
        "a[b != 0] //= b[b != 0]",
        "a[b != 0] %= b[b != 0]",
        "a[b >= 0] **= b[b >= 0]",
        "x[i] = 0",
        "x[i] = y",
        "x[:, i] = y",
        "x[:, i] = v",
        "x[:, [0, 2]] = 0",
        "x[[0, 2], ...] = v",
        "x[ny.arange(4), i] -= 1",
        "x[j] = t[:2, :2]",
        "x[j, i[:2]] = y[:2, :2]",
        "v[k] = k.astype(f32)",
        "v[k] += 1",
        "x[k] = x[k[::-1]]",
        "x[k[:0]] = 1",
        "t[:, j, 1:] = y[:, None, None, 1:]",
        "t[i, :, i] = x",
        "t[0, :, i] = x",
        "t[:, 0, i] = x",
        "t[1][i] = x",
        "t[i[0]][1:][:, i] = 7",
        "x[x > 0] = x[x>0] * 2",
        "x[(x > 0.5) & ~m] = y[ ((x>.5)&(~m)) ]",
        "x[1:, abs(v) > v.min(axis=0)] = y[1 :,abs( v )>v.min(axis = 0)]",
    ],
)
def test_assignments_agree_with_numpy(statement):
    agree(*source_and_arguments(statement))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("x[m] = v", "read through the same mask"),
        ("x[r] = y", "read through the same mask"),
        ("x[m] = y[~m]", "selecting by a mask"),
        ("x[r] = v[r]", "selecting by a mask"),
        ("x[m] -= x[m].mean()", "selecting by a mask"),
        ("x[m] = ny.cumsum(x[m])", "selecting by a mask"),
        ("x[m] /= len(x[m])", "selecting by a mask"),
        ("x[r] = x[r] @ y", "selecting by a mask"),
        ("x[r, r] = 0", "a mask beside another"),
        ("x[r, i] = 0", "a mask beside another"),
        ("t[0, :, r] = v[:, None]", "read through the same mask"),
        ("a[m] = x[m]", "cast the value to i32"),
        ("x[[0, 2]] = 0", "write `[[0, 2], ...]`"),
        ("x += 1; rows = [0, 2]; x[rows] = 0", "write `[rows, ...]`"),
        ("x = x[[0] + [1]]", "may be a list"),
        ("x = x[list(range(2))]", "may be a list"),
        ("x = x[[0, 2]]", "write `[[0, 2], ...]`"),
        ("x[i + 1] = 0", "an index is out of range"),
        ("x[r[1:]] = 0", "size"),
        ("x[i][2] = 7", "only the last subscript"),
        ("x[i][:, 0] += 7", "only the last subscript"),
        ("x[[0, 2], ...][0] = 7", "only the last subscript"),
        ("t[0][:, i][1][2] = 7", "only the last subscript"),
        ("x[i][m] = y[m]", "only the last subscript"),
        ("x[r][0] = 7", "selecting by a mask"),
        ("x[x > 0] = x[x > 1]", "selecting by a mask"),
        ("x[x > 0] = x[x >= 0]", "selecting by a mask"),
        ("x[x > 0] = x[y > 0]", "selecting by a mask"),
    ],
)
def test_what_would_differ_from_numpy_is_refused(statement, words):
    source, arguments = source_and_arguments(statement)
    with pytest.raises(ny.Error, match=re.escape(words)):
        kernel(source)(*arguments)


def function(body):
    return "def f(x, n):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


LOST = [
    ("blocks = x.reshape(-1, 2)\nblocks[:, 0] = 1\nreturn x", "blocks", "not even a view"),
    ("part = x[:2]\npart *= 2\nreturn x", "part", "not even a view"),
    ("y = x\nx += 1\nreturn y", "x", "return `x`"),
    ("for row in x:\n    row -= row.max()\nreturn x", "row", "loop over its positions"),
    ("for i, row in enumerate([x, x]):\n    row[i] = 0\nreturn x", "row", "loop over its positions"),
    ("x[n] = 0", "x", "return `x`"),
    ("x[0], x[1] = x[1], x[0]", "x", "return `x`"),
    ("x[x > 0] *= 2", "x", "return `x`"),
    ("for i in range(1, len(x)):\n    x[i] += x[i - 1]", "x", "return `x`"),
    ("y = x.T\nfor i in range(n):\n    for j in range(y.shape[1]):\n        y[i, j] = 0\nreturn x", "y", ""),
    ("y = x\ny[0] = 1\ny = x + 1\nreturn y", "y", ""),
    ("y = x\nif n > 0:\n    y[0] = 1\n    return x\nreturn y", "y", ""),
    ("y = x\nwhile y.sum() < n:\n    y[0] = 99\n    break\nreturn x", "y", ""),
    ("def clear(v):\n    v[0] = 0\nclear(x)\nreturn x", "v", "return `v`"),
    ("def clear(v):\n    v[0] = 0\n    return v\nclear(x)\nreturn x", "v", "as in `x = clear(x)`"),
    ("def push(items):\n    items.append(x)\nrows = [x]\npush(rows)\nreturn rows", "items", "return `items`"),
    ("y = ny.swapaxes(x, 0, 1)[0]\ny += 1\nreturn x", "y", ""),
    ("low, high = ny.split(x, 2)\nhigh *= 2\nreturn x", "high", ""),
    ("a, b = x * 2, x[0]\na[0] = 1\nb[0] = 1\nreturn x", "b", ""),
    ("y = x.copy()\nif n > 0:\n    y = x\ny[0] = 1\nreturn x", "y", ""),
    ("y = x.copy()\nfor i in range(n):\n    y[0] = 1\n    y = x\nreturn x", "y", ""),
    ("y = x * 2\nflat = y.ravel()\ny[0] = 1\nreturn flat", "y", ""),
    ("y = z = x * 2\ny[0] = 1\nreturn z", "y", ""),
    ("y = x * 2\nrows = []\nrows.append(y)\ny += 1\nreturn rows", "y", ""),
    ("rows = [x, x]\nrows[0][1] = 1\nreturn x", "rows", ""),
    ("match (x, n):\n    case (y, _):\n        y[0] = 1\nreturn x", "y", ""),
    ("def bump(k, v):\n    k += 1\n    v += k\n    return v\nbump(n, x)\nreturn x", "v", "is dropped"),
    ("def bump(v):\n    v = v.ravel()\n    v += 1\n    return v\nbump(v=x)\nreturn x", "v", "is dropped"),
]


@pytest.mark.parametrize(("body", "name", "words"), LOST)
def test_a_write_that_nothing_reads_is_refused(body, name, words):
    with pytest.raises(ny.CompileError, match=rf"lost-write.*only `{name}`") as caught:
        kernel(function(body))(whole(4, 4), 2)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        "i = 0\nx[i] = 1\ni += 1\nn -= 1\nreturn x",
        "total = x.sum()\ny = x * total\ntotal *= 2\nreturn y",
        "out = 0 * x\nfor i in range(n):\n    out += x\n    x *= 2\nreturn out",
        "s = 0 * x\nfor i in range(n):\n    for j in range(n):\n        s += x\n    x[i] = 1\nreturn s",
        "while x.sum() < 99:\n    n += 1\n    x += 1\nreturn ny.i64(n)",
        "for i in range(n):\n    if i == 0:\n        x[0] = 1\n        continue\n    return x\nreturn -x",
        "for i in range(n):\n    x[i] = 1\n    break\nreturn x",
        "x[0] = 1\nif n > 5:\n    x = -x\nreturn x",
        "x[0] = 1\nmatch n:\n    case 9:\n        x = -x\n    case _:\n        pass\nreturn x",
        "total = lambda: x.sum()\nx[0] = 1\nreturn total()",
        "def outer():\n    return (lambda: x + 1)()\nx += 1\nreturn outer()",
        "x[0] = 1\ndef g(v=x):\n    return v\nreturn g()",
        "x[0] = 1\nreturn [x[i] for i in range(2)]",
        "y = 0 * x\nx[0] = 1\ny[x > 0] = 1\nreturn y",
        "x[0] = 1\nassert x[0, 0] == 1\nreturn ny.i64(n)",
        "def checked(v):\n    assert v.ndim == 2\n    return v\nchecked(x)\nreturn x",
        "rows = []\nrows.append(x)\nreturn x * len(rows)",
        "def clear(v):\n    v[0] = 0\n    return v\nreturn clear(x)",
    ],
)
def test_a_write_that_something_may_read_stands(body):
    agree(function(body), (whole(4, 4), 2))


@pytest.mark.parametrize(
    "body",
    [
        "bits = x.astype(ny.int32)\na = bits & 1\nbits >>= 1\nb = bits & 1\nbits >>= 1\nreturn a + b",
        "c = ny.zeros_like(x[0])\nfor row in x:\n    c += row * row\nreturn x",
        "y = x.copy()\ny[0] = 1\nif n > 0:\n    y[1] = 2\n    return x\nreturn y",
        "seen = [n]\nfor i in range(2):\n    seen.append(i)\nreturn x",
        "y = x\nx = x.copy()\nx[0] = 1\nreturn y",
        "y = (x * 2).reshape(x.shape)[0]\ny[0] = 1\nreturn x",
        "y = x * 2\nfirst = y[0]\ntotal = first.sum()\ny += 1\nreturn total",
        "def check(a, k):\n    k += 1\n    assert len(a) >= k\n    return a\ncheck(x, n)\nreturn x",
        "def test(a):\n    a = a.copy()\n    a[0] = 0\n    assert a.any()\n    return a\ntest(x)\nreturn x",
    ],
)
def test_a_write_that_numpy_shows_nowhere_else_stands(body):
    agree(function(body), (whole(4, 4), 2))


def test_a_write_through_a_reference_stands():
    f = kernel(function("r = ny.Ref(x)\ndef clear(c):\n    c.value[0] = 0\nclear(r)\nreturn r.value"))
    assert f(np.ones(2), 0).tolist() == [0, 1]


def test_a_lost_write_to_a_part_is_found_without_a_call():
    with pytest.raises(ny.CompileError, match="lost-write"):
        module("def append(cache, new, position): cache[position] = new")


def test_a_saved_file_keeps_its_meaning():
    saved = ny.dumps(module("def f(x):\n    y = x\n    pass\n    return x"), "json")
    assert "pass" in json.dumps(json.loads(saved))
    loaded = ny.loads(saved.replace("pass", "y[[0, 1]] = 1; y += 1"))
    assert_same(loaded.f(np.zeros((2, 2))), np.zeros((2, 2)))


def test_a_saved_file_loads_although_its_integers_may_not_fit():
    source = "def f(m: ny.bool['n'], x: ny.u8['n']):\n    pass\n    return ny.abs(x)"
    loaded = ny.loads(ny.dumps(module(source), "json").replace("pass", "x = ny.where(m, -1, 1) * x"))
    x = np.uint8([3, 4])
    assert_same(loaded.f(np.zeros(2, bool), x), x)
    with pytest.raises(ny.CallError, match="does not fit in u8"):
        loaded.f(np.ones(2, bool), x)


def test_augmented_assignment_promotes_as_its_operator_does():
    f = kernel("def f(x, y):\n    x += y\n    return x")
    for x, y in [(np.float16([1]), np.float32([2**-20])), (np.uint8([200]), np.uint16([100]))]:
        assert_same(f(x, y), x + y)


def test_a_tuple_is_a_position_and_a_list_that_is_passed_is_refused():
    module = ny.compile(
        "def local(x):\n    at = 0, 2\n    return x[at]\n"
        "def told(x, at): return x[tuple(at)]\n"
        "def passed(x, at): return x[at]\n"
    )
    x = np.arange(9).reshape(3, 3)
    assert module.local(x) == module.told(x, [0, 2]) == x[0, 2]
    with pytest.raises(ny.Error, match="may be a list"):
        module.passed(x, [0, 2])
