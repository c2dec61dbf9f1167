"""The command line. Each command's module is imported only when it runs."""

import gc
import sys

from trialrun.base.version import VERSION


def main() -> None:
    # Until this `try`, Ctrl+C prints a traceback. So this module imports next to nothing.
    try:
        if sys.argv[1:] in (["--version"], ["-V"]):
            print(VERSION)
        else:
            _run()
    except KeyboardInterrupt:
        sys.exit(130)


def _run() -> None:
    import os
    import signal

    from trialrun.base import ownership

    heard, report_unraisable = False, sys.unraisablehook

    def hear(_number: int, _frame: object) -> None:
        nonlocal heard
        heard = True
        raise KeyboardInterrupt

    def unraisable(what: "sys.UnraisableHookArgs") -> None:
        # Inside a finalizer, as in each import, Python would print it and carry on.
        if what.exc_type is KeyboardInterrupt:
            os._exit(130)
        report_unraisable(what)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, hear)
    sys.unraisablehook = unraisable
    # Imports make many objects and little garbage, so collecting during them is wasted.
    gc.set_threshold(150_000, 20, 100)
    ownership.process_is_ours = True
    try:
        from trialrun.cli.app import run

        run()
    except BaseException as error:
        # Python and pydantic turn it into another error while they build a class.
        if heard and not isinstance(error, SystemExit):
            sys.exit(130)
        raise
    finally:
        # Python now waits for plugins' threads, and would answer Ctrl+C with a traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # Spares the interpreter a last full collection.
