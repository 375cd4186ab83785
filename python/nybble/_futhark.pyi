"""A part of the extension, which importing `_native` makes."""

import os
from collections.abc import Sequence
from typing import Any, Final

class TrueType:
    dtype: Final[str]
    shape: Final[list[str]]

class Port:
    name: Final[str]
    type: Final[str]
    unique: Final[bool]

class EntryNotes:
    signature: Final[str]
    inputs: Final[list[TrueType]]
    outputs: Final[list[TrueType]]

class EntryPoint:
    cfun: Final[str]
    inputs: Final[list[Port]]
    outputs: Final[list[Port]]
    tuning_params: Final[list[str]]
    attributes: Final[list[str]]
    doc: Final[str]
    nybble: Final[EntryNotes | None]

class ArrayType:
    ctype: Final[str]
    elemtype: Final[str]
    rank: Final[int]
    new: Final[str]
    free: Final[str]
    values: Final[str]
    shape: Final[str]
    new_raw: Final[str]
    values_raw: Final[str]
    index: Final[str]

class Field:
    name: Final[str]
    type: Final[str]
    project: Final[str]

class RecordForm:
    new: Final[str]
    fields: Final[list[Field]]

class Constructor:
    name: Final[str]
    payload: Final[list[str]]
    construct: Final[str]
    destruct: Final[str]

class SumForm:
    variant: Final[str]
    variants: Final[list[Constructor]]

class ArrayForm:
    elemtype: Final[str]
    rank: Final[int]
    index: Final[str]
    shape: Final[str]
    new: Final[str]
    set: Final[str]
    zip: Final[str]
    fields: Final[list[Field]]

class OpaqueType:
    ctype: Final[str]
    free: Final[str]
    store: Final[str]
    restore: Final[str]
    record: Final[RecordForm | None]
    sum: Final[SumForm | None]
    array: Final[ArrayForm | None]
    doc: Final[str]

class Manifest:
    backend: Final[str]
    version: Final[str]
    generation: Final[int]
    entry_points: Final[dict[str, EntryPoint]]
    types: Final[dict[str, ArrayType | OpaqueType]]
    @staticmethod
    def read(path: str | os.PathLike[str]) -> Manifest: ...
    @staticmethod
    def parse(json: str, name: str = "<manifest>") -> Manifest: ...
    def to_json(self, *, newest: bool = False) -> str: ...
    def cpp_bindings(self, name: str) -> str: ...
    def types_in_order(self) -> list[str]: ...

class Handle:
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def value(self) -> Any: ...
    def store(self) -> bytes: ...
    def free(self) -> None: ...
    def at(self, index: Sequence[int]) -> Any: ...
    def set(self, index: Sequence[int], element: object) -> None: ...

class Library:
    @staticmethod
    def load(
        manifest: str, library: str, threads: int, device: str, cache_file: str, tuning: dict[str, int]
    ) -> Library: ...
    @property
    def manifest(self) -> Manifest: ...
    def call(self, entry: str, arguments: tuple[object, ...], keep: bool) -> Any: ...
    def hold(self, type: str, value: object) -> Handle: ...
    def restore(self, type: str, data: bytes) -> Handle: ...

def build(
    kernels: list[Any],
    path: str,
    target: str,
    prefix: str,
    newest_manifest: bool,
    sizes: list[dict[str, int]],
    compiler: str,
    sources_only: bool,
    needs_all: bool,
) -> tuple[list[str], list[str], list[str]]: ...
