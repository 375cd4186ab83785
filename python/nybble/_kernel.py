"""Kernels: decorated functions, the functions of compiled source text, and the standard library's."""

import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._capture import PythonFunction


class Kernel(_native.KernelBase):
    """A function of nybble's language. It compiles on the first call with each kind of arguments.

    Call it on NumPy, PyTorch, JAX or other DLPack tensors; `out=` names tensors for the results.
    """

    __name__: str

    def __init__(self, define: Callable[[], _native.Definition]) -> None:
        super().__init__()
        self._define = define

    def __repr__(self) -> str:
        return f"<nybble kernel {self.__name__}>"

    def __call__(self, *args: object, **kwargs: object) -> Any:
        """Only torch.compile comes this way: other calls go straight to the extension."""
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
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
    made.__name__ = name
    made.__doc__ = definition.docstring or None
    return made


@functools.cache
def library_kernel(name: str) -> Kernel:
    return _kernel_of(_native.library_function(name), name)


def kernel(function: Callable[..., object]) -> Kernel:
    """Makes a kernel of a function written in nybble's subset of Python.

    The names that it captures are read once, when it is first used.
    """
    if isinstance(function, Kernel):
        return function
    if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
        raise _native.CompileError(f"@ny.kernel takes a function defined with 'def', not {function!r}")
    made = Kernel(PythonFunction(function).define)
    functools.update_wrapper(made, function, updated=())
    return made


class Module:
    """Checked source text. Its functions are its attributes, and iterating gives them in order."""

    def __init__(self, definitions: list[_native.Definition]) -> None:
        vars(self).update({each.name: _kernel_of(each, each.name) for each in definitions})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the module has no function {name!r}; it has: {', '.join(vars(self)) or 'none'}"
        )

    def __reduce__(self) -> tuple[object, ...]:
        from . import _saving

        return _saving.unpickle, (_saving.dumps(self, "json"),)

    def __iter__(self) -> Iterator[Kernel]:
        return iter(vars(self).values())

    def __repr__(self) -> str:
        return f"<nybble module of {', '.join(vars(self)) or 'no functions'}>"


def compile(source: str, filename: str = "<source>") -> Module:
    """Parses and checks source text. `filename` is what errors call it."""
    if not isinstance(source, str):
        raise _native.CompileError(f"ny.compile takes source text, not {type(source).__name__}")
    return Module(_native.compile(source, filename))
