"""What a grade rests on."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialrun.base import posix
from trialrun.base.globs import fixed_prefix, is_glob
from trialrun.base.hashing import short_hash
from trialrun.base.programs import scripts_in, words_in
from trialrun.base.text import storable
from trialrun.base.version import VERSION
from trialrun.inputs.plugins import Configured
from trialrun.inputs.spec.golden import golden_paths, read_golden_patch
from trialrun.model.fingerprint import ARTIFACTS, GRADER, GRADER_ORDER
from trialrun.model.work import WorkItem
from trialrun.plan.fingerprints.hasher import Hasher
from trialrun.plan.fingerprints.judges import judge_inputs
from trialrun.plan.model import Plan
from trialrun_core import Environment, GraderSpec, TrialrunError
from trialrun_core.loader import kinds

_LARGEST_PROGRAM = 16 << 20


class GraderInputs:
    def __init__(self, plan: Plan, hasher: Hasher) -> None:
        self._plan, self._hasher = plan, hasher
        self._on_path: dict[str, str | None] = {}
        self._folders: dict[Path, list[tuple[str, str]]] = {}

    def parts(self, work: WorkItem) -> dict[str, str]:
        """The whole of grading, which has what `of_graders` gave the work item."""
        stimulus, run = work.item.stimulus, work.item.run
        if run.skip_grade:
            return self._hasher.parts({"--skip-grade": True, ARTIFACTS: stimulus.artifacts}, work)
        parts: dict[str, Any] = {}
        judge, in_workspace = None, []
        known = work.grader_fingerprints or self.of_graders(work)
        for entry, rests_on in zip(stimulus.graders, known, strict=True):
            grader = self._plan.configurer.get(kinds.GRADER, entry.type, entry.config)
            own: list[Any] = [entry, rests_on, self._hasher.code(kinds.GRADER, grader.item)]
            if grader.info.judge_calls:
                own.append(judge := judge or judge_inputs(self._plan, self._hasher, work))
            if _is_shown_everything(grader):
                answers = stimulus.golden_trajectory, stimulus.golden_custom_metrics
                files = [self._hash(work.spec_dir / name, work) for name in golden_paths(stimulus)]
                own.append([stimulus.tags, answers, files])
            name = first = f"{GRADER}{self._plan.redactor.text(entry.name or entry.type)}"
            for number in range(2, len(parts) + 2):
                name = f"{first} #{number}" if name in parts else name
            parts[name] = own
            in_workspace += [name] * grader.may_read_workspace
        grading = stimulus.grading_environment.files if stimulus.grading_environment else ()
        staged = [(file.dest, self._hash(work.spec_dir / file.src, work)) for file in grading]
        parts |= {
            GRADER_ORDER: in_workspace if len(in_workspace) > 1 else None,
            "rubric": stimulus.rubric,
            "judge": judge,
            "grading files": staged or None,
            "threshold": run.threshold,
            "weights": run.weights or None,
            "scoring.timeout": run.grading_timeout_ms,
            ARTIFACTS: stimulus.artifacts,
            "Trialrun's version": VERSION,
        }
        return self._hasher.parts(parts, work)

    def of_graders(self, work: WorkItem) -> tuple[str | None, ...]:
        """None for a grader that rests on its entry in the spec alone."""
        found = (list(self._rests_on(work, entry)) for entry in work.item.stimulus.graders)
        return tuple(short_hash(parts) if parts else None for parts in found)

    def _rests_on(self, work: WorkItem, entry: GraderSpec) -> Iterator[object]:
        try:
            grader = self._plan.configurer.get(kinds.GRADER, entry.type, entry.config)
        except TrialrunError:
            return  # It has been reported, and the eval will not run.
        stimulus, run, info = work.item.stimulus, work.item.run, grader.info
        yield from self._hasher.given_code(grader.item)
        if info.judge_calls or info.judge_models:
            yield run.judge_model, run.judge_reasoning_effort
        yield from (self._hash(work.spec_dir / name, work) for name in info.files)
        if grader.may_read_workspace:
            yield from self._files(work, entry)
        if info.judge_calls or _is_shown_everything(grader):
            yield from stimulus.rubric or ()
            with suppress(OSError, TrialrunError):  # The grader will say what is wrong with it.
                yield from filter(None, [read_golden_patch(stimulus, work.spec_dir)])

    def _files(self, work: WorkItem, entry: GraderSpec) -> Iterator[object]:
        stimulus, folder = work.item.stimulus, work.spec_dir
        staged = (stimulus.environment or Environment()).files
        grading = stimulus.grading_environment.files if stimulus.grading_environment else ()
        for file in (*grading, *(one for one in staged if one.dest_root == "assets")):
            yield file.dest, self._hash(folder / file.src, work)
        words = dict.fromkeys(words_in(entry.config))
        for word in words:
            path = Path(os.path.expandvars(os.path.expanduser(word)))
            if path.is_absolute() or word.startswith("../"):
                if os.path.isfile(folder / path):
                    yield self._hasher.program(folder / path)
                else:
                    yield from self._in_folder(str(folder / path), words, work)
                continue
            if word == (entry.config or {}).get("path"):
                continue  # It is the agent's work that is looked at, and no part of the grader.
            for source in _staged_at(os.path.normpath(path), work):
                yield self._hasher.program(source) if source.is_file() else self._hash(source, work)
            if "/" not in word and (program := self._find(word)):
                yield program

    def _in_folder(self, name: str, words: Iterable[str], work: WorkItem) -> Iterator[object]:
        """For `cd /checks && sh all.sh`, `pytest /checks` and `sh /checks/*.sh`."""
        if not os.path.isdir(name) and is_glob(name):
            name = fixed_prefix(name)
        if not os.path.isdir(name):
            return
        folder = Path(os.path.realpath(name))
        for word in words:
            if not os.path.isabs(word) and os.path.isfile(folder / word):
                yield self._hasher.program(folder / word)
        # Any other, such as /tmp, may be huge, and changes for reasons of its own.
        own = work.spec_dir, *([self._plan.project.root] if self._plan.project.file else [])
        if any(folder.is_relative_to(root.resolve()) for root in own):
            if folder not in self._folders:
                paths = scripts_in(folder, work.never_staged)
                self._folders[folder] = [
                    (storable(one), self._hash(folder / one, work)) for one in paths
                ]
            yield from self._folders[folder]

    def _hash(self, path: Path, work: WorkItem) -> str:
        return self._hasher.file(path, work.never_staged)

    def _find(self, name: str) -> str | None:
        """The hash of a program on PATH, less a first line that says where its interpreter is."""
        if name not in self._on_path:
            self._on_path[name], path = None, shutil.which(name)
            # The system's own tools differ between machines, and are nobody's grading logic.
            if path and os.path.dirname(os.path.realpath(path)) not in posix.SYSTEM_PROGRAMS:
                with suppress(OSError), open(path, "rb") as file:
                    self._on_path[name] = short_hash(
                        re.sub(rb"^#!.*", b"", file.read(_LARGEST_PROGRAM))
                    )
        return self._on_path[name]


def _is_shown_everything(grader: Configured) -> bool:
    return grader.info.reads is None or {"workspace", "output"} <= grader.info.reads


def _staged_at(name: str, work: WorkItem) -> Sequence[Path]:
    """The fixtures that are put at this path of the workspace."""
    environment, found = work.item.stimulus.environment, []
    for file in environment.files if environment else ():
        inside = os.path.relpath(name, file.dest)
        if inside.split("/")[0] != ".." and os.path.exists(work.spec_dir / file.src / inside):
            found.append(work.spec_dir / file.src / inside)
    return found
