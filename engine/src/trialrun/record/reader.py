"""The files and lines of a run folder, which `open_run` builds its model from. It streams."""

import codecs
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter, ValidationError

from trialrun.base.text import parse_json
from trialrun.record.manifest import (
    FACTS,
    FORMAT_VERSION,
    MANIFEST,
    PARTIAL_GRADES,
    PLAN_SNAPSHOT,
    RESULTS,
    SHARD_MANIFEST,
    Manifest,
)
from trialrun.record.stored import StoredTrial, is_trial, parse_trial
from trialrun_core import Fact, TrialrunError

MAX_LINE_BYTES = 256 << 20
READ_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a JSONL file: a JSON object in `document`, or the reason why not."""

    file: str
    number: int
    offset: int
    raw: bytes
    document: dict[str, Any] | None
    problem: str | None = None

    @property
    def where(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def is_trial(self) -> bool:
        return self.document is not None and is_trial(self.document)

    @property
    def is_summary(self) -> bool:
        """Whether it is the `run-summary` line."""
        return self.document is not None and self.document.get("type") == "run-summary"

    def trial(self) -> StoredTrial:
        """Raises `TrialrunError`, naming the line, unless it is a whole trial."""
        if self.document is None:
            raise TrialrunError(f"{self.where}: {self.problem}")
        try:
            return parse_trial(self.document)
        except ValidationError as error:
            raise TrialrunError(f"{self.where}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")


def raw_lines(
    stream: IO[bytes], name: str, number: int = 0, offset: int = 0
) -> Iterator[tuple[int, int, bytes | None]]:
    """The number, offset and bytes of each line that is not blank; None if it is too long."""
    while raw := stream.readline(MAX_LINE_BYTES):
        number, start = number + 1, offset
        offset += len(raw)
        if len(raw) == MAX_LINE_BYTES and not raw.endswith(b"\n"):
            while not raw.endswith(b"\n") and (raw := stream.readline(1 << 20)):
                offset += len(raw)
            yield number, start, None
            continue
        if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise TrialrunError(f"{name}: it is UTF-16; save it as UTF-8")
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if raw and not raw.isspace():
            yield number, start, raw


def read_lines(stream: IO[bytes], name: str, number: int = 0, offset: int = 0) -> Iterator[Line]:
    """Yield each line that is not blank."""
    for line, start, raw in raw_lines(stream, name, number, offset):
        yield parse_line(name, line, start, raw)


def parse_line(name: str, number: int, offset: int, raw: bytes | None) -> Line:
    document, problem = None, f"over the limit of {MAX_LINE_BYTES >> 20} MiB"
    if raw is not None:
        try:
            document, problem = parse_json(raw), "not a JSON object"
        except ValueError as error:
            problem = f"not JSON: {error}"
    if isinstance(document, dict):
        return Line(name, number, offset, raw or b"", document)
    return Line(name, number, offset, raw or b"", None, problem)


class RunReader:
    """Reads the manifest, result lines and files of a run folder."""

    def __init__(self, path: Path) -> None:
        """`path` is a run folder, an experiment's folder, or one JSONL file."""
        self._only = [path.name] if path.is_file() else None
        self.path = (path.parent if self._only else path).absolute()
        if not (self._only or is_run_folder(path)):
            raise TrialrunError(f"{path} is not a run folder: it has no {RESULTS}")

    @cached_property
    def manifest(self) -> Manifest | None:
        """None in a folder that Vally wrote."""
        file = self.path / MANIFEST
        if self._only not in (None, [RESULTS]) or not file.is_file():
            return None
        try:
            document = parse_json(file.read_bytes().removeprefix(codecs.BOM_UTF8))
            version = document.get("formatVersion") if isinstance(document, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise TrialrunError(f"{file} has format {version}; upgrade Trialrun to read it")
            return Manifest.model_validate(document)
        except ValueError as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else error
            raise TrialrunError(f"{file} is damaged: {problem}") from None

    @cached_property
    def result_files(self) -> list[str]:
        """Relative to the folder. An experiment has one for each variant."""
        if self._only or (self.path / RESULTS).is_file():
            return self._only or [RESULTS]
        return sorted(f"{file.parent.name}/{RESULTS}" for file in self.path.glob(f"*/{RESULTS}"))

    def lines(self) -> Iterator[Line]:
        for name in self.result_files:
            with (self.path / name).open("rb", buffering=READ_BYTES) as stream:
                yield from read_lines(stream, name)

    def line_at(self, file: str, number: int, offset: int) -> Line:
        """Read a line again, so that callers need keep only its position."""
        with open(os.path.join(self.path, file), "rb", buffering=1 << 15) as stream:
            stream.seek(offset)
            gone = Line(file, number, offset, b"", None, "the line is gone")
            return next(read_lines(stream, file, number - 1, offset), gone)

    def file(self, relative: str) -> Path:
        """A path that a record names. Raises `TrialrunError` if it leads out of the folder."""
        path = (self.path / relative).resolve()
        if not path.is_relative_to(self.path.resolve()):
            raise TrialrunError(f"{relative} leads outside the run folder {self.path}")
        return path

    def facts(self, trial_dir: str | None = ".") -> dict[str, Fact]:
        """A trial's facts, or by default the run's. Raises ValueError if they are damaged."""
        if trial_dir is None or not (file := self.file(f"{trial_dir}/{FACTS}")).is_file():
            return {}
        return TypeAdapter(dict[str, Fact]).validate_json(file.read_bytes())


def locate(path: Path) -> tuple[RunReader, str | None]:
    """The reader for a path, and the one result file that is meant if the reader has others too."""
    reader = RunReader(path)
    own = f"{reader.path.name}/{RESULTS}"
    # One variant's folder is read through its experiment's, which its paths are relative to.
    if reader.result_files == [RESULTS] and not (reader.path / MANIFEST).exists():
        whole = RunReader(reader.path.parent) if is_run_folder(reader.path.parent) else None
        if whole and own in whole.result_files:
            return whole, own
    return reader, None


def is_shard(folder: Path) -> bool:
    """Whether it holds one share of an experiment, which has yet to be merged."""
    try:
        return bool(json.loads((folder / SHARD_MANIFEST).read_bytes())["shard"]["total"] > 1)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def is_run_folder(path: Path) -> bool:
    marks = (MANIFEST, RESULTS, PLAN_SNAPSHOT)
    return any((path / mark).is_file() for mark in marks)


def find_runs(root: Path, depth: int = 3) -> list[Path]:
    """The run folders at or under `root`, sorted by name, which is by start time."""
    if is_run_folder(root):
        return [root]
    if depth == 0 or not root.is_dir():
        return []
    children = sorted(child for child in root.iterdir() if child.name != PARTIAL_GRADES)
    return [run for child in children for run in find_runs(child, depth - 1)]
