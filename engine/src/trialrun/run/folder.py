"""A plan's run folder."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from trialrun.base.text import storable, timestamp
from trialrun.base.version import VERSION
from trialrun.model.facts import Facts, facts_json
from trialrun.plan.commits import checked_out
from trialrun.plan.fingerprints import agents_digest
from trialrun.plan.inputs import changed_meanwhile
from trialrun.plan.model import Plan, Slot
from trialrun.record import manifest as files
from trialrun.record.errors import writing
from trialrun.record.ledger import Ledger
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import Invocation, Manifest, ManifestEval
from trialrun.record.names import Names, sanitise
from trialrun.record.replays import SavedAttempt
from trialrun.record.writer import LinesFile, replace_file
from trialrun.run.result import RunResult
from trialrun.run.sink import Finished, Sink
from trialrun_core import (
    Artifacts,
    Fact,
    Grade,
    Location,
    RunStatus,
    RunSummary,
    TrialItem,
    TrialResult,
    summary_record,
    trial_record,
)


class Sidecars(Protocol):
    """Writes the files that a command adds to its run folder."""

    def begin(self, run_dir: Path, result_files: Mapping[str, str]) -> None:
        """`result_files` are by variant."""

    def end(self, run_dir: Path) -> None: ...


@runtime_checkable
class Concluding(Protocol):
    """Sidecars with the last word on a run, also on one that was resumed."""

    def conclude(self, result: RunResult) -> int:
        """Returns the exit code."""


class RunFolder(Sink):
    def __init__(
        self, path: Path, plan: Plan, lock: FolderLock, sidecars: Sidecars | None = None
    ) -> None:
        self.path, self._plan, self._lock, self._sidecars = path, plan, lock, sidecars
        self.ledger = Ledger(path)
        self.earlier_facts: Mapping[str, Fact] = {}
        self.earlier_grades: Mapping[str, Grade] = {}
        """On a resumed run, the grades that are being replaced, by item id."""
        self._facts = Facts()
        self._results: dict[str, LinesFile] = {}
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
            (self.path / files.SOURCES).mkdir(exist_ok=True)
            for one in plan.evals:
                path, text = one.loaded.path, one.loaded.site.document.source
                if text and path not in sources:
                    sources[path] = f"{files.SOURCES}/{len(sources)}-{sanitise(path.name)}.txt"
                    (self.path / sources[path]).write_bytes(plan.redactor.data(text))
        indexes = {one: index for index, one in enumerate(plan.evals)}
        commit, branch = checked_out(plan.project.root)
        self.manifest = Manifest(
            run_id=run_id,
            kind=plan.kind,
            trialrun_version=VERSION,
            started_at=timestamp(),
            invocation=invocation,
            commit=commit,
            branch=branch and plan.redactor.text(branch),
            graded_from=plan.graded_from,
            inputs=inputs,
            agents_digest=agents_digest(plan) if plan.runs_agents else None,
            hides_skill_evals=not plan.options.stage_skill_evals,
            result_files=tuple(self.result_files.values()),
            evals=tuple(
                ManifestEval(**dict(one.planned), source=sources.get(one.loaded.path))
                for one in plan.evals
            ),
            slots=tuple(
                files.ManifestSlot(
                    id=slot.id,
                    eval=indexes[slot.eval],
                    stimulus=slot.stimulus.work.item.stimulus.name,
                    trial_index=slot.index,
                )
                for slot in plan.slots
            ),
        )

    def open(self, temp_dir: Path | None) -> None:
        where = temp_dir and str(temp_dir)
        self.update(status="running", ended_at=None, stop_reason=None, temp_dir=where)
        for variant, name in self.result_files.items():
            self._results[variant] = LinesFile(self.path / name)
        self.run_id = self.manifest.run_id
        if self._sidecars:
            self._sidecars.begin(self.path, self.result_files)

    def update(self, **changes: Any) -> None:
        self.manifest = self.manifest.model_copy(update=changes)
        replace_file(self.path / files.MANIFEST, self.manifest.to_json())

    def distrust(self, changed: Sequence[str]) -> None:
        """Note inputs that changed under the run. The next `update` writes it."""
        names = (*dict.fromkeys([*(self.manifest.changed_meanwhile or ()), *changed]),)
        self.manifest = self.manifest.model_copy(update={"changed_meanwhile": names or None})

    def attempt_dir(self, slot: Slot, attempt: int) -> str:
        """Relative to the run folder. Attempts count from 1."""
        suffix = f"__attempt-{attempt - 1}" if attempt > 1 else ""
        return f"{self._homes[id(slot.stimulus)]}/{slot.index}{suffix}"

    def new_attempt(self, slot: Slot) -> tuple[int, str]:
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
                    return attempt, self.attempt_dir(slot, attempt)

    def saved(self, slot: Slot) -> SavedAttempt | None:
        grade = self.earlier_grades.get(slot.id)
        workspace = slot.workspace if self._plan.options.in_place else None
        found, attempt = None, 1
        while os.path.isdir(f"{self.path}/{(name := self.attempt_dir(slot, attempt))}"):
            if os.path.isfile(f"{self.path}/{name}/{files.CHECKPOINT}"):
                found = SavedAttempt(self.path, name, grade, workspace)
            attempt += 1
        return found

    def drop_saved(self, slot: Slot, attempts: int) -> None:
        for attempt in range(1, attempts + 1):
            with contextlib.suppress(OSError):  # With no checkpoint there are no leftovers.
                for name in (files.CHECKPOINT, files.LEFTOVERS):
                    os.unlink(f"{self.path}/{self.attempt_dir(slot, attempt)}/{name}")

    def line(self, slot: Slot, item: TrialItem, result: TrialResult) -> bytes:
        return trial_record(self.run_id, item, result, **slot.fields)

    def add(self, finished: Finished) -> Location:
        slot, result = finished.slot, finished.result
        location = self._results[slot.eval.planned.variant].append(finished.line)
        if result.status == "success" and result.blame is None:
            self.drop_saved(slot, result.attempt)
        return location

    def spent(self, tokens: int, dollars: float | None) -> None:
        self.ledger.add(tokens, dollars)

    def fact(self, name: str, value: Any) -> None:
        with self._facts.lock:
            self._facts.add(name, value)
            facts = self._plan.redactor.value({**self.earlier_facts, **self._facts.by_name})
            replace_file(self.path / files.FACTS, facts_json(facts))

    def artifacts(self) -> Artifacts:
        jsonl = None if self._plan.by_variant else str(self.path / files.RESULTS)
        return Artifacts(jsonl=jsonl, session_logs_dir=str(self.path))

    def sync(self) -> None:
        for results in self._results.values():
            results.sync()

    def finish(self, status: RunStatus, summary: RunSummary, artifacts: Artifacts) -> None:
        if status == "completed" and not self._plan.by_variant:
            results = self._results[self._plan.evals[0].planned.variant]
            results.append(summary_record(self.run_id, summary, artifacts))
        self.sync()
        if self._sidecars:
            self._sidecars.end(self.path)
        if self._plan.runs_agents:
            self.distrust(changed_meanwhile(self._plan, self.manifest.inputs))
        why = summary.stop_reason and storable(self._plan.redactor.text(summary.stop_reason))
        self.update(status=status, ended_at=timestamp(), stop_reason=why, temp_dir=None)

    def close(self) -> None:
        for results in self._results.values():
            results.close()
        self._results.clear()
        self.ledger.close()
        self._lock.release()
