"""The annotations that are made by indexing, other than tensor types; and references."""

from dataclasses import dataclass
from typing import Any

from ._dtypes import TensorType, TypeVar, _Annotation
from ._native import Error


@dataclass(frozen=True)
class Applied(_Annotation):
    """A generic type with its arguments: `List[f32]`, `ny.Ref[T]`, `ny.Data[T]`."""

    origin: Any
    arguments: tuple[Any, ...]

    @staticmethod
    def of(origin: Any, arguments: object) -> "Applied":
        return Applied(origin, arguments if isinstance(arguments, tuple) else (arguments,))

    def __getitem__(self, arguments: object) -> object:
        """Used as an alias, it takes an argument for each of its type variables."""
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        variables = list(dict.fromkeys(_variables_in(self)))
        if len(variables) != len(given):
            raise Error(f"{self!r} takes {len(variables)} type arguments, but got {len(given)}")
        return _substituted(self, dict(zip(variables, given, strict=True)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.origin, name)

    def __call__(self, *arguments: object) -> Any:
        return self.origin(*arguments)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self.origin,)

    def __repr__(self) -> str:
        return f"{self.origin.__name__}[{', '.join(map(repr, self.arguments))}]"


def _parts(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, TensorType):
        return (annotation.element,)
    return annotation.arguments if isinstance(annotation, Applied) else getattr(annotation, "__args__", ())


def _variables_in(annotation: object) -> list[TypeVar]:
    if isinstance(annotation, TypeVar):
        return [annotation]
    return [variable for part in _parts(annotation) for variable in _variables_in(part)]


def _substituted(annotation: Any, values: dict[TypeVar, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return values[annotation]
    parts = tuple(_substituted(part, values) for part in _parts(annotation))
    if isinstance(annotation, TensorType):
        return TensorType(parts[0], annotation.axes)
    if isinstance(annotation, Applied):
        return Applied(annotation.origin, parts)
    if not parts:
        return annotation
    return (
        tuple[parts] if annotation.__origin__ is tuple else annotation.__origin__[list(parts[:-1]), parts[-1]]  # type: ignore[valid-type]
    )


class Generic:
    __slots__ = ()

    def __class_getitem__(cls, arguments: object) -> Applied:
        return Applied.of(cls, arguments)


class Ref(Generic):
    """A mutable cell, read and written as `.value`. It lives inside one call of a kernel."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class Unique(Generic):
    """`ny.Unique[f32["n"]]` marks a parameter as consumed: the kernel may overwrite the tensor passed."""


class ForAll(Generic):
    """`ny.ForAll[T, Callable[[T], T]]` is the type of a function that is itself generic."""
