"""Inputs that once ended the process or raised something that is not an `ny.Error`."""

import numpy as np
import pytest

import nybble as ny
from numpy_oracle import module

FUNCTIONS = """
def recurse(n): return recurse(n)
def spin():
    while True: pass
def widen():
    r = ny.Ref(1)
    r.value = f32(2)
    return f32
"""
PLACES = [
    "def f(x: {}): return x",
    "def f(x) -> {}: return x",
    "@{}\ndef f(x): return x",
    "class C(NamedTuple):\n    a: {}",
    "class C(NamedTuple):\n    a: int = {}",
    "class C(ny.Data):\n    class K:\n        a: {}",
    "X = {}\ndef f(x: f32):\n    match x:\n        case X.a: pass",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("recurse(1)", "only a body can have"),
        ("widen()", "only a body can have"),
        ("spin()", "never returns"),
    ],
)
def test_a_header_that_cannot_be_evaluated(place, call, words):
    with pytest.raises(ny.CompileError, match=words):
        module(FUNCTIONS + place.format(call))


@pytest.mark.parametrize("call", ["recurse(1)", "spin()"])
def test_a_default_that_never_returns(call):
    with pytest.raises(ny.CompileError, match="never returns"):
        module(FUNCTIONS + f"def f(x: f32, y={call}): return x").f(1.0)


def test_a_constant_that_needs_inference_works_in_a_body():
    assert module(FUNCTIONS + "X = (widen(), 1)[0]\ndef f(x): return X(x)").f(3).dtype == np.float32


def test_returning_a_constructor_with_type_arguments():
    assert "Option" in module("T = ny.TypeVar('T')\ndef f(): return ny.Option[T].Some").f.type


def test_appending_to_a_parameter_that_was_found_to_be_a_tuple():
    assert module("def f(z):\n    a, b = z\n    z.append(a)\n    return z").f((1, 2)) == (1, 2, 1)


def saved_function(source, keys):
    function = f'{{source: "{source}", {keys}}}'
    other = '{source: "def g(x): return x", line: 9}'
    return ny.loads(
        f"nybble: 1\nobject: {{function: f}}\nfunctions: {{f: {function}, g: {other}}}\nend: true"
    )


def test_a_saved_function_that_names_a_caller_in_the_wrong_place():
    with pytest.raises(ny.CompileError, match="is not a type"):
        saved_function("def f(x: A): return x", "annotations: {x: {caller: g}}")
    with pytest.raises(ny.CallError, match="still being defined"):
        saved_function("def f(x): return g(x)", "captures: {g: {caller: g}}")(1)


def test_json_with_a_comment_is_told_why():
    with pytest.raises(ny.FileError, match="JSON, which has no comments"):
        ny.loads('{"nybble": 1, // saved\n}')
