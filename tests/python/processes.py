"""Runs Python in a process of its own, with the packages that the tests see."""

import os
import subprocess
import sys
import textwrap


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NYBBLE_THREADS"}
    return inherited | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **variables}


def python(*arguments, timeout=300, cwd=None, **variables):
    """Gives what it prints."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(*parts, **variables):
    return python("-c", "\n".join(map(textwrap.dedent, parts)), **variables)
