"""Follows a page of the manual as a reader would: from the top, in a folder of its own.

python          Runs, with the names of the page's earlier blocks.
pycon           Likewise, and must print what is shown. `...` stands for any text.
sh              Each line must succeed. One that starts with `.venv/` runs in the checkout.
console         Each command must print what is shown.
python error    Source that nybble must refuse with its heading's code, and the words of its last line.
diff            A change to a copy of nybble's sources, which `make build` then builds.
text            No example: a diagram or a formula.

A block whose first line is a comment with a file's name is that file. If an earlier block wrote the file, it
must have this text; otherwise it is saved, for a later block to use. Any other block fails.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
import types
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from markdown_it import MarkdownIt

import nybble as ny
from bench.__main__ import parse_options
from built import ROOT
from patched_build import PatchedBuild

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")
COMMAND = re.compile(r"^(\$ |>>> |\.venv/|[A-Z_]+=|(make|nybble|pip|python|import) )", re.MULTILINE)
ERROR_PRELUDE = "import nybble as ny\nfrom nybble import List, Option, f32, i32\n"


class Block(NamedTuple):
    language: str
    text: str
    line: int
    heading: str


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks_of(page):
    tokens, heading = tokens_of(page), ""
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[at + 1].content
        elif token.type in ("fence", "code_block"):
            yield Block(token.info, token.content, token.map[0] + 1, heading)


class Reader:
    """It works in the current folder. `program` must be in `sys.modules`, as a script's module is."""

    def __init__(self, program: types.ModuleType):
        self.names = vars(program)
        self.unused_files = []
        self.build = PatchedBuild()

    def follow(self, page):
        actions = {
            "python": self.run_python,
            "pycon": self.run_prompts,
            "sh": self.run_script,
            "console": self.run_console,
            "python error": self.compile_fault,
            "diff": lambda block: self.build.apply(block.text),
            "text": self.pass_over,
        }
        for block in blocks_of(page):
            print(f"{page.name}:{block.line}")  # A failure's output then ends with its place.
            self.unused_files = [path for path in self.unused_files if path.stem not in block.text]
            if named := FILE_NAME.match(block.text):
                self.save_or_compare(Path(named[1]), block.text, named.end())
            else:
                assert block.language in actions, "this block would not be run"
                actions[block.language](block)
        assert not self.unused_files

    def save_or_compare(self, path, text, body):
        if path.exists():
            assert path.read_text() == text[body:]
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        # CMake finds its own file.
        self.unused_files.append(Path("cmake") if path.name == "CMakeLists.txt" else path)

    def pass_over(self, block):
        assert not COMMAND.search(block.text), "a command belongs in an `sh` or `console` block"

    def run_python(self, block):
        path = Path(f"line_{block.line}.py").absolute()  # A kernel needs its source in a file.
        path.write_text(block.text)
        exec(compile(block.text, path, "exec"), self.names)

    def run_prompts(self, block):
        test = doctest.DocTestParser().get_doctest(block.text, {}, "the block", None, block.line)
        test.globs = self.names
        failed, attempted = doctest.DocTestRunner(None, False, doctest.ELLIPSIS).run(test, clear_globs=False)
        assert attempted and not failed

    def run_script(self, block):
        for command in block.text.replace("\\\n", "").splitlines():
            done = self.shell(command)
            assert done.returncode == 0, done.stdout

    def run_console(self, block):
        before, *steps = re.split(r"^\$ (.*)\n", block.text, flags=re.MULTILINE)
        assert steps and not before
        for command, shown in zip(steps[::2], steps[1::2], strict=True):
            done = self.shell(command)
            assert doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS), done.stdout
            assert done.returncode == 0 or (done.returncode == 1 and shown)

    def compile_fault(self, block):
        source, words = block.text.rstrip("\n").rsplit("\n# ", 1)
        with (
            pytest.raises((ny.CompileError, ny.CompileWarning), match=re.escape(words)) as caught,
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("error")
            ny.compile(ERROR_PRELUDE + source)
        assert re.findall(r"(?:error|warning)\[([a-z-]+)\]", str(caught.value)) == [block.heading.strip("`")]

    def shell(self, command):
        if command.startswith("make "):
            self.make(*shlex.split(command, comments=True)[1:])
            return subprocess.CompletedProcess(command, 0, "")
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
        options["cwd"] = ROOT if command.startswith(".venv/") else None
        environment = os.environ | self.build.environment
        return subprocess.run(["bash", "-o", "pipefail", "-c", command], env=environment, **options)

    def make(self, target, *settings):
        """These tests run under `make`, and its other targets take hours, so only the words are checked."""
        makefile = (ROOT / "Makefile").read_text()
        assert re.search(rf"^{target}:", makefile, re.MULTILINE)
        for name, value in (setting.split("=", 1) for setting in settings):
            assert f"$({name})" in makefile
            if name == "BENCH":
                with mock.patch.object(sys, "argv", ["bench", *shlex.split(value)]):
                    parse_options()
        if target == "build":
            self.build.make()
