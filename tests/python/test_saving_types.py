"""Saving generics, data types and functions that call each other."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import nybble as ny
from nybble import f32, i64
from test_saving import FORMS, KEPT, from_source

T, N = ny.TypeVar("T"), ny.TypeVar("N", kind="size")


class Leaf(NamedTuple):
    weight: f32
    count: int


class Rope(ny.Data[T]):
    class End:
        leaf: Leaf

    class Knot:
        item: T
        row: f32[None]
        rest: "Rope[T]"


@ny.kernel
def total(rope: Rope[f32]) -> f32:
    match rope:
        case Rope.End(leaf):
            return leaf.weight
        case Rope.Knot(item, row, rest):
            return item + row.sum() + total(rest)


@ny.kernel
def apply(f: Callable[[f32], f32], x: f32):
    return f(x)


@ny.kernel
def is_even(n: i64) -> ny.bool:
    return True if n == 0 else is_odd(n - 1)


@ny.kernel
def is_odd(n: i64) -> ny.bool:
    return False if n == 0 else is_even(n - 1)


@ny.kernel
def everything(x: f32[N], n: i64):
    """tests/saved/data-v1.yaml holds this as it was first saved."""
    cell = ny.Ref(x[0])
    cell.value = apply(lambda v: v * 2, cell.value)
    rope = Rope.Knot(cell.value, x, Rope.End(Leaf(x[1], 3)))
    return total(rope), is_even(n), ny.Option.Some(n)


X = np.float32([1, 2, 4])
ROPE = Rope.Knot(np.float32(1), X, Rope.End(Leaf(np.float32(0.5), 1)))


def test_data_types_and_mutual_recursion():
    loaded = [ny.loads(ny.dumps(everything, form)) for form in FORMS]
    assert ny.dumps(loaded[1]) == ny.dumps(everything)
    for again in (*loaded, from_source(everything), ny.load(KEPT / "data-v1.yaml")):
        assert again(X, 7) == (11, False, ny.Option.Some(np.int64(7)))


def test_a_loaded_kernel_takes_the_values_of_an_equal_data_type():
    assert ny.loads(ny.dumps(total))(ROPE) == 8.5
    assert ny.loads(ny.dumps(Rope)) is Rope
    assert ny.loads(ny.dumps(Rope).replace("name: row", "name: line")) is not Rope


def test_a_process_without_the_class_gets_it_from_the_file(tmp_path):
    ny.save((total, Rope, Leaf), tmp_path / "rope.json")
    script = """
import numpy as np, nybble as ny
total, Rope, Leaf = ny.load("rope.json")
print(total(Rope.Knot(np.float32(1), np.ones(3, np.float32), Rope.End(Leaf(np.float32(2), 1)))))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(ny.__file__).parents[1])}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"6.0\n"


def test_a_data_type_of_a_module_stays_that_modules():
    module = ny.compile(
        "import nybble as ny\nclass Box(ny.Data):\n  class Full:\n    x: ny.f32\n"
        "def open_box(box: Box):\n  match box:\n    case Box.Full(x): return x\n"
    )

    @ny.kernel
    def through(x: f32):
        return module.open_box(module.Box.Full(x))

    assert ny.loads(ny.dumps(through))(2) == from_source(through)(2) == 2
    again = ny.loads(ny.dumps(module))
    assert again.open_box(again.Box.Full(np.float32(3))) == 3


@pytest.mark.parametrize("form", FORMS)
def test_annotations_and_types(form):
    for thing in (N, f32[N], Rope[f32["n"]], Rope.End, ny.List, ny.List[T], ny.Ref[T], ny.Unique[f32[2]]):
        assert ny.loads(ny.dumps(thing, form)) == thing
    for type in (
        everything.signature,
        apply.signature,
        ny.softmax.signature,
        *map(ny.type_of, (Rope, ny.Tree, ROPE)),
    ):
        again = ny.loads(ny.dumps(type, form))
        assert str(again) == str(type) and ny.dumps(again, form) == ny.dumps(type, form)
    assert ny.loads(ny.dumps(ny.type_of(Rope[f32]), form)) == ny.type_of(Rope[f32])
