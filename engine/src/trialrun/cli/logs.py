"""Keeping libraries' log lines, warnings and tracebacks off the console."""

import logging
import os
import sys


def quiet_libraries() -> None:
    """TRIALRUN_DEBUG, Python's -W and a handler that someone sets up all still work."""
    if os.environ.get("TRIALRUN_DEBUG") or logging.lastResort is None:
        return
    logging.lastResort.addFilter(_is_ours_or_the_users)
    if not sys.warnoptions:
        logging.captureWarnings(True)


def _is_ours_or_the_users(record: logging.LogRecord) -> bool:
    path = record.pathname
    installed = "-packages" + os.sep in path or path.startswith(os.path.dirname(os.__file__))
    return record.name.startswith("trialrun") or not installed
