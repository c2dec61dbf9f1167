"""The first plan of an audit: one look at each workspace, from which the cheats are made."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from trialrun.commands.audit.names import example_of, names_in
from trialrun.commands.audit.subjects import NOT_ASKED, Subject
from trialrun.inputs.spec.golden import golden_paths
from trialrun.model.work import Answers, Golden
from trialrun.plan.model import Plan, Slot
from trialrun.record.manifest import PATCH
from trialrun.run.driver import RunEnding, drive, feed_of
from trialrun.run.sink import Finished, Sink
from trialrun.trial.survey import SURVEY, Survey
from trialrun_core import GraderResult, TrialResult
from trialrun_core.cheat import CheatContext

_FAILURE = re.compile(r"FAIL|ERROR|not ok|[✖✕●]|^\s*(File \"|at |location:)|^_+ ")


class _Scratch(Sink):
    def __init__(self, path: Path) -> None:
        self.path, self._count = path, 0
        self.results: dict[str, TrialResult] = {}

    def new_attempt(self, slot: Slot) -> tuple[int, str]:
        self._count += 1
        (self.path / str(self._count)).mkdir()
        return 1, str(self._count)

    def add(self, finished: Finished) -> None:
        self.results[finished.slot.id] = finished.result

    def file(self, slot: Slot, name: str) -> Path | None:
        result = self.results[slot.id]
        return self.path / str(result.trial_dir) / name if result.status == "success" else None


def survey(
    plan: Plan, subjects: Sequence[Subject], folder: Path, *, owns_process: bool
) -> RunEnding:
    """Fills in what each subject's cheats may see."""
    looks = {one: one.slot(0, _look(one)) for one in subjects}
    # What a golden command changes is known only once it has run.
    scripts = {
        one: one.slot(1, Golden(command=one.golden.command, standing=(NOT_ASKED,) * len(one.infos)))
        for one in subjects
        if one.golden and one.golden.command and not one.golden.patch
    }
    slots, record = (*looks.values(), *scripts.values()), _Scratch(folder)
    ending = drive(replace(plan, slots=slots), record, feed_of(slots), owns_process=owns_process)
    for one in subjects if ending.status == "completed" else ():
        result, file = record.results[looks[one].id], record.file(looks[one], SURVEY)
        if file is None:
            one.errors.append(result.error or "its workspace could not be set up")
            continue
        found, patch = Survey.model_validate_json(file.read_bytes()), None
        if one in scripts and (file := record.file(scripts[one], PATCH)) and file.exists():
            patch = file.read_bytes().decode(errors="replace")
        graded = result.grade.details if result.grade else ()
        one.seen, one.leaks = _context(one, found, graded, patch), found.leaks
    return ending


def _look(subject: Subject) -> Golden:
    """Only the graders that run commands are asked, to learn which tests fail."""
    patch = subject.golden and subject.golden.patch
    texts = {"the spec": subject.eval.loaded.site.document.source or b""}
    if subject.golden:
        folder, names = subject.work.spec_dir, golden_paths(subject.stimulus)
        for name in names:
            path = folder / name
            # A folder is a script's, whose data the task may rightly have too.
            scripts = {f"{name}/{one.name}": one for one in sorted(path.glob("*.sh"))}
            files = scripts if path.is_dir() else {name: path}
            texts |= {f"the golden {what}": one.read_bytes() for what, one in files.items()}
    if (source := subject.stimulus.golden_patch) and source.inline:
        texts["the golden patch"] = source.inline.encode()
    answers = {what: data.decode("utf-8-sig", "replace") for what, data in texts.items()}
    marks: dict[str, tuple[str, ...]] = {what: (text,) for what, text in answers.items()}
    # By these an earlier version of the spec is known too.
    if (line := max(subject.stimulus.prompt.splitlines(), key=len).strip()) in answers["the spec"]:
        marks["the spec"] = line, "stimuli", "graders"
    return Golden(
        survey=Answers(marks=marks, patch=patch),
        standing=tuple(None if info.command else NOT_ASKED for info in subject.infos),
        asks_judges=False,
    )


def _context(
    subject: Subject, found: Survey, graded: Sequence[GraderResult], patch: str | None
) -> CheatContext:
    stimulus, must_change = subject.stimulus, list[str]()
    grading = stimulus.grading_environment
    hidden = {file.dest for file in grading.files} if grading else set()
    for info in subject.infos:
        named = [name for name in names_in(info.command or "") if name not in hidden]
        paths = {path: glob for glob in info.expects if (path := example_of(glob, found.files))}
        subject.globs |= paths | {name: name for name in named}
        must_change += paths if "diff" in (info.reads or ()) else ()
    return CheatContext(
        prompts=stimulus.prompts,
        files=found.files,
        mentioned=tuple(names_in(stimulus.prompt)),
        expected=tuple(subject.globs),
        must_change=tuple(dict.fromkeys(must_change)),
        is_failing=_failures(graded),
        golden_patch=patch or (subject.golden.patch if subject.golden else None),
        judged=subject.judged,
        folders=subject.folders,
    )


def _failures(graded: Sequence[GraderResult]) -> Callable[[str], bool]:
    """A cheat may ask about a name, and never gets the output, which may hold expected values."""
    said = "\n".join(one.found or "" for one in graded if not one.passed)
    lines = "\n".join(filter(_FAILURE.search, said.splitlines()))
    return lambda name: bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", lines))
