"""A part of the extension, which importing `_native` makes."""

import os
from collections.abc import Sequence
from typing import Any

class TrueType:
    dtype: str
    shape: list[str]

class Port:
    name: str
    type: str
    unique: bool

class EntryNotes:
    signature: str
    inputs: list[TrueType]
    outputs: list[TrueType]

class EntryPoint:
    cfun: str
    inputs: list[Port]
    outputs: list[Port]
    tuning_params: list[str]
    attributes: list[str]
    doc: str
    nybble: EntryNotes | None

class ArrayType:
    ctype: str
    elemtype: str
    rank: int
    new: str
    free: str
    values: str
    shape: str
    new_raw: str
    values_raw: str
    index: str

class Field:
    name: str
    type: str
    project: str

class RecordForm:
    new: str
    fields: list[Field]

class Constructor:
    name: str
    payload: list[str]
    construct: str
    destruct: str

class SumForm:
    variant: str
    variants: list[Constructor]

class ArrayForm:
    elemtype: str
    rank: int
    index: str
    shape: str
    new: str
    set: str
    zip: str
    fields: list[Field]

class OpaqueType:
    ctype: str
    free: str
    store: str
    restore: str
    record: RecordForm | None
    sum: SumForm | None
    array: ArrayForm | None
    doc: str

class Manifest:
    backend: str
    version: str
    generation: int
    entry_points: dict[str, EntryPoint]
    types: dict[str, ArrayType | OpaqueType]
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
