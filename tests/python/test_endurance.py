"""Memory stays flat. NYBBLE_TEST_FULL=1 makes a million calls and ten thousand kernels of each kind."""

import gc
import os
import sys

import pytest

import nybble as ny
from endurance import TYPES as TYPES_SOURCE
from processes import python

IS_FULL = bool(os.environ.get("NYBBLE_TEST_FULL"))
CALLS, KERNELS, TYPES = (1_000_000, 10_000, 10_000) if IS_FULL else (20_000, 100, 1000)

# Less than the least that malloc hands out, for each call; and a hundredth of what a kernel takes.
BYTES_PER_CALL, BYTES_PER_KERNEL = 1, 256


@pytest.mark.parametrize(
    ("workload", "count", "allowance"),
    [
        ("calls", CALLS, BYTES_PER_CALL),
        ("compiled", KERNELS, BYTES_PER_KERNEL),
        ("decorated", KERNELS, BYTES_PER_KERNEL),
        ("types", TYPES, BYTES_PER_KERNEL),
    ],
)
def test_memory_stays_flat(workload, count, allowance):
    printed = python("-m", "endurance", workload, count, timeout=None if IS_FULL else 300)
    print(workload, count, printed, file=sys.stderr)
    heap, objects, mappings, resident = map(int, printed.split())
    assert heap < allowance * count
    assert objects < count / 4
    assert mappings < 10
    assert resident < 4 << 20


def test_a_definition_stays_while_anything_refers_to_it():
    def module(turn):
        return ny.compile(TYPES_SOURCE.format(turn))

    value, kernel = module(1).leaf.interpret(5), module(2).leaf
    field = ny.type_of(module(3).Forest).constructors["More"]["rest"]
    for turn in range(200):
        module(turn)
        gc.collect(1)
    assert (value.pair1, repr(value.children)) == ((5, 1), "Forest.Empty()")
    assert kernel.interpret(5).pair2.high == 2
    first = field.callee.definition.constructors["More"]["first"]
    assert list(first.callee.definition.constructors["Node"]) == ["pair3", "children"]
