"""What a grade rests on. A stored grade stands only while its fingerprint is unchanged."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialrun.base import posix
from trialrun.base.hashing import short_hash
from trialrun.base.programs import modules_beside, texts_in
from trialrun.inputs.plugins import Configured
from trialrun.inputs.spec.golden import read_golden_patch
from trialrun.model.work import WorkItem
from trialrun.plan.model import Plan
from trialrun_core import Environment, GraderSpec, TrialrunError
from trialrun_core.loader import kinds

# A word of a command line, unless output is sent to it.
_WORD = re.compile(r"""(>\s*["']?)?([^\s"'`;|&<>()=]+)""")
_QUOTED = re.compile(r"""(>\s*)?(?:"([^"]+)"|'([^']+)')""")
_LARGEST_PROGRAM = 16 << 20


class Fingerprints:
    """They hold no path and no secret, so they are the same wherever the project is checked out."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._programs: dict[Path, list[str]] = {}
        self._on_path: dict[str, str | None] = {}

    def of_graders(self, work: WorkItem) -> tuple[str | None, ...]:
        """None for a grader that rests on its entry in the spec alone."""
        found = (list(self._rests_on(work, entry)) for entry in work.item.stimulus.graders)
        return tuple(short_hash(parts) if parts else None for parts in found)

    def code_of(self, item: Any) -> list[str]:
        """The hashes of a plugin that was named by its path or module."""
        for loaded in self._plan.configurer.plugins.given:
            if any(item is one for one in loaded.items):
                file = getattr(sys.modules.get(loaded.module), "__file__", None)
                if path := loaded.path or (file and Path(file.removesuffix("/__init__.py"))):
                    return self._program(path)
        return []

    def _rests_on(self, work: WorkItem, entry: GraderSpec) -> Iterator[object]:
        try:
            grader = self._plan.configurer.get(kinds.GRADER, entry.type, entry.config)
        except TrialrunError:
            return  # It has been reported, and the eval will not run.
        stimulus, run, info = work.item.stimulus, work.item.run, grader.info
        yield from self.code_of(grader.item)
        if info.judge_calls:
            yield run.judge_model, run.judge_reasoning_effort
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
        for word in dict.fromkeys(_words(entry.config)):
            path = Path(os.path.expandvars(os.path.expanduser(word)))
            if path.is_absolute() or word.startswith("../"):
                if os.path.isfile(folder / path):
                    yield self._program(folder / path)
                continue
            if word == (entry.config or {}).get("path"):
                continue  # It is the agent's work that is looked at, and no part of the grader.
            for source in _staged_at(os.path.normpath(path), work):
                yield self._program(source) if source.is_file() else self._hash(source, work)
            if "/" not in word and (program := self._find(word)):
                yield program

    def _hash(self, path: Path, work: WorkItem) -> str:
        return self._plan.hashes.of(Path(os.path.normpath(path)), work.never_staged)

    def _program(self, path: Path) -> list[str]:
        if path not in self._programs:
            self._programs[path] = [*map(self._plan.hashes.of, [path, *modules_beside(path)])]
        return self._programs[path]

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


def _words(config: Any) -> Iterator[str]:
    for text in texts_in(config):
        yield text
        yield from (word for written, word in _WORD.findall(text) if not written)
        yield from (one or other for written, one, other in _QUOTED.findall(text) if not written)


def _staged_at(name: str, work: WorkItem) -> Sequence[Path]:
    """The fixtures that are put at this path of the workspace."""
    environment, found = work.item.stimulus.environment, []
    for file in environment.files if environment else ():
        inside = os.path.relpath(name, file.dest)
        if inside.split("/")[0] != ".." and os.path.exists(work.spec_dir / file.src / inside):
            found.append(work.spec_dir / file.src / inside)
    return found
