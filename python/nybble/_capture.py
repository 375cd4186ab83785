"""What a decorated function hands to the compiler: its text, its annotations and the names it captures."""

import collections.abc
import contextlib
import contextvars
import inspect
import re
import sys
import types
import typing
import unicodedata
import warnings
from collections.abc import Mapping
from typing import Any

from . import _native, _notebook
from ._generics import Applied
from ._methods import Method
from ._native import CompileError, Constant
from ._notebook import CompileWarning

_being_defined: contextvars.ContextVar[tuple["PythonFunction", ...]] = contextvars.ContextVar(
    "defining", default=()
)
# Those of them that the innermost one calls back into.
_callers: contextvars.ContextVar[set["PythonFunction"]] = contextvars.ContextVar("callers")


_COMMENT_STRING_OR_WORD = re.compile(
    r"""#[^\r\n]*|('''|\"\"\"|'|")(?:\\.|[^\\])*?\1|(?P<word>[\w\x80-\U0010ffff]+)""", re.DOTALL
)


def with_pythons_names(source: str) -> str:
    """Python normalises names: a micro sign in the text is a Greek letter in keywords and annotations."""
    if unicodedata.is_normalized("NFKC", source):
        return source

    def normalised(found: re.Match[str]) -> str:
        return unicodedata.normalize("NFKC", found[0]) if (found["word"] or "").isidentifier() else found[0]

    return _COMMENT_STRING_OR_WORD.sub(normalised, source)


def warn_of(definition: _native.Definition) -> None:
    for message in definition.warnings:
        warnings.warn(message, CompileWarning, stacklevel=4)


def declared(annotation: Any, names: dict[str, Any]) -> object:
    """An annotation as the checker takes it: `int` as "int", and `tuple[A, B]` as `(A, B)`."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):  # Quoted, or under `from __future__ import annotations`.
        return declared(eval(annotation, names), names)
    if any(annotation is number for number in (bool, int, float, complex)):
        return annotation.__name__
    if typing.get_origin(annotation) is tuple:
        items = typing.get_args(annotation)
        return None if ... in items else tuple(declared(item, names) for item in items)
    if typing.get_origin(annotation) is collections.abc.Callable and typing.get_args(annotation):
        parameters, result = typing.get_args(annotation)
        listed = None if parameters is ... else tuple(declared(each, names) for each in parameters)
        return Applied(collections.abc.Callable, (listed, declared(result, names)))
    if isinstance(annotation, Applied) and annotation.origin is not collections.abc.Callable:
        return Applied(annotation.origin, tuple(declared(each, names) for each in annotation.arguments))
    return annotation


def evaluate_annotations(
    annotations: Mapping[str, Any], names: dict[str, Any], where: str
) -> dict[str, object]:
    evaluated = {}
    for name, annotation in annotations.items():
        try:
            evaluated[name] = declared(annotation, names)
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
                "exec() or %%time; put it in a file or a plain cell, or pass its text to ny.compile()"
            ) from None
        self.text = with_pythons_names("".join(lines))
        self._annotation_locals = _locals_in_annotations(function)
        self._classes: list[type] = []
        self._definition: _native.Definition | None = None

    def define(self) -> _native.Definition:
        """A definition that calls back into one that is still being made serves only that one."""
        if self._definition is not None:
            return self._definition
        callers: set[PythonFunction] = set()
        token = _callers.set(callers)
        try:
            definition = self._define()
        finally:
            _callers.reset(token)
        if callers - {self}:
            _callers.get().update(callers - {self})
        else:
            self._definition = definition
            warn_of(definition)
            _notebook.watch(self._function)
        return definition

    def as_captured(self) -> object:
        if self not in _being_defined.get():
            return self.define()
        if self is _being_defined.get()[-1]:
            return Constant.unusable("the function itself")
        _callers.get().add(self)
        return Constant.caller(self._function.__code__.co_filename, self._first_line)

    def _define(self) -> _native.Definition:
        function = self._function
        names = self._visible_names()
        # Results are instances of these, even once their names stand for others.
        self._classes = [
            each for word in re.findall(r"\w+", self.text) if isinstance(each := names.get(word), type)
        ]
        parameters = inspect.signature(function).parameters.values()
        token = _being_defined.set((*_being_defined.get(), self))
        try:
            return _native.define(
                self.text,
                function.__code__.co_filename,
                self._first_line,
                evaluate_annotations(function.__annotations__, names | self._annotation_locals, self._where),
                {each.name: each.default for each in parameters if each.default is not each.empty},
                lambda path: _resolve(path, names, self.text),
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


def _resolve(path: str, names: Mapping[str, Any], text: str) -> tuple[object, ...]:
    """The one object that a dotted path stands for, or nothing."""
    first, *attributes = path.split(".")
    try:
        found = names[first]
        for attribute in attributes:
            found = getattr(found, attribute)
    except (KeyError, AttributeError):
        return ()
    if isinstance(found, _native.KernelBase) and hasattr(found, "_source"):
        return (found._source.as_captured(),)
    if isinstance(type(found).__call__, Method) and f"{path}." in text:  # Its attributes are wanted.
        return (Constant.unusable(f"a Python {type(found).__name__}"),)
    return (found,)
