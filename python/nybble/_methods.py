"""Kernels that are methods.

A call passes a record of the attributes that the body reads in place of `self`. So they are read afresh and
without a copy, and all instances share the compiled code.
"""

import ast
import collections
import functools
import numbers
import operator
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from ._native import CallError, DType

if TYPE_CHECKING:
    from ._kernel import Kernel

_Callers = tuple[tuple["Method", object], ...]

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
        reads = _reads_in(kernel._source.text, function.__code__.co_varnames[0])
        owner = function.__qualname__.split(".")[-2]
        self._view = None if reads is None else _View(owner, reads, owner)

    def __get__(self, instance: object, owner: type | None = None) -> "Method | BoundMethod":
        if instance is None:
            return self
        bound = BoundMethod()
        bound.method, bound.instance = self, instance
        return bound

    def __call__(self, instance: object, /, *args: object, **kwargs: object) -> Any:
        return self.kernel(self.view_of(instance), *args, **kwargs)

    def __repr__(self) -> str:
        return f"<nybble method {self.kernel.__qualname__}>"

    def view_of(self, instance: object, callers: _Callers = ()) -> object:
        if any(method is self and other is instance for method, other in callers):
            raise CallError(f"{self.kernel.__qualname__}() calls itself; only a plain kernel may recurse")
        return instance if self._view is None else self._view.of(instance, (*callers, (self, instance)))


class BoundMethod:
    """A method with its instance. It is used as a kernel is."""

    # It has no `__init__`, since torch.compile would look at the object before that had filled it.
    method: Any
    instance: object

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.method(self.instance, *args, **kwargs)

    def interpret(self, /, *args: object, **kwargs: object) -> Any:
        return self.method.kernel.interpret(self.method.view_of(self.instance), *args, **kwargs)

    def explain(self, /, *args: object, **kwargs: Any) -> str:
        return str(self.method.kernel.explain(self.method.view_of(self.instance), *args, **kwargs))

    def type_for(self, /, *args: object, **kwargs: object) -> str:
        return str(self.method.kernel.type_for(self.method.view_of(self.instance), *args, **kwargs))

    type = property(lambda self: self.method.kernel.type)
    __name__ = property(lambda self: self.method.__name__)
    __doc__ = property(lambda self: self.method.__doc__)
    # Python's own bound method, which `inspect.signature` reads.
    __wrapped__ = property(lambda self: types.MethodType(self.method, self.instance))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundMethod) and self.__wrapped__ == other.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.instance, self.__name__)

    def __repr__(self) -> str:
        return f"<nybble method {self.method.kernel.__qualname__} of {self.instance!r}>"


class _View:
    """Makes the record of an object. Its class is made beforehand, since torch.compile traces `of`."""

    def __init__(self, name: str, reads: dict[str, Any], owner: str) -> None:
        self._record = _record_class(name, tuple(reads))
        self._parts = [
            (
                f"_{owner.lstrip('_')}{field}"
                if field.startswith("__") and not field.endswith("__")
                else field,
                None if inner is None else _View(field, inner, owner),
            )
            for field, inner in reads.items()
        ]

    def of(self, value: object, callers: _Callers) -> object:
        items = []
        for attribute, inner in self._parts:
            try:
                item = getattr(value, attribute)
            except AttributeError as error:
                raise CallError(f"{callers[-1][0].kernel.__qualname__}(): {error}") from None
            if not _is_value(item):
                item = (as_record(item, callers) or item) if inner is None else inner.of(item, callers)
            items.append(item)
        return self._record(*items)


def as_record(value: Any, callers: _Callers = ()) -> Any:
    """A bound method, or an object whose `__call__` is a method, as the record that kernels can call."""
    if isinstance(value, BoundMethod):
        method, instance = value.method, value.instance
    elif isinstance(value, types.MethodType):
        method, instance = value.__func__, value.__self__
    else:
        method, instance = type(value).__call__, value
    return _Bound(method.kernel, method.view_of(instance, callers)) if isinstance(method, Method) else None


def _is_value(item: object) -> bool:
    """Whether kernels know it and its attributes themselves. A `Quantized` has parts, traced or not."""
    return isinstance(item, _VALUES) or any(hasattr(type(item), mark) for mark in ("__dlpack__", "_parts"))


def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    make: Any = collections.namedtuple
    made = make("View", [f"field{i}" for i in range(len(fields))])
    made.__name__, made._fields = name, fields  # It would have refused names that start with `_`.
    for position, field in enumerate(fields):
        setattr(made, field, property(operator.itemgetter(position)))
    return made


_Bound = _record_class("method", ("__func__", "__self__"))


def _reads_in(source: str, name: str) -> dict[str, Any] | None:
    """Each attribute that is read, with what is read of it in turn. None stands for the whole object."""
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
