"""nybble beside the other libraries that carry an LLVM. NYBBLE_TEST_FULL=1 runs all 120 orders."""

import importlib.util
import itertools
import os

import pytest

from processes import python

LIBRARIES = ("nybble", "torch", "jax", "numba", "triton")

pytestmark = pytest.mark.skipif(not all(map(importlib.util.find_spec, LIBRARIES)), reason="a peer is missing")


@pytest.mark.parametrize(
    "order",
    list(itertools.permutations(LIBRARIES))
    if os.environ.get("NYBBLE_TEST_FULL")
    else [LIBRARIES, LIBRARIES[::-1]],
    ids="-".join,
)
def test_each_library_compiles_in_this_order(order, tmp_path):
    assert python("-m", "import_order", *order, TRITON_CACHE_DIR=str(tmp_path)).split() == [*order, *order]
