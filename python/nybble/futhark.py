"""Calls any library that has Futhark's C API, whether Futhark or nybble built it."""

import collections
import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

from ._native import CallError

# isort: split
from . import _futhark
from ._futhark import ArrayType, EntryPoint, Handle, Manifest, OpaqueType

__all__ = [
    "ArrayType",
    "Donated",
    "Entry",
    "EntryPoint",
    "Handle",
    "Library",
    "Manifest",
    "OpaqueType",
    "Variant",
    "load",
]


@dataclasses.dataclass(frozen=True, init=False)
class Variant:
    """A value of a sum type, such as `Variant("circle", 2.0)`. It matches `Variant("circle", (r,))`."""

    name: str
    payload: tuple[Any, ...]

    def __init__(self, name: str, *payload: object) -> None:
        vars(self).update(name=name, payload=payload)


@dataclasses.dataclass(frozen=True)
class Donated:
    """A tensor that an entry which consumes it may overwrite. Any other is copied first."""

    tensor: object


class Entry:
    """An entry point. Several outputs come as a tuple."""

    def __init__(self, library: _futhark.Library, name: str, point: EntryPoint) -> None:
        self._library = library
        self.__name__ = name
        self.__doc__ = point.doc or None
        inputs = ", ".join(f"{port.name}: {'*' * port.unique}{port.type}" for port in point.inputs)
        outputs = ", ".join(port.type for port in point.outputs)
        self.type = point.nybble.signature if point.nybble else f"({inputs}) -> {outputs}"

    def __call__(self, *arguments: object, keep: bool = False) -> Any:
        """With `keep`, each output but a scalar stays in the library, as a `Handle`."""
        return self._library.call(self.__name__, arguments, keep)

    def __repr__(self) -> str:
        return f"<futhark entry {self.__name__}{self.type}>"


class Library:
    """A loaded library. Its entry points are its attributes, and also its items."""

    def __init__(self, library: _futhark.Library) -> None:
        self._library = library
        self.manifest = library.manifest
        self._entries = {
            name: Entry(library, name, point) for name, point in self.manifest.entry_points.items()
        }

    def hold(self, type: str, value: object) -> Handle:
        """Copies a value into the library once, for many calls. `type` is a key of `manifest.types`."""
        return self._library.hold(type, value)

    def restore(self, type: str, data: bytes | bytearray | memoryview) -> Handle:
        """The reverse of `Handle.store`."""
        return self._library.restore(type, bytes(memoryview(data)))

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            raise CallError(f"the library has no entry {name!r}; it has: {', '.join(self._entries)}")
        return self._entries[name]

    def __getattr__(self, name: str) -> Entry:
        entries: dict[str, Entry] = vars(self).get("_entries", {})
        if name not in entries:
            raise AttributeError(f"the library has no entry {name!r}; it has: {', '.join(entries)}")
        return entries[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._entries]


def load(
    manifest_path: str | os.PathLike[str],
    library_path: str | os.PathLike[str] | None = None,
    *,
    threads: int = 0,
    device: str = "",
    cache_file: str | os.PathLike[str] = "",
    tuning: Mapping[str, int] | None = None,
) -> Library:
    """Loads a library. The default is `STEM.so` or `libSTEM.so`, beside the manifest."""
    paths = os.fspath(manifest_path), os.fspath(library_path or "")
    return Library(_futhark.Library.load(*paths, threads, device, os.fspath(cache_file), dict(tuning or {})))


@functools.cache
def _record_class(key: str, fields: tuple[str, ...]) -> Any:
    make: Any = collections.namedtuple
    cls = make("Record", fields, rename=True)
    cls.__name__ = cls.__qualname__ = key if key.isidentifier() else "Record"
    cls._futhark_fields = fields
    return cls
