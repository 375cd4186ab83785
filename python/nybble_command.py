"""Starts the `nybble` program, which lies in the package, without importing the package."""

import os
import sys


def main() -> None:
    os.execv(os.path.join(os.path.dirname(__file__), "nybble", "nybble"), ["nybble", *sys.argv[1:]])
