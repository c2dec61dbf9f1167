"""Failing to write the record aborts the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialrun_core import TrialrunError


class RecordError(TrialrunError):
    pass


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RecordError(f"cannot write {path}: {error.strerror or error}") from error
