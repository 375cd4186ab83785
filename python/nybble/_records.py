"""Records are `typing.NamedTuple` classes in Python, and cross in both directions."""

import collections
import sys
import weakref
from typing import Any

from ._capture import evaluate_annotations
from ._native import RecordType

# A class keeps its record alive, and so the address that is its identity.
_types: weakref.WeakKeyDictionary[type, RecordType] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def is_record_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def record_type(cls: Any) -> RecordType:
    record = _types.get(cls)
    if record is None:
        names = dict(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        declaring = next(base for base in cls.__mro__ if "_fields" in vars(base))
        annotations = evaluate_annotations(declaring.__annotations__, names, f"class {cls.__name__}")
        record = RecordType(
            cls.__name__,
            cls._fields,
            [annotations.get(field) for field in cls._fields],
            getattr(cls, "_field_defaults", {}).values(),
        )
        record = _types.setdefault(cls, record)
        _classes[record.identity] = cls
    return record


def record_class(record: RecordType) -> Any:
    cls = _classes.get(record.identity)
    if cls is None:  # It was declared in source text.
        make: Any = collections.namedtuple
        cls = make(record.name, record.fields, rename=True, defaults=record.defaults)
        _types[cls] = record
        cls = _classes.setdefault(record.identity, cls)
    return cls


def make_record(record: RecordType, items: list[object]) -> Any:
    return tuple.__new__(record_class(record), items)
