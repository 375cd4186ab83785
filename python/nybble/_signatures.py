"""What `inspect.signature` and `help` show of a kernel."""

import ast
import inspect
from typing import Any

from . import _native

_Parameter = inspect.Parameter


class _Written(str):
    """An expression that only the compiler evaluates, shown as it was written."""

    def __repr__(self) -> str:
        return str(self)


class SignatureOfInstances:
    """A property would also be taken for the signature of the class."""

    def __get__(self, kernel: Any, owner: type | None = None) -> inspect.Signature | None:
        if kernel is None:
            return None
        function = getattr(kernel, "__wrapped__", None)
        return inspect.signature(function) if function else _signature_of(kernel._define())


def _signature_of(definition: _native.Definition) -> inspect.Signature:
    header = ast.parse(f"def _{definition.declaration}: pass").body[0]
    assert isinstance(header, ast.FunctionDef)
    given = header.args
    kinds: list[Any] = [_Parameter.POSITIONAL_ONLY] * len(given.posonlyargs)
    kinds += [_Parameter.POSITIONAL_OR_KEYWORD] * len(given.args)
    defaults = [None] * (len(kinds) - len(given.defaults)) + given.defaults
    rows = [
        *zip(given.posonlyargs + given.args, kinds, defaults, strict=True),
        *([(given.vararg, _Parameter.VAR_POSITIONAL, None)] if given.vararg else []),
        *zip(
            given.kwonlyargs,
            [_Parameter.KEYWORD_ONLY] * len(given.kwonlyargs),
            given.kw_defaults,
            strict=True,
        ),
    ]
    return inspect.Signature(
        [
            _Parameter(each.arg, kind, default=_value(default), annotation=_value(each.annotation))
            for each, kind, default in rows
        ],
        return_annotation=_value(header.returns),
    )


def _value(expression: ast.expr | None) -> object:
    if expression is None:
        return _Parameter.empty
    try:
        return ast.literal_eval(expression)
    except ValueError:
        text = ast.unparse(expression)
        dtypes = {each.name: each for each in _native.built_in_dtypes()}
        return dtypes.get(text.removeprefix("ny."), _Written(text))
