"""Kernels: decorated functions, the functions of compiled source text, and the standard library's."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

from . import _native
from ._capture import PythonFunction, warn_of, with_pythons_names
from ._methods import Method, is_method
from ._signatures import SignatureOfInstances


class Kernel(_native.KernelBase):
    """A function of nybble's language. It compiles on the first call with each kind of arguments.

    Call it on NumPy, PyTorch, JAX or other DLPack tensors; `out=` names tensors for the results.
    """

    __name__: str
    __qualname__: str
    _source: PythonFunction

    def __init__(self, define: Callable[[], _native.Definition]) -> None:
        super().__init__()
        self._define = define

    def __repr__(self) -> str:
        return f"<nybble kernel {self.__name__}>"

    def __get__(self, instance: object, owner: type | None = None) -> "Kernel":
        """It binds to nothing. Having this makes `help` and `inspect` take it for a function."""
        return self

    __signature__ = SignatureOfInstances()

    def __call__(self, *args: object, **kwargs: object) -> Any:
        """Only torch.compile comes this way: other calls go straight to the extension."""
        torch = sys.modules.get("torch")
        # A user's type checker would follow the import, and read all of PyTorch.
        if not TYPE_CHECKING and torch is not None and torch.compiler.is_dynamo_compiling():
            from . import _torch_tracing

            return _torch_tracing.call(self, args, kwargs)
        return super().__call__(*args, **kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        from . import _saving

        return _saving.unpickle, (_saving.dumps(self, "json"),)

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self


_native.keep_calls_native(Kernel)


def _kernel_of(definition: _native.Definition, name: str) -> Kernel:
    made = Kernel(lambda: definition)
    made.__name__ = made.__qualname__ = name
    made.__doc__ = inspect.cleandoc(definition.docstring) or None
    return made


@functools.cache
def library_kernel(name: str) -> Kernel:
    return _kernel_of(_native.library_function(name), name)


LIBRARY_CLASSES = {
    "BlockFormat": "What `ny.block_format` gives.",
    "FloatInfo": "What `ny.finfo` gives.",
    "IntegerInfo": "What `ny.iinfo` gives.",
    "List": "A linked list: `List.Nil()` or `List.Cons(head, tail)`.",
    "Option": "A value, or none.",
    "Tree": "A value with any number of subtrees.",
}


@functools.cache
def library_class(name: str) -> Any:
    """A class of the library's, with its functions: `_List_map` is `List.map`."""
    cls = _native.library_class(name)
    cls.__doc__ = LIBRARY_CLASSES[name]
    for function in _native.library_names(f"_{name}_"):
        setattr(cls, function.removeprefix(f"_{name}_"), library_kernel(function))
    return cls


def kernel(function: Callable[..., object]) -> Kernel:
    """Makes a kernel of a function written in nybble's subset of Python.

    The names that it captures are read once, when it is first used. In a class, a function of `self` or `cls`
    becomes a method, which reads their attributes at each call.
    """
    if isinstance(function, staticmethod | classmethod):
        return cast(Kernel, type(function)(kernel(function.__func__)))
    if isinstance(function, Kernel | Method):
        return cast(Kernel, function)
    if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
        raise _native.CompileError(f"@ny.kernel takes a function defined with 'def', not {function!r}")
    source = PythonFunction(function)
    made = Kernel(source.define)
    made._source = source
    functools.update_wrapper(made, function, updated=())
    return cast(Kernel, Method(made, function)) if is_method(function) else made


class Module:
    """Checked source text. Its functions and classes are its attributes, and iterating gives the functions.

    `ny.types_of(module)` gives the types that it defines.
    """

    __slots__ = ("__dict__", "_types")

    def __init__(self, checked: _native.CheckedModule) -> None:
        self._types = dict(checked.types)
        vars(self).update(checked.classes)
        for each in checked.kernels:
            vars(self)[each.name] = _kernel_of(each, each.name)
            warn_of(each)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the module has no function {name!r}; it has: {', '.join(vars(self)) or 'none'}"
        )

    def __reduce__(self) -> tuple[object, ...]:
        from . import _saving

        return _saving.unpickle, (_saving.dumps(self, "json"),)

    def __iter__(self) -> Iterator[Kernel]:
        return (each for each in vars(self).values() if isinstance(each, Kernel))

    def __repr__(self) -> str:
        return f"<nybble module of {', '.join(vars(self)) or 'no functions'}>"


def types_of(module: Module) -> dict[str, _native.Type]:
    """The definitions of its records, data types and aliases, by name."""
    return dict(module._types)


def compile(source: str, filename: str = "<source>") -> Module:
    """Parses and checks source text. `filename` is what errors call it."""
    if not isinstance(source, str):
        raise _native.CompileError(f"ny.compile takes source text, not {type(source).__name__}")
    return Module(_native.compile(with_pythons_names(source), filename))
