"""What editors, type checkers and `help` see of the package."""

import ast
import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nybble as ny
from processes import environment, python
from tools.write_stubs import STUB, stub_text

ROOT = Path(__file__).parents[2]


def statements(text):
    """Whatever their order and layout."""
    found = set()
    for node in ast.parse(text).body:
        if isinstance(node, ast.ImportFrom):
            found |= {(node.module, each.name) for each in node.names}
        else:
            found.add(" ".join(sorted(ast.unparse(node).replace("]", ",").replace("[", " ").split())))
    return found


def test_the_stub_is_up_to_date():
    assert statements(STUB.read_text()) == statements(stub_text()), "run tools/write_stubs.py"


NOT_FAULTS = [
    # stubtest misreads nanobind's functions and classes, `Final`, `functools.cache` and a quoted union.
    r"is not a function|staticmethod but|disjoint base|metaclass differs|__nb_enum__|__init__ .* \*args",
    r"read-only at runtime|_record_class is inconsistent|Operand is not",
    # Every kernel takes `out`, only kernels have `ny.ops`, and this method only raises.
    r'runtime does not have parameter "out"|nybble.ops |Quantized.__array__ ',
    # Private modules in Python, which have no stubs; and what is not imported.
    r"^nybble\.(_(?!native|futhark)|libnybble)|(_native_checkpoint|torch) failed to import",
]
# Without the frameworks, which would take most of its time.
STUBTEST = "import sys, mypy.stubtest; sys.modules.update(torch=None, jax=None); mypy.stubtest.main()"
STUBTEST_CONFIG = """
[mypy]
[mypy-jax.*,torch.*]
follow_imports = skip
follow_imports_for_stubs = True
[mypy-nybble.torch,nybble._jax_tracing,nybble._torch_tracing]
ignore_errors = True
"""


def test_the_stubs_agree_with_the_package(tmp_path):
    (tmp_path / "mypy.ini").write_text(STUBTEST_CONFIG)
    done = subprocess.run(
        [sys.executable, "-c", STUBTEST, "nybble", "--concise", "--mypy-config-file", "mypy.ini"],
        env=environment(MYPYPATH=str(ROOT / "python")),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "nybble._native.Tensor" in done.stdout, done.stdout + done.stderr
    faults = [line for line in done.stdout.splitlines() if not re.search("|".join(NOT_FAULTS), line)]
    assert not faults, "\n".join(faults)


def test_the_librarys_classes_are_listed():
    text = "".join(path.read_text() for path in ROOT.glob("stdlib/*.ny"))
    assert set(re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE)) <= set(dir(ny))


def public_members(owner, path):
    names = getattr(owner, "__all__", None) if inspect.ismodule(owner) and owner is not ny else None
    for name in names or dir(owner):
        value = getattr(owner, name)
        if not name.startswith("_") and (callable(value) or inspect.ismodule(value)):
            yield f"{path}.{name}", value
            if inspect.ismodule(value) and owner is ny:
                yield from public_members(value, f"{path}.{name}")


def test_every_public_name_has_help():
    members = dict(public_members(ny, "ny"))
    assert len(members) > 200
    assert [name for name, value in members.items() if not (value.__doc__ or "").strip()] == []
    page = pydoc.render_doc(ny.softmax, renderer=pydoc.plaintext)
    assert "softmax(x, axis=-1)" in page and "along an axis" in page


def test_signatures():
    @ny.kernel
    def decorated(x: ny.f32["n"], *, gain=2):
        return x * gain

    header = "(a: ny.f32['n'], /, b=(1, 2), *c, d=ny.pi, e=1 + 2) -> ny.f32['n']"
    source = f"import nybble as ny\ndef f{header}: return a"
    assert str(inspect.signature(decorated)) == "(x: f32['n'], *, gain=2)"
    assert str(inspect.signature(ny.compile(source).f)) == header
    assert inspect.signature(ny.zeros).parameters["dtype"].default == ny.f64
    assert list(inspect.signature(ny.loads(ny.dumps(decorated))).parameters) == ["x", "gain"]
    assert list(inspect.signature(ny.Kernel).parameters) == ["define"]


def test_a_star_import_leaves_pythons_own_names():
    script = "from nybble import *; print(f32, max(1, 2), softmax.__name__, bool(1))"
    assert python("-c", script).split() == ["f32", "2", "softmax", "True"]


def test_a_quantized_has_a_length_and_names_a_missing_part():
    q = ny.quantize(np.ones((3, 32), np.float32), "mxfp4")
    assert (len(q), len(q.T), [row.shape for row in q]) == (3, 32, [(32,)] * 3)
    for parts, message in [
        ((None, q.scale, "mxfp4"), "`qdata` must be a tensor"),
        ((q.qdata, None, "mxfp4"), "`scale` must be a tensor"),
        ((q.qdata, q.scale, None), "format"),
    ]:
        with pytest.raises(ny.CallError, match=message):
            ny.Quantized(*parts)
