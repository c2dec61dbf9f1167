"""What is kept of run folders from one execution to the next, so that no line is parsed twice."""

import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from pydantic_core import to_json

from trialrun.base.text import parse_json
from trialrun.commands.reports.spool import Spool, Ticket, in_lanes
from trialrun.record.entries import Entry, TrialEntry, entry_of
from trialrun.record.manifest import MANIFEST, PLAN_SNAPSHOT
from trialrun.record.reader import READ_BYTES, Line, RunReader, locate, parse_line, raw_lines
from trialrun.record.run import StoredRun
from trialrun.record.scan import Scan
from trialrun.record.stored import dig

if TYPE_CHECKING:
    from trialrun.commands.reports.inputs import Stored

_MOST_LINES = 50_000
_MOST_SPOOLED_BYTES = 1 << 30
_SHORT_LINE_BYTES = 4096
_BYTES_FOR_A_LANE = 2 << 20


@dataclass(slots=True)
class Seen:
    """A line that has been parsed."""

    number: int
    offset: int
    line_hash: int
    entry: Entry
    spool: Spool
    brief: Ticket | None = None
    """A trial's line, but for its events."""
    _facts: tuple[float | None, dict[str, "Stored"]] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Several times as quick as a dataclass's own."""
        return Seen, (self.number, self.offset, self.line_hash, self.entry, self.spool, self.brief)

    def facts(self, threshold: float | None) -> dict[str, "Stored"]:
        """Where to keep what is decoded from `brief`. Vally's threshold comes after its trials."""
        found = self._facts
        if found is None or found[0] != threshold:
            found = self._facts = threshold, {}
        return found[1]

    def brief_line(self) -> Line:
        assert self.brief and isinstance(self.entry, TrialEntry)
        raw = self.spool.get(self.brief)
        return Line(*self.entry.place, raw, parse_json(raw))


class OpenRun(NamedTuple):
    run: StoredRun
    seen: dict[tuple[str, int, int], Seen]
    """By the place of a trial's line."""


class _Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int
    settled: bool
    """Any later write would move its time of change. One in the same tick of the clock may not."""


def _stamp(file: Path) -> _Stamp:
    now = time.time_ns()
    try:
        found = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return _Stamp(0, 0, 0, True)
    changed = max(found.st_ctime_ns, found.st_mtime_ns)
    tick = 50_000_000 if changed % 1_000_000_000 else 2_000_000_000
    return _Stamp(found.st_ino, found.st_size, found.st_ctime_ns, now - changed > tick)


@dataclass(frozen=True, slots=True)
class _Folder:
    stamps: dict[Path, _Stamp]
    """Taken before the files were read."""
    lines: dict[str, list[Seen]]
    scan: Scan
    seen: dict[tuple[str, int, int], Seen]

    def unchanged(self, stamps: dict[Path, _Stamp], file: Path) -> bool:
        return stamps[file] == self.stamps.get(file) and stamps[file].settled

    def only_grew(self, stamps: dict[Path, _Stamp], file: Path) -> bool:
        """A run only appends. Its manifest changes as it ends, and then every line is checked."""
        then, now, manifest = self.stamps.get(file), stamps[file], self.scan.manifest
        running = manifest and manifest.status == "running"
        if not (then and running and self.unchanged(stamps, self.scan.reader.path / MANIFEST)):
            return False
        return now.inode == then.inode and now.size > then.size


class RunCache:
    """Threads may share it."""

    def __init__(self) -> None:
        self._folders: dict[Path, _Folder] = {}
        """The one used last comes last."""
        self._lines = 0
        self._spool = Spool()
        self._lock = threading.Lock()

    def open(self, path: Path) -> StoredRun:
        """The folder as it is now, as `open_run` gives it."""
        return self.read(path).run

    def read(self, path: Path) -> OpenRun:
        path = path.absolute()
        with self._lock:
            known = self._forget(path)
            folder = self._folders[path] = self._read(path, known)
            self._lines += len(folder.seen)
            while self._lines > _MOST_LINES and len(self._folders) > 1:
                self._forget(next(iter(self._folders)))
            if self._spool.size > _MOST_SPOOLED_BYTES:
                self._spool = Spool()  # The full one goes with the last line that is in it.
        return OpenRun(StoredRun(folder.scan), folder.seen)

    def _forget(self, path: Path) -> _Folder | None:
        if folder := self._folders.pop(path, None):
            self._lines -= len(folder.seen)
        return folder

    def _read(self, path: Path, known: _Folder | None) -> _Folder:
        reader, only = locate(path)
        files = [reader.path / name for name in (MANIFEST, PLAN_SNAPSHOT, *reader.result_files)]
        stamps = {file: _stamp(file) for file in files}
        if known and known.stamps.keys() == stamps.keys():
            if all(known.unchanged(stamps, file) for file in files):
                return known
            if known.unchanged(stamps, reader.path / MANIFEST):
                reader = known.scan.reader

        lines: dict[str, list[Seen]] = {}

        def entries() -> Iterator[Entry]:  # Lazily, since a scan reads the manifest first.
            for name in reader.result_files:
                lines[name] = self._lines_of(reader, name, stamps, known)
                yield from (one.entry for one in lines[name])

        scan = Scan(reader, only, entries())
        seen = {
            one.entry.place: one
            for own in lines.values()
            for one in own
            if isinstance(one.entry, TrialEntry)
        }
        return _Folder(stamps, lines, scan, seen)

    def _lines_of(
        self, reader: RunReader, name: str, stamps: dict[Path, _Stamp], known: _Folder | None
    ) -> list[Seen]:
        file, earlier = reader.path / name, known.lines.get(name, []) if known else []
        with file.open("rb", buffering=READ_BYTES) as stream:
            if known and len(earlier) > 1 and known.only_grew(stamps, file):
                # The last line may have been half written. A rewrite would move the one before.
                anchor = earlier[-2]
                tail = self._take(stream, name, earlier[-2:], anchor.number - 1, anchor.offset)
                if tail and tail[0] is anchor:
                    return earlier[:-2] + tail
            if earlier:
                return self._take(stream, name, earlier)

        def parse(lane: int, lanes: int, spool: Spool) -> list[Seen]:
            with file.open("rb", buffering=READ_BYTES) as stream:
                own = islice(raw_lines(stream, name), lane, None, lanes)
                return [_see(parse_line(name, *one), spool) for one in own]

        shares = in_lanes(parse, stamps[file].size, _BYTES_FOR_A_LANE, self._spool)
        if len(shares) == 1:
            return shares[0]
        if _stamp(file)[:3] != stamps[file][:3]:  # The lanes may have read different lines.
            return parse(0, 1, self._spool)
        return sorted(chain(*shares), key=attrgetter("number"))

    def _take(
        self, stream: IO[bytes], name: str, earlier: list[Seen], number: int = 0, offset: int = 0
    ) -> list[Seen]:
        """The lines from `offset` on. One that is the same as before is not parsed."""
        same = {(one.number, one.offset, one.line_hash): one for one in earlier}
        stream.seek(offset)
        return [
            same.get((line, start, hash(raw)))
            or _see(parse_line(name, line, start, raw), self._spool)
            for line, start, raw in raw_lines(stream, name, number, offset)
        ]


def _see(line: Line, spool: Spool) -> Seen:
    seen = Seen(line.number, line.offset, hash(line.raw), entry_of(line), spool)
    if isinstance(seen.entry, TrialEntry):
        brief, trajectory = line.raw, dig(line.document, "trajectory")
        if len(brief) > _SHORT_LINE_BYTES and dig(trajectory, "events"):
            trajectory["events"] = "left out"  # Reading them here fails, and never misleads.
            brief = to_json(line.document)
        seen.brief = spool.put(brief)
    return seen
