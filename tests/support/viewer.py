"""A `trialrun view` process on a free loopback port."""

import re
import signal
from contextlib import contextmanager

from support.cli import read_until, started


@contextmanager
def viewing(project, *arguments):
    """Its address, without the last slash. Ctrl+C must stop it cleanly."""
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    flags = "--no-open", "--port", "0", *arguments
    with started(project, "view", *flags, **interruptible) as process:
        printed = read_until(process, "Serving")
        yield re.search(r"at (http://[^/]+)/", printed)[1]
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
        assert (process.wait(), "Traceback" in rest) == (0, False), rest
