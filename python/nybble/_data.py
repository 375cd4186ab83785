"""Data types are `ny.Data` classes in Python. Their values are held as compiled code holds them."""

import inspect
import sys
import threading
import weakref
from typing import Any, ClassVar

import numpy as np

from . import _native
from ._capture import evaluate_annotations
from ._generics import Applied, Generic
from ._native import CallError, CompileError, DataValue, Type

_MAX_SHOWN = 100

# A class keeps its name alive, and so the address that is its identity.
_classes: weakref.WeakValueDictionary[int, type["Data"]] = weakref.WeakValueDictionary()
_lock = threading.RLock()
# The classes that are being defined together, each as `define_data_classes` takes it.
_group: dict[type, tuple[object, ...]] = {}


class Data(Generic):
    """The base of data types. Each class nested in one is a constructor, whose annotations are its fields.

    ```python
    class List(ny.Data[T]):
        class Nil: pass
        class Cons:
            head: T
            tail: "List[T]"
    ```

    Values are immutable, and work with Python's `match`. A tensor is copied as it goes in or comes out.
    """

    __slots__ = ("_value",)
    __match_args__: ClassVar[tuple[str, ...]] = ()
    _value: DataValue
    _name: ClassVar[Type]
    _owner: ClassVar[type["Data"]]
    _constructors: ClassVar[list[type["Data"]]]
    _tag: ClassVar[int | None] = None
    # What `_define` still has to evaluate: the names in sight, and each constructor's annotations.
    _undefined: ClassVar[tuple[dict[str, Any], dict[str, dict[str, Any]]] | None] = None

    def __init_subclass__(cls, *, _is_made: bool = False) -> None:
        if _is_made:
            return
        if cls.__bases__ != (Data,):
            raise CompileError(f"class {cls.__name__}: a data type derives from ny.Data alone")
        inner = {name: each for name, each in vars(cls).items() if isinstance(each, type)}
        fields = {name: dict(inspect.get_annotations(each)) for name, each in inner.items()}
        _adopt(cls, _native.data_name(cls.__name__), fields)
        cls._undefined = (sys._getframe(1).f_locals, fields)

    def __init__(self, /, *values: object, **named: object) -> None:
        cls = type(self)
        if cls._tag is None:
            raise CallError(f"{cls.__name__} is a type; call one of its constructors")
        if named:
            rest = cls.__match_args__[len(values) :]
            if set(named) != set(rest):
                raise CallError(f"{cls.__qualname__} has the fields ({', '.join(cls.__match_args__)})")
            values += tuple(named[name] for name in rest)
        self._value = DataValue(defined_name(cls._owner), cls.__name__, values)

    def _fields(self) -> list[Any]:
        return [self._value.field(i) for i in range(len(self.__match_args__))]

    def __eq__(self, other: object) -> bool:
        pending: list[tuple[Any, Any]] = [(self, other)]
        while pending:
            a, b = pending.pop()
            if isinstance(a, Data | tuple):
                if not isinstance(b, type(a)) or (isinstance(a, tuple) and len(a) != len(b)):  # type: ignore[arg-type]
                    return False
                pending += zip(
                    *[each._fields() if isinstance(each, Data) else each for each in (a, b)], strict=True
                )
            elif np.shape(a) != np.shape(b) or not np.all(np.asarray(a == b)):
                return False
        return True

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), tuple(self._fields())

    def __repr__(self) -> str:
        return _shown(self, iter(range(_MAX_SHOWN)))


def _shown(value: object, budget: Any) -> str:
    if not isinstance(value, Data):
        return repr(value)
    if next(budget, None) is None:
        return "..."
    name = f"{value._owner.__name__}.{type(value).__name__}"
    return f"{name}({', '.join([_shown(field, budget) for field in value._fields()])})"


def _field(position: int) -> property:
    return property(lambda self: self._value.field(position))


def _adopt(cls: type[Data], name: Type, fields: dict[str, dict[str, Any]]) -> None:
    """Makes a subclass for each constructor."""
    cls._name, cls._owner, cls._constructors = name, cls, []
    for tag, (own_name, names) in enumerate(fields.items()):
        members = {
            "__slots__": (),
            "__module__": cls.__module__,
            "__qualname__": f"{cls.__qualname__}.{own_name}",
            "__match_args__": tuple(names),
            "_tag": tag,
        }
        made = type(
            own_name, (cls,), members | {each: _field(i) for i, each in enumerate(names)}, _is_made=True
        )
        cls._constructors.append(made)
        setattr(cls, own_name, made)
    _classes[name._identity] = cls


def defined_name(cls: type[Data]) -> Type:
    """Its annotations are evaluated on first use, since they may name classes that come later."""
    if cls._undefined is not None:
        with _lock:
            if cls._undefined is not None and cls not in _group:
                _define(cls, *cls._undefined)
    return cls._name


def _define(cls: type[Data], local: dict[str, Any], fields: dict[str, dict[str, Any]]) -> None:
    is_outermost = not _group
    _group[cls] = ()
    try:
        base = getattr(cls, "__orig_bases__", (Data,))[0]
        parameters = base.arguments if isinstance(base, Applied) else ()
        names = {**getattr(sys.modules.get(cls.__module__), "__dict__", {}), **local, cls.__name__: cls}
        evaluated = {}
        for constructor, annotations in fields.items():
            evaluated[constructor] = evaluate_annotations(
                annotations, names, f"class {cls.__name__}.{constructor}"
            )
            _native.capture(
                tuple(evaluated[constructor].values())
            )  # Brings the classes in them into the group.
        _group[cls] = (cls._name, parameters, evaluated)
        if is_outermost:
            _native.define_data_classes(list(_group.values()))
            for each in _group:
                each._undefined = None  # type: ignore[attr-defined]
    finally:
        if is_outermost:
            _group.clear()


def data_class(name: Type) -> type[Data]:
    """The class of a data type, which is made now if that was declared in source text."""
    with _lock:
        made = _classes.get(name._identity)
        if made is None:
            made = type(name.name, (Data,), {"__slots__": (), "__module__": "nybble"}, _is_made=True)
            _adopt(made, name, name.definition.constructors)
        return made


def make_data(identity: int, name: Type, tag: int, value: DataValue) -> Data:
    made = object.__new__((_classes.get(identity) or data_class(name))._constructors[tag])
    made._value = value
    return made
