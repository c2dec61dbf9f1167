"""A `trialrun` process that a test can signal."""

import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def started(project, *arguments, env=None, **options):
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "trialrun", *map(str, arguments)],
        cwd=project.path,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        process.stdout.close()


def read_until(process, text):
    """What it prints, up to the line that holds `text`. It must not end first."""
    printed = ""
    while text not in printed:
        line = process.stdout.readline()
        assert line, printed
        printed += line
    return printed
