"""`python -m nybble` is the `nybble` program."""

from nybble_command import main

if __name__ == "__main__":
    main()
