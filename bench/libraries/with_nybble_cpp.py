"""nybble through its C++ API, in the loop of `callers.cpp`."""

import importlib
from collections.abc import Sequence
from typing import Any

import nybble as ny
from bench.libraries import Function, Library, NativeLoop
from bench.workloads import wide

callers: Any = importlib.import_module("bench_callers")


def capsules(arrays: Sequence[Any]) -> list[Any]:
    return [ny.Tensor(array).__dlpack__(max_version=(1, 3)) for array in arrays]


def bind(make_caller: Function, inputs: Sequence[Any]) -> NativeLoop:
    caller = make_caller(inputs)
    return NativeLoop(lambda: tuple(ny.Tensor(each).numpy() for each in caller.results()), caller.repeat)


def implementations(workload: str) -> dict[str, Function]:
    return {"C++": lambda inputs: callers.ApiCaller(wide.SOURCE, wide.steps_of(workload), capsules(inputs))}


LIBRARY = Library(ny.__version__, implementations, bind)
