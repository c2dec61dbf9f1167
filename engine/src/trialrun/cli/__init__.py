"""The command line. Each command's module is imported only when it runs."""

import gc
import signal
import sys

from trialrun.base import ownership
from trialrun.base.version import VERSION


def main() -> None:
    if sys.argv[1:] in (["--version"], ["-V"]):
        print(VERSION)
        return
    # Imports make many objects and little garbage, so collecting during them is wasted.
    gc.set_threshold(150_000, 20, 100)
    ownership.process_is_ours = True
    try:
        from trialrun.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        # Python now waits for plugins' threads, and would answer Ctrl+C with a traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # Spares the interpreter a last full collection.
