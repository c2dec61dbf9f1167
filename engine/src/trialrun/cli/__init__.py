"""The command line. Each command's module is imported only when it runs."""

import gc
import sys

from trialrun.base.version import VERSION


def main() -> None:
    if sys.argv[1:] in (["--version"], ["-V"]):
        print(VERSION)
        return
    # Imports make many objects and little garbage, so collecting during them is wasted.
    gc.set_threshold(150_000, 20, 100)
    from trialrun.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # Spares the interpreter a last full collection.
