"""`python -m nybble` is the `nybble` program."""

from nybble_command import main

main()
