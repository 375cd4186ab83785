"""A kernel reads the names that it captures once. In a notebook they are edited, so it says when they are."""

import dis
import sys
import types
import warnings
import weakref
from collections.abc import Iterator
from inspect import getattr_static

from ._native import KernelBase

# For each function of a notebook whose kernel has been used, what each global name then stood for.
_seen: weakref.WeakKeyDictionary[types.FunctionType, dict[str, object]] = weakref.WeakKeyDictionary()


class CompileWarning(UserWarning):
    """Source that is valid, but is unlikely to mean what was intended."""


def watch(function: types.FunctionType) -> None:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if shell and function.__globals__ is shell.user_global_ns:
        shell.events.register("post_run_cell", _warn_of_changes)  # A second time, this does nothing.
        _seen[function] = _meanings(function, {function})


def _warn_of_changes(_result: object) -> None:
    for function, then in list(_seen.items()):
        if _function_of(function.__globals__.get(function.__name__)) is not function:
            continue  # Its name stands for a later one.
        now = _meanings(function, {function})
        if changed := [name for name in then if now.get(name, then[name]) != then[name]]:
            del _seen[function]
            warnings.warn_explicit(
                f"the kernel '{function.__name__}' keeps the earlier {', '.join(map(repr, changed))}, "
                "which it read when it was first used; run its definition again",
                CompileWarning,
                function.__code__.co_filename,
                function.__code__.co_firstlineno,
            )


def _function_of(value: object) -> types.FunctionType | None:
    return getattr(value, "__wrapped__", None) if isinstance(value, KernelBase) else None


def _meanings(function: types.FunctionType, visited: set[types.FunctionType]) -> dict[str, object]:
    """By text, so that running a cell again as it stands changes nothing."""
    meanings: dict[str, object] = {}
    for name in sorted(set(_global_names(function.__code__)) & function.__globals__.keys()):
        value = function.__globals__[name]
        if (callee := _function_of(value)) is None:
            shows_only_an_address = getattr_static(value, "__repr__") is object.__repr__
            meanings[name] = repr(getattr(value, "__dict__", None) if shows_only_an_address else value)
        elif callee not in visited:
            visited.add(callee)
            meanings[name] = (value._source.text, _meanings(callee, visited))
    return meanings


def _global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _global_names(instruction.argval)
