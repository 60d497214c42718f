"""python -m tutti.pytorch"""

import argparse
import importlib.util
import sys


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tutti.pytorch",
        description="Builds the backend for the installed PyTorch unless that is done, and prints its path.",
    )
    parser.add_argument(
        "--in-package", action="store_true", help="build into the package, not into the cache"
    )
    options = parser.parse_args()
    if not importlib.util.find_spec("torch"):
        sys.exit("tutti: PyTorch is not installed, so there is no backend to build")

    from . import extension

    try:
        if options.in_package:
            extension.build(extension.HERE / extension.file_name())
        print(extension.provide())
    except (extension.BuildError, OSError) as error:
        sys.exit(str(error))


main()
