"""libnybble with a few files changed: it compiles those, and links them with the rest of the build."""

import re
import shutil
from pathlib import Path

from built import ROOT, run

BUILD = ROOT / "build"


class PatchedBuild:
    """The changed sources lie in the current folder. A header may gain declarations, but change none."""

    def __init__(self):
        self.environment = {}
        self.objects = {}

    def apply(self, patch):
        if not Path("stdlib").exists():
            for folder in "src", "stdlib":
                shutil.copytree(ROOT / folder, folder, dirs_exist_ok=True)
        # Without the option, git holds a hunk with context on one side to an end of its file.
        run("git", "apply", "--unidiff-zero", data=patch.encode(), GIT_DIR="nowhere")

    def make(self):
        embedded = (BUILD / "generated/stdlib_files.inc").read_text()
        for path in changed("stdlib", "*.ny"):
            embedded = embedded.replace((ROOT / path).read_text(), path.read_text())
        stale = [path for path in changed("src", "*.cpp") if path not in self.objects]
        included = Path("src/stdlib_files.inc")
        if changed("stdlib", "*.ny") and not (included.exists() and included.read_text() == embedded):
            included.write_text(embedded)
            stale.append(Path("src/check/scope.cpp"))
        for path in stale:
            self.objects[path] = path.with_suffix(".o").absolute()
            options = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-Isrc", f"-I{ROOT / 'include'}"]
            run("clang++-22", *options, "-c", path, "-o", self.objects[path])
        self.link()

    def link(self):
        command = run("ninja", "-C", BUILD, "-t", "commands", "-s", "python/nybble/libnybble.so").decode()
        for path in self.objects:
            command = re.sub(rf"\S+/{path}\.o ", "", command)
        output = " ".join(map(str, ["-o", Path("libnybble.so").absolute(), *self.objects.values()]))
        command, count = re.subn(r"-o \S+", output, command)
        assert count == 1
        run("sh", "-c", command, cwd=BUILD)
        self.environment = {"LD_LIBRARY_PATH": str(Path.cwd())}


def changed(folder, pattern):
    paths = Path(folder).rglob(pattern)
    return [
        path for path in paths if not (ROOT / path).exists() or (ROOT / path).read_text() != path.read_text()
    ]
