"""Runs `quark generate --jobs` on a Ray cluster. Other options go to that command."""

import argparse
import sys

from quark.errors import Error, InputError
from quark.ray import generate


def main() -> int:
    parser = argparse.ArgumentParser("python -m quark.ray", description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", required=True, metavar="FILE", help="the list of jobs")
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "cpu"])
    parser.add_argument("--parts", type=int, metavar="N", help="tasks (default: 4 for each GPU)")
    args, options = parser.parse_known_args()
    try:
        generate(args.jobs, options, device=args.device, parts=args.parts)
    except Error as error:
        for line in str(error).splitlines():
            print(f"quark: error: {line}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
