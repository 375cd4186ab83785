"""What the tests of built libraries share."""

import functools
import os
import platform
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import nybble as ny

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests" / "libraries"
PROGRAM = ROOT / "build" / "nybble"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
ON_X86 = platform.machine() == "x86_64"

_scratch = tempfile.TemporaryDirectory()


def run(*command, data=b"", cwd=None, **environment):
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        input=data,
        capture_output=True,
        cwd=cwd,
        env=os.environ | environment,
    )
    assert done.returncode == 0, (done.stdout[-2000:] + done.stderr[:4000]).decode(errors="replace")
    return done.stdout


@functools.cache
def module(name):
    return ny.compile((SOURCES / f"{name}.ny").read_text(), f"{name}.ny")


@functools.cache
def folder_of(name):
    """Where tests/libraries/NAME.ny is built, once for all tests."""
    folder = Path(_scratch.name) / name
    ny.build(module(name), folder / name)
    return folder


def load(name):
    return ny.futhark.load(folder_of(name) / f"{name}.json")


def layer_inputs(m, n, k):
    """Small integers, so that every order of summing gives the same bits."""
    rng = np.random.default_rng([m, n, k])
    return [rng.integers(-6, 7, shape).astype(np.float32) for shape in [(m, k), (n, k), (n,)]]
