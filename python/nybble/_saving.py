"""Saving and loading modules, kernels, types and formats, as YAML or JSON."""

import collections.abc
import contextlib
import functools
import importlib
import os
from typing import Any, Literal

from . import _native, _records
from ._data import Data, defined_name
from ._dtypes import KINDS, TensorType, TypeVar
from ._generics import Applied, ForAll, Ref, Unique
from ._kernel import Module, _kernel_of
from ._native import CallError, Error, FileError, Quantized
from ._quantized import QuantizedType

Path = str | bytes | os.PathLike[str]

_GENERICS = {
    "Data": Data,
    "Ref": Ref,
    "ForAll": ForAll,
    "Unique": Unique,
    "Callable": collections.abc.Callable,
}
_FORMS = ("yaml", "json", "source")


def save(obj: object, path: Path) -> None:
    """Writes a module, a kernel, a type or a format to a `.yaml` or `.json` file, whole or not at all.

    A kernel takes along all that it captures and calls.
    """
    try:
        _native.save(obj, isinstance(obj, Module), _encoded(path))
    except CallError as error:
        raise FileError(f"cannot save it: {error}") from None


def load(path: Path) -> Any:
    """What `save` wrote. All source is checked again, and no Python is run."""
    _define_data_classes()
    return _native.load(_encoded(path))


def dumps(obj: object, form: Literal["yaml", "json", "source"] = "yaml") -> str:
    """The text that `save` would write; or a module or a kernel as one self-contained source file."""
    if form not in _FORMS:
        raise FileError(f"the form must be one of {', '.join(_FORMS)}, not {form!r}")
    try:
        return _native.dumps(obj, isinstance(obj, Module), _FORMS.index(form))
    except CallError as error:
        raise FileError(f"cannot save it: {error}") from None


def loads(text: str | bytes) -> Any:
    """Reads the YAML or JSON that `dumps` gives."""
    _define_data_classes()
    return _native.loads(
        text.encode(errors="surrogatepass") if isinstance(text, str) else memoryview(text).tobytes()
    )


@functools.lru_cache(maxsize=256)
def unpickle(text: str) -> Any:
    """A worker gets the same kernel with each of its tasks, and should compile it once."""
    return loads(text)


def _encoded(path: Path) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise FileError(f"{path!r} is not the name of a file")
    return encoded


def _record_class(record: _native.RecordType, annotations: tuple[Any, ...]) -> Any:
    if record.identity == Quantized._record().identity:
        return Quantized
    cls = _records.record_class(record)
    cls.__annotations__ = {name: each for name, each in zip(record.fields, annotations, strict=True) if each}
    return cls


def _applied(origin: object, arguments: tuple[Any, ...] | None) -> object:
    return origin if arguments is None else Applied(origin, arguments)


def _define_data_classes() -> None:
    """A class is defined on first use, and a file's data types must find those that they equal."""
    for cls in Data.__subclasses__():
        with contextlib.suppress(Error):  # It may name a class that comes later.
            defined_name(cls)


def _rebuilt(kind: str, *parts: Any) -> Any:
    """Called by the extension, for each compile-time value that was loaded."""
    match kind:
        case "module":
            return Module(*parts)
        case "function":
            return _kernel_of(parts[0], parts[0].name)
        case "ellipsis":
            return ...
        case "type_var":
            name, number = parts
            kinds: Any = KINDS
            return TypeVar(name, None if number is None else kinds[number])
        case "generic":
            return _applied(_GENERICS[parts[0]], parts[1])
        case "data":
            cls, constructor, arguments = parts
            return getattr(cls, constructor) if constructor else _applied(cls, arguments)
        case "tensor":
            return TensorType(*parts)
        case "quantized":
            return QuantizedType(*parts)
        case "import":
            return importlib.import_module(*parts)
        case "class":
            return _record_class(*parts)
    raise FileError("the file holds a value that Python has no object for")
