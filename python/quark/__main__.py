"""The `quark` command: the native program that comes in this package."""

import sys

from quark._program import become_program


def main() -> None:
    become_program(sys.argv[1:])


if __name__ == "__main__":
    main()
