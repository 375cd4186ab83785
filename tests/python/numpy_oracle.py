"""Runs one source text twice: as a kernel, and as plain Python with NumPy standing in for nybble."""

import math
import textwrap
import types

import numpy as np

import nybble as ny

PRELUDE = "import math; from typing import NamedTuple; import nybble as ny; from nybble import f32, i32\n"
SHORT_NAMES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}
NUMPY = types.SimpleNamespace(**{**vars(np), **SHORT_NAMES})


def module(source):
    """The source starts on line 2."""
    return ny.compile(PRELUDE + textwrap.dedent(source).lstrip("\n"))


def kernel(source):
    return module(source).f


def assert_same(actual, expected, rtol=0.0):
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if rtol:
        np.testing.assert_allclose(actual, expected, rtol=rtol)
        return
    np.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f":
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def agree(source, *calls, rtol=0.0):
    """`f` gives NumPy's result for each tuple of arguments, interpreted and compiled."""
    compiled = kernel(source)
    names = {"ny": NUMPY, "math": math, **SHORT_NAMES}
    exec(textwrap.dedent(source), names)
    for arguments in calls:
        with np.errstate(all="ignore"):
            expected = names["f"](
                *(each.copy() if isinstance(each, np.ndarray) else each for each in arguments)
            )
        assert_same(compiled.interpret(*arguments), expected, rtol)
        assert_same(compiled(*arguments), expected, rtol)


def agree_on(expression, rtol=0.0, **arguments):
    agree(f"def f({', '.join(arguments)}): return {expression}", tuple(arguments.values()), rtol=rtol)


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)
