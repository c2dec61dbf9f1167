"""Failing to write the record, which aborts the run, and failing to read a part of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialrun_core import TrialrunError


class RecordError(TrialrunError):
    pass


class Damage(TrialrunError):
    """Something stored cannot be read. The message says where and why."""


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RecordError(f"cannot write {path}: {error.strerror or error}") from error
