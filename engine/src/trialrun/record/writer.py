"""Writing a run folder."""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trialrun.base.text import timestamp
from trialrun.base.version import VERSION
from trialrun.plan.model import Plan, Slot
from trialrun.record import manifest as files
from trialrun.record.errors import writing
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import Invocation, Manifest, ManifestEval
from trialrun.record.names import Names, sanitise
from trialrun_core import Location


def replace_file(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, whenever we are killed."""
    draft = path.with_name(f".{path.name}.new")
    with writing(path):
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def new_run_dir(root: Path) -> Path:
    """Named for this moment. Making it claims it, so two runs never share one."""
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        while True:
            path = root / timestamp().replace(":", "-").replace(".", "-")
            try:
                path.mkdir()
            except FileExistsError:
                time.sleep(0.001)
            else:
                return path


class _ResultsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            with path.open("rb") as file:
                self._lines = sum(1 for _ in file)
                self._size = file.tell()

    def append(self, line: bytes) -> Location:
        with writing(self.path):
            try:
                rest = memoryview(line)
                while rest:
                    rest = rest[os.write(self.descriptor, rest) :]
            except OSError:
                os.ftruncate(self.descriptor, self._size)  # Leave no half line.
                raise
        self._lines, self._size = self._lines + 1, self._size + len(line)
        return Location(file=str(self.path), line=self._lines)


class RunFolder:
    def __init__(self, path: Path, plan: Plan, lock: FolderLock) -> None:
        self.path, self._plan, self._lock = path, plan, lock
        self._results: dict[str, _ResultsFile] = {}
        self._made: set[str] = set()
        self.manifest: Manifest

        # Named up front and in plan order, so that a resumed run comes to the same names.
        names = Names(
            filter(None, (getattr(one.item, "output_file", None) for one in plan.reporters))
        )
        self.result_files: dict[str, str] = {}
        """By variant."""
        self._homes: dict[int, str] = {}
        for one in plan.evals:
            planned = one.planned
            top = names.child("", planned.variant) if plan.by_variant else ""
            self.result_files[planned.variant] = f"{top}/{files.RESULTS}".removeprefix("/")
            home = names.child(top, planned.eval_name, planned.eval_file_path)
            for stimulus in one.stimuli:
                own = names.child(home, stimulus.work.item.stimulus.name)
                self._homes[id(stimulus)] = names.child(
                    own, planned.model or "default-model", planned.model
                )

    def begin(self, run_id: str, invocation: Invocation, inputs: Mapping[str, str]) -> None:
        plan, sources = self._plan, dict[Path, str]()
        with writing(self.path / files.SOURCES):
            (self.path / files.SOURCES).mkdir()
            for one in plan.evals:
                path, text = one.loaded.path, one.loaded.site.document.source
                if text and path not in sources:
                    sources[path] = f"{files.SOURCES}/{len(sources)}-{sanitise(path.name)}.txt"
                    (self.path / sources[path]).write_bytes(plan.redactor.data(text))
        indexes = {one: index for index, one in enumerate(plan.evals)}
        self.manifest = Manifest(
            run_id=run_id,
            kind=plan.kind,
            trialrun_version=VERSION,
            started_at=timestamp(),
            invocation=invocation,
            inputs=inputs,
            result_files=tuple(self.result_files.values()),
            evals=tuple(
                ManifestEval(**dict(one.planned), source=sources.get(one.loaded.path))
                for one in plan.evals
            ),
            slots=tuple(
                files.Slot(
                    id=slot.id,
                    eval=indexes[slot.eval],
                    stimulus=slot.stimulus.work.item.stimulus.name,
                    trial_index=slot.index,
                )
                for slot in plan.slots
            ),
        )

    def open(self, temp_dir: Path | None) -> None:
        self.update(status="running", ended_at=None, temp_dir=temp_dir and str(temp_dir))
        for variant, name in self.result_files.items():
            self._results[variant] = _ResultsFile(self.path / name)

    def update(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update=changes)
        replace_file(self.path / files.MANIFEST, self.manifest.to_json())

    def attempt_dir(self, slot: Slot, attempt: int) -> str:
        """Relative to the run folder. Attempts count from 1."""
        suffix = f"__attempt-{attempt - 1}" if attempt > 1 else ""
        return f"{self._homes[id(slot.stimulus)]}/{slot.index}{suffix}"

    def new_attempt(self, slot: Slot) -> int:
        """Make the folder of the slot's next attempt, and return its number."""
        home, attempt = self._homes[id(slot.stimulus)], 1
        with writing(f"{self.path}/{home}"):
            if home not in self._made:
                os.makedirs(f"{self.path}/{home}", exist_ok=True)
                self._made.add(home)
            while True:
                try:
                    os.mkdir(f"{self.path}/{self.attempt_dir(slot, attempt)}")
                except FileExistsError:
                    attempt += 1
                else:
                    return attempt

    def drop_checkpoints(self, slot: Slot, attempts: int) -> None:
        for attempt in range(1, attempts + 1):
            with contextlib.suppress(OSError):
                os.unlink(f"{self.path}/{self.attempt_dir(slot, attempt)}/{files.CHECKPOINT}")

    def append(self, variant: str, line: bytes) -> Location:
        return self._results[variant].append(line)

    def sync(self) -> None:
        """A written line outlives our process at once, and the machine after this."""
        for results in self._results.values():
            with writing(results.path):
                os.fsync(results.descriptor)

    def close(self) -> None:
        for results in self._results.values():
            os.close(results.descriptor)
        self._results.clear()
        self._lock.release()
