"""Source as people save it, through the decorator, `ny.compile` and the command line; and notebooks."""

import runpy
import unicodedata

import numpy as np
import pytest

import nybble as ny
from checkpoint_files import nybble
from processes import python

CLEAN = '''\
import nybble as ny
from nybble import f32

LIMIT = 2.0


@ny.kernel
def scaled(x: f32["n"], gain: f32 = 3.0):
    """Clips.

    And scales.
    """
    if gain > 0:
        x = ny.clip(x, -LIMIT, LIMIT)
    return x * gain
'''
X = np.array([1, -5, 0.5], np.float32)
EXPECTED = [3, -6, 1.5]

MAIN = """

def load(path):
    with open(path) as file:
        return {"text": file.read()}


class Report:
    def show(self, result):
        print(f"{result!r:>20}", load(__file__))


def main():
    Report().show(scaled(np.ones(3, np.float32)))


if __name__ == "__main__":
    import sys

    sys.exit(main())
"""

TEXTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Notepad": "\ufeff" + CLEAN.replace("    ", "\t").replace("\n", "\r\n").rstrip(),
    "tabs": CLEAN.replace("    ", "\t"),
    "two spaces": CLEAN.replace("    ", "  "),
    "trailing blanks": CLEAN.replace("\n", " \t\n") + "\f\n    ",
    "header": '#!/usr/bin/env python\n# -*- coding: utf-8 -*-\n"""Größen, 大小."""\n' + CLEAN,
    "comments": CLEAN.replace("    return", "# At the margin: \u201cé\u201d 🙂 it's\n    return"),
    "names": CLEAN.replace("gain", "größe").replace("LIMIT", "上限"),
    "names that Python normalises": CLEAN.replace("gain", "\u00b5").replace("LIMIT", "\ufb01n"),
    "decomposed names": unicodedata.normalize("NFD", CLEAN.replace("gain", "größe").replace("LIMIT", "é")),
    "no alias": CLEAN.replace(" as ny", "").replace("ny.", "nybble."),
    "another alias": CLEAN.replace("as ny", "as nb").replace("ny.", "nb."),
    "renamed members": CLEAN.replace("import f32", "import f32 as F, clip as limited, kernel")
    .replace(": f32", ": F")
    .replace("ny.clip", "limited")
    .replace("@ny.", "@"),
    "star": CLEAN.replace("import nybble as ny\n", "").replace("import f32", "import *").replace("ny.", ""),
    "postponed annotations": "from __future__ import annotations\n" + CLEAN,
    "a script": "import numpy as np\n" + CLEAN + MAIN,
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_file_means_the_same_however_it_is_saved(text, tmp_path):
    path = tmp_path / "mes kernels é.py"
    path.write_bytes(text.encode())
    for kernel in runpy.run_path(str(path))["scaled"], ny.compile(text).scaled:
        assert kernel(X).tolist() == EXPECTED
        assert kernel.type.endswith(": f32) -> f32[n]")
        assert kernel.__doc__.split() == ["Clips.", "And", "scales."]
    np.save(tmp_path / "x.npy", X)
    nybble("run", path, "scaled", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == EXPECTED


def test_a_keyword_is_the_name_that_python_passes():
    kernel = ny.compile("def f(\u00b5):\n    '\u00b5m'\n    return \u00b5 + 1").f
    assert (eval("kernel(\u00b5=1)", {"kernel": kernel}), kernel.__doc__) == (2, "\u00b5m")


def test_other_encodings(tmp_path):
    path = tmp_path / "kernels.py"
    path.write_bytes(("# coding: latin-1\n" + CLEAN.replace("gain", "größe")).encode("latin-1"))
    assert runpy.run_path(str(path))["scaled"](X).tolist() == EXPECTED
    assert "save it as UTF-8" in nybble("check", path, status=1)
    path.write_bytes(CLEAN.encode("utf-16"))
    assert "save it as UTF-8" in nybble("check", path, status=1)


def test_only_what_is_plainly_for_python_is_left_out():
    script = "import numpy as np\n" + CLEAN + MAIN
    module = ny.compile(script + "def helper(x): return x + 1\n")
    assert [each.__name__ for each in module] == ["scaled", "helper"]
    assert ny.loads(ny.dumps(module)).scaled(X).tolist() == EXPECTED
    assert ny.compile("def f(x): return x\ndef main():\n    print(f(1))").f(1) == 1
    for text, message in [
        (script + "@ny.kernel\ndef user(x): return load(x)\n", "`with`"),
        (script + "def wrong(x: f32[2], y: f32[3]): return x + y\n", f":{script.count(chr(10)) + 1}:.*shape"),
        (script + "if np:\n    LIMIT = 3\n", "top level"),
        (script.replace("@ny.kernel\n", ""), "`with`"),
    ]:
        with pytest.raises(ny.CompileError, match=message):
            ny.compile(text)


def test_each_closure_has_its_own_values():
    def make(gain, dtype):
        @ny.kernel
        def inner(x):
            return x * gain

        @ny.kernel
        def outer(x: dtype["n"]):
            # fmt: off
            assert len(x) > 0, """a string that runs
to the margin"""
            # fmt: on
            return inner(x) + gain

        return outer

    first, second = make(2, ny.f32), make(5, ny.i32)
    assert second(np.array([1], np.int32)).tolist() == [10]
    assert first(X).tolist() == [4, -8, 3]


NOTEBOOK = r'''
import warnings
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance(colors="nocolor")

def cell(text):
    """Gives its value, or its error; and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        done = shell.run_cell(text, store_history=True)
    return done.error_in_exec or done.result, *(str(each.message) for each in caught)

cell("import numpy as np, nybble as ny\nfrom typing import NamedTuple\nx = np.ones(2, np.float32)\nGAIN = 2")
HELPER = "%precision 3\n@ny.kernel\ndef helper(x: ny.f32['n']):\n\treturn x * GAIN + {}"
USER = "@ny.kernel\ndef user(x):\n    return helper(x).sum()\nuser(x)"
cell(HELPER.format(0))
assert cell(USER) == cell(USER) == (4,)
assert cell(HELPER.format(0)) == (None,)

# An edit takes effect in the kernel itself, and one that has read the old text says so once.
value, warning = cell(HELPER.format(1) + "\nhelper(x)[0]")
assert value == 3 and "'user' keeps the earlier 'helper'" in warning
assert cell("user(x)") == (4,)
assert cell(USER) == (6,)
assert ["'GAIN'" in each for each in cell("GAIN = 3")[1:]] == [True, False]
cell(HELPER.format(1))
assert cell(USER) == (8,)

(error,) = cell("x = x\n@ny.kernel\ndef wrong(x):\n    return x + missing\nwrong(x)")
assert ":4:16: error[unknown-name]" in str(error)
assert cell("missing = 1\nwrong(x)[0]") == (2,)
assert cell("%%capture\n@ny.kernel\ndef quiet(x):\n    return -x\n") == (None,)
assert cell("quiet(x)[0]") == (-1,)
assert "a plain cell" in str(*cell("%%time\n@ny.kernel\ndef timed(x):\n    return x\n"))

CLASSES = """
class Pair(NamedTuple):
    {0}: ny.f32

class Box(ny.Data):
    class Full:
        {0}: Pair

class Layer:
    @ny.kernel
    def box(self, x):
        return Box.Full(Pair(x.sum()))

made = Layer().box(x)
isinstance(made, Box.Full), isinstance(made.{0}, Pair), made.{0}.{0}
"""
assert cell(CLASSES.format("first")) == cell(CLASSES.format("second")) == ((True, True, 2),)
'''


def test_a_notebook(tmp_path):
    pytest.importorskip("IPython")
    python("-c", NOTEBOOK, IPYTHONDIR=str(tmp_path))
