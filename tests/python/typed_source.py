"""Source text for the tests of types, with a few names in sight."""

import re
import textwrap

import numpy as np
import pytest

import nybble as ny

PRELUDE = """
from typing import Callable, NamedTuple
import nybble as ny
from nybble import List, Option, Tree, f32, i32, i64
A, B, T = ny.TypeVar("A"), ny.TypeVar("B"), ny.TypeVar("T")
class Box(ny.Data[T]):
    class Box:
        item: T
"""


def module(source):
    return ny.compile(PRELUDE + textwrap.dedent(source))


def refused(source, code, words):
    with pytest.raises(ny.CompileError) as caught:
        module(source)
    assert re.match(rf"<source>:\d+:\d+: error\[{code}\]: ", str(caught.value)), str(caught.value)
    assert words in str(caught.value)


def both(kernel, *arguments):
    """The compiled result, which the interpreter's must equal."""
    compiled, interpreted = kernel(*arguments), kernel.interpret(*arguments)
    pairs = (
        zip(compiled, interpreted, strict=True) if isinstance(compiled, tuple) else [(compiled, interpreted)]
    )
    for ours, theirs in pairs:
        assert ours == theirs if isinstance(ours, ny.Data | tuple) else np.array_equal(ours, theirs)
    return compiled


def items(cells):
    found = []
    while isinstance(cells, ny.List.Cons):
        found.append(cells.head)
        cells = cells.tail
    return found


def linked(values):
    cells = ny.List.Nil()
    for value in reversed(values):
        cells = ny.List.Cons(value, cells)
    return cells
