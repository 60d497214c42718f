"""The `tutti` command, and `python -m tutti`."""

import os
import signal
import sys

from ._library import prefix


def main() -> None:
    # Python ignores these, and the command and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(prefix() / "bin" / "tutti", ["tutti", *sys.argv[1:]])


if __name__ == "__main__":
    main()
