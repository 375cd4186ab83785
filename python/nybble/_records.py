"""Records are `typing.NamedTuple` classes in Python, and cross in both directions."""

import collections
import sys
from typing import Any

from ._capture import evaluate_annotations
from ._native import RecordType

_types: dict[type, RecordType] = {}
_classes: dict[int, Any] = {}


def is_record_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def record_type(cls: Any) -> RecordType:
    if cls not in _types:
        names = dict(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        declaring = next(base for base in cls.__mro__ if "_fields" in vars(base))
        annotations = evaluate_annotations(declaring.__annotations__, names, f"class {cls.__name__}")
        record = RecordType(
            cls.__name__,
            cls._fields,
            [annotations.get(field) for field in cls._fields],
            getattr(cls, "_field_defaults", {}).values(),
        )
        _remember(cls, record)
    return _types[cls]


def record_class(record: RecordType) -> Any:
    if record.identity not in _classes:  # It was declared in source text.
        _remember(
            collections.namedtuple(record.name, record.fields, rename=True, defaults=record.defaults), record
        )
    return _classes[record.identity]


def make_record(record: RecordType, items: list[object]) -> Any:
    return tuple.__new__(record_class(record), items)


def _remember(cls: type, record: RecordType) -> None:
    _classes.setdefault(_types.setdefault(cls, record).identity, cls)
