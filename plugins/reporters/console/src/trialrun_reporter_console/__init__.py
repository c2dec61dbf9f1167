"""Live progress and a summary in the terminal."""

import sys

from trialrun_core import Registry, Reporter
from trialrun_reporter_console.reporter import ConsoleReporter, LiveReporter, is_terminal

__all__ = ["register_reporters"]


def register_reporters(registry: Registry[Reporter]) -> None:
    # Without a terminal, nobody pays for the delivery of starts and phases.
    live = is_terminal(sys.stdout) or is_terminal(sys.stderr)
    registry.register(LiveReporter() if live else ConsoleReporter())
