"""`einsum`, `tensordot` and `dot`, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from numpy_oracle import agree_on, assert_same, kernel, whole

SIZES = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 17, "I": 6}


def operands_of(subscripts, sizes=SIZES, dtype=np.float32):
    """Each `...` stands for fewer axes than the one before it."""
    written = subscripts.replace(" ", "").split("->")[0].split(",")
    shapes = [[sizes[letter] for letter in each.replace("...", "bh"[i:])] for i, each in enumerate(written)]
    return [whole(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "subscripts",
    [
        "ik,jk->ij", "ik, kj -> ji", "bhik,bhjk->bhij", "bihk,bjhk->bhij", "bihk,hkj->bij", "ik,k->i", "k,kj",
        "ik,ik->i", "k,k", "i,j->ij", "bi,bj->bji", "ik,j->", "ij,jk,kh->ih", "bi,ijk,bj->bk", "ji", "jI,ki",
        "ijk->ki", "ii->i", "ii", "iji,jk->ik", "iii->i", ",ij->ji", "...ik,...kj->...ij", "i...,...",
        "k...->...",
    ],
)  # fmt: skip
def test_einsum(subscripts):
    operands = operands_of(subscripts)
    np.testing.assert_array_equal(
        ny.einsum(subscripts, *operands), np.einsum(subscripts, *operands), strict=True
    )
    for letter in SIZES:
        for size in (0, 1) if letter in subscripts.replace("...", "b") else ():
            operands = operands_of(subscripts, SIZES | {letter: size})
            found = ny.einsum.interpret(subscripts, *operands)
            np.testing.assert_array_equal(found, np.einsum(subscripts, *operands), strict=True)


def test_unit_axes_broadcast():
    for shapes in [((1, 4, 7), (3, 5, 7)), ((3, 4, 7), (1, 5, 1)), ((1, 4, 1), (1, 5, 1))]:
        a, b = (whole(*shape, seed=len(set(shape))) for shape in shapes)
        np.testing.assert_array_equal(
            ny.einsum.interpret("bik,bjk->bij", a, b), np.einsum("bik,bjk->bij", a, b)
        )


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, ml_dtypes.float8_e4m3fn, np.complex64])
def test_the_dtype_is_that_of_matmul(dtype):
    for subscripts in "ik,jk->ij", "ik,ik->i", "ij,jk,kh->ih", "ik->i":
        operands = operands_of(subscripts, dtype=dtype)
        exact = np.einsum(subscripts, *[x.astype(np.complex128) for x in operands])
        result = ny.matmul.interpret(operands[0], operands[0].T).dtype
        expected = (exact if dtype == np.complex64 else exact.real).astype(result)
        np.testing.assert_array_equal(ny.einsum.interpret(subscripts, *operands), expected, strict=True)


def test_named_sizes_must_match():
    with pytest.raises(ny.CompileError, match="the subscript k has two sizes"):
        kernel("def f(a: f32['m', 'n']): return ny.einsum('ik,kj', a, a)")


def test_named_sizes_are_kept_and_the_product_is_matmuls():
    f = kernel("""
        def f(q: f32["b", "s", "h", "d"], k: f32["b", "t", "h", "d"]):
            return ny.einsum("bshd,bthd->bhst", q, k)
    """)
    assert f.type.endswith("-> f32[b, h, s, t]")
    assert "contract" in f.explain(whole(2, 3, 4, 5), whole(2, 6, 4, 5), stage="graph")


@pytest.mark.parametrize(
    "expression",
    [
        "ny.dot(x, w), x.dot(w[:, 0]), ny.dot(w[0], w[0]), ny.dot(x, w[0, 0])",
        "ny.dot(w.T, x.mT), ny.dot(x, x.mT)",
        "ny.tensordot(x, w, 1), ny.tensordot(x, x[0]), ny.tensordot(w[0], w, 0), ny.tensordot(x, w, (-1, 0))",
        "ny.tensordot(x, x.T, ([1, 2], [1, 0])), ny.tensordot(x, x, 3), ny.tensordot(x[:0], x[:0], (0, 0))",
    ],
)
def test_dot_and_tensordot(expression):
    agree_on(
        f"[each + 0.0 for each in ({expression})]", x=whole(2, 3, 9), w=whole(9, 5)
    )  # Zeros of one sign.


def test_dot_takes_a_quantized():
    x, q = whole(3, 32), ny.quantize(whole(32, 4), "mxfp8", axis=0)
    assert_same(ny.dot(x, q), x @ ny.dequantize(q))


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij", "does not suit 2 operands"),
        ("ij,ij->i", "has size 3 on axis 0, but it must be 2"),
        ("ii,jk", "has size 3 on axis 1, but it must be 2"),
        ("i,jk", "do not suit"),
        ("ijk...,jk", "do not suit"),
        ("ij,jk->ii", "stand once"),
        ("ij,jk->z", "from an operand"),
        ("...j,jk->k", "lacks the axes"),
        ("ij,jk->i->k", "cannot read"),
        ("i.j,jk", "cannot read"),
        ("iü,jk", "cannot read"),
        (3, "string"),
    ],
)
def test_bad_subscripts(subscripts, message):
    with pytest.raises(ny.Error, match=message):
        ny.einsum(subscripts, whole(2, 3), whole(3, 4))
