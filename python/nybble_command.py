"""Starts the `nybble` program, which lies in the package, without importing the package."""

import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(os.path.join(os.path.dirname(__file__), "nybble", "nybble"), ["nybble", *sys.argv[1:]])
