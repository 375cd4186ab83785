"""Writes python/nybble/__init__.pyi, from the built package. Run it after adding a public name.

Most of `ny`'s names come from stdlib/ as the program runs, where editors and type checkers cannot see them.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import nybble

STUB = Path(__file__).parents[1] / "python" / "nybble" / "__init__.pyi"

IMPORTS = """\
# Written by tools/write_stubs.py.
from collections.abc import Callable
from typing import Any, Generic, ParamSpec

"""

PRELUDE = """
__version__: str
linalg: Any
newaxis: None
ops: Any
torch: Any

_P = ParamSpec("_P")

class _Function(Kernel, Generic[_P]):
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...  # type: ignore[override]

def _library(function: Callable[_P, Any]) -> _Function[_P]: ...

# These stand in annotations too, where a type checker takes no variable but one of type Any.
"""


def function_stub(name: str, kernel: Any) -> str:
    parameters = [
        each.replace(annotation=Any, default=each.default if is_literal(each.default) else ...)
        for each in inspect.signature(kernel).parameters.values()
    ]
    parameters.append(inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Any))
    header = str(inspect.Signature(parameters, return_annotation=Any)).replace("Ellipsis", "...")
    docstring = f'"""{kernel.__doc__}\n"""' if "\n" in kernel.__doc__ else f'"""{kernel.__doc__}"""'
    return f"@_library\ndef {name}{header}:\n{textwrap.indent(docstring, '    ')}\n"


def is_literal(value: object) -> bool:
    return value is inspect.Parameter.empty or type(value) in (bool, int, float, str, type(None))


def stub_text() -> str:
    source = ast.parse(STUB.with_suffix(".py").read_text())
    imports = [node for node in source.body if isinstance(node, ast.ImportFrom)]
    for node in imports:
        node.names = [ast.alias(each.name, each.name) for each in node.names if each.name in dir(nybble)]
    text = IMPORTS + "".join(ast.unparse(node) + "\n" for node in imports if node.names) + PRELUDE
    declared = {"newaxis", *(each.name for node in imports for each in node.names)}
    rest = {name: getattr(nybble, name) for name in dir(nybble) if name not in declared}
    functions = {name: value for name, value in rest.items() if isinstance(value, nybble.Kernel)}
    text += "".join(f"{name}: Any\n" for name in rest if name not in functions)
    text += "".join("\n" + function_stub(name, kernel) for name, kernel in functions.items())
    exported = textwrap.fill(", ".join(f'"{name}"' for name in nybble.__all__), 104)
    return f"{text}\n__all__ = [  # noqa: RUF022\n{textwrap.indent(exported, '    ')}\n]  # fmt: skip\n"


if __name__ == "__main__":
    STUB.write_text(stub_text())
    for command in ["format"], ["check", "--fix"]:
        subprocess.run([sys.executable, "-m", "ruff", *command, "--quiet", STUB], check=True)
