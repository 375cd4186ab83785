"""Kernels that are methods.

A call passes a record of the attributes that the body reads in place of `self`. So they are read afresh and
without a copy, and all instances share the compiled code.
"""

import ast
import collections
import functools
import numbers
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from ._native import CallError, DType

if TYPE_CHECKING:
    from ._kernel import Kernel

# Each attribute that is read, with what is read of it in turn. None stands for the whole object.
Reads = dict[str, "Reads"] | None

_VALUES = (tuple, list, str, numbers.Number, np.generic, np.dtype, DType, type(None))


def is_method(function: types.FunctionType) -> bool:
    *owners, _ = function.__qualname__.split(".")
    code = function.__code__
    in_class = bool(owners) and owners[-1] != "<locals>"
    return in_class and code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")


class Method:
    """A kernel whose first parameter is `self` or `cls`."""

    def __init__(self, kernel: "Kernel", function: types.FunctionType) -> None:
        functools.update_wrapper(self, function, updated=())
        self.kernel = kernel
        self.reads = _reads_in(kernel._source.text, function.__code__.co_varnames[0])
        self.class_name = function.__qualname__.split(".")[-2]

    def __get__(self, instance: object, owner: type | None = None) -> "Method | BoundMethod":
        return self if instance is None else BoundMethod(self, instance)

    def __call__(self, instance: object, /, *args: object, **kwargs: object) -> Any:
        return self.kernel(self.view_of(instance), *args, **kwargs)

    def __repr__(self) -> str:
        return f"<nybble method {self.kernel.__qualname__}>"

    def view_of(self, instance: object, callers: tuple[tuple["Method", int], ...] = ()) -> object:
        if (self, id(instance)) in callers:
            raise CallError(f"{self.kernel.__qualname__}() calls itself; only a plain kernel may recurse")
        callers = (*callers, (self, id(instance)))

        def view(value: object, reads: Reads) -> object:
            if reads is None:
                return value
            items = []
            for name, inner in reads.items():
                is_private = name.startswith("__") and not name.endswith("__")
                try:
                    item = getattr(value, f"_{self.class_name.lstrip('_')}{name}" if is_private else name)
                except AttributeError as error:
                    raise CallError(f"{self.kernel.__qualname__}(): {error}") from None
                if inner is None:
                    items.append(as_record(item, callers) or item)
                else:
                    items.append(item if _is_value(item) else view(item, inner))
            return _record_class(getattr(value, "__name__", type(value).__name__), tuple(reads))(*items)

        return view(instance, self.reads)


class BoundMethod:
    """A method with its instance. It is used as a kernel is."""

    def __init__(self, method: Method, instance: object) -> None:
        self.__func__, self.__self__, self.__doc__ = method, instance, method.__doc__

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("interpret", "explain", "type_for"):
            use = getattr(self.__func__.kernel, name)
            return functools.partial(use, self.__func__.view_of(self.__self__))
        if name in ("type", "signature", "parameters", "__name__", "__qualname__"):
            return getattr(self.__func__.kernel, name)
        if name == "__wrapped__":  # For `inspect.signature`.
            return types.MethodType(self.__func__, self.__self__)
        raise AttributeError(f"a kernel that is a method has no attribute {name!r}")

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.__self__, self.__name__)

    def __repr__(self) -> str:
        return f"<nybble method {self.__qualname__} of {self.__self__!r}>"


def as_record(value: Any, callers: tuple[tuple[Method, int], ...] = ()) -> tuple[object, ...] | None:
    """A bound method, or an object whose `__call__` is a method, as the record that kernels can call."""
    if isinstance(value, BoundMethod | types.MethodType):
        method, instance = value.__func__, value.__self__
    else:
        method, instance = type(value).__call__, value
    if not isinstance(method, Method):
        return None
    made = _record_class("method", ("__func__", "__self__"))(method.kernel, method.view_of(instance, callers))
    return made  # type: ignore[no-any-return]


def _is_value(item: object) -> bool:
    """Whether kernels know it and its attributes themselves. A `Quantized` has parts, traced or not."""
    return isinstance(item, _VALUES) or any(hasattr(type(item), mark) for mark in ("__dlpack__", "_parts"))


@functools.cache
def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    make: Any = collections.namedtuple
    made = make("View", [f"field{i}" for i in range(len(fields))])
    made.__name__, made._fields = name, fields  # It would have refused names that start with `_`.
    return made


def _reads_in(source: str, name: str) -> Reads:
    # Strings and comments may stand left of the `def`, so its indentation cannot be taken off.
    tree = ast.parse("if 1:\n" + source if source[0].isspace() else source)
    outer = {id(node.value): node for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    root: dict[str, Any] = {name: {}}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == name:
            reads, key, inner = root, name, outer.get(id(node))
            while inner is not None and reads.setdefault(key, {}) is not None:
                reads, key, inner = reads[key], inner.attr, outer.get(id(inner))
            reads[key] = None
    return root[name]  # type: ignore[no-any-return]
