"""What a decorated function hands to the compiler: its text, its annotations and the names it captures."""

import contextlib
import contextvars
import inspect
import re
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any

from . import _native
from ._native import CompileError, Constant

_being_defined: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("defining", default=())


def _declared(annotation: Any, names: dict[str, Any]) -> object:
    """An annotation as the checker takes it: `int` as "int", and `tuple[A, B]` as `(A, B)`."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):  # Quoted, or under `from __future__ import annotations`.
        return _declared(eval(annotation, names), names)
    if any(annotation is number for number in (bool, int, float, complex)):
        return annotation.__name__
    if typing.get_origin(annotation) is tuple:
        items = typing.get_args(annotation)
        return None if ... in items else tuple(_declared(item, names) for item in items)
    return annotation


def evaluate_annotations(
    annotations: Mapping[str, Any], names: dict[str, Any], where: str
) -> dict[str, object]:
    evaluated = {}
    for name, annotation in annotations.items():
        try:
            evaluated[name] = _declared(annotation, names)
        except Exception as error:
            raise CompileError(f"{where}: cannot evaluate the annotation of '{name}': {error}") from error
    return evaluated


def _locals_in_annotations(function: types.FunctionType) -> dict[str, object]:
    """A name that only an annotation uses is not in the closure, so it is read from the defining frame."""
    texts = [annotation for annotation in function.__annotations__.values() if isinstance(annotation, str)]
    words = set(re.findall(r"\w+", " ".join(texts)))
    frame: types.FrameType | None = sys._getframe()
    while words and frame:
        if any(constant is function.__code__ for constant in frame.f_code.co_consts):
            local = frame.f_locals if frame.f_locals is not frame.f_globals else {}
            return {word: local[word] for word in words if word in local}
        frame = frame.f_back
    return {}


class PythonFunction:
    """The text is read at once, before the file can change. All else waits for `define`."""

    def __init__(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._function = function
        self._where = f"{code.co_filename}:{code.co_firstlineno}"
        if hasattr(function, "__wrapped__"):
            raise CompileError(
                f"{self._where}: another decorator wraps '{function.__name__}'; put @ny.kernel last"
            )
        try:
            lines, self._first_line = inspect.getsourcelines(code)
        except OSError:
            raise CompileError(
                f"{self._where}: Python keeps no source for '{function.__name__}', as at the prompt or under "
                "exec(); put it in a file, or pass its text to ny.compile()"
            ) from None
        self._text = "".join(lines)
        self._annotation_locals = _locals_in_annotations(function)

    def define(self) -> _native.Definition:
        function = self._function
        names = self._visible_names()
        parameters = inspect.signature(function).parameters.values()
        token = _being_defined.set((*_being_defined.get(), function))
        try:
            return _native.define(
                self._text,
                function.__code__.co_filename,
                self._first_line,
                evaluate_annotations(function.__annotations__, names | self._annotation_locals, self._where),
                {each.name: each.default for each in parameters if each.default is not each.empty},
                lambda path: _resolve(path, names),
            )
        finally:
            _being_defined.reset(token)

    def _visible_names(self) -> dict[str, Any]:
        function = self._function
        names = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            names.pop(name, None)
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                names[name] = cell.cell_contents
        return names


def _resolve(path: str, names: Mapping[str, Any]) -> tuple[object, ...]:
    """The one object that a dotted path stands for, or nothing."""
    first, *attributes = path.split(".")
    try:
        found = names[first]
        for attribute in attributes:
            found = getattr(found, attribute)
    except (KeyError, AttributeError):
        return ()
    if isinstance(found, _native.KernelBase) and getattr(found, "__wrapped__", None) in _being_defined.get():
        return (Constant.unusable("a kernel that calls back into its own caller"),)
    return (found,)
