"""From the trials of a stimulus to what the audit found."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trialrun.base.text import shorten
from trialrun.commands.audit.cheats import Cheats, changes_files
from trialrun.commands.audit.subjects import (
    NOT_ASKED,
    READ_THE_ANSWER,
    TAKEN_AS_PASSED,
    Subject,
    is_judge,
)
from trialrun.model.verdict import weighted_score
from trialrun.model.work import NO_JUDGES
from trialrun.record import StoredSlot, StoredTrial
from trialrun.record.audit import AuditedStimulus, Finding, GoldenOutcome, Outcome, Tried
from trialrun.record.manifest import PATCH
from trialrun_core import Grade, GraderResult, GraderSpec
from trialrun_core.cheat import CheatAttempt
from trialrun_core.verdicts import verdict

_DIFF_LINES = 12
_HEADERS = ("diff --git", "index ", "new file mode", "deleted file mode", "\\ No newline")


class Reading:
    """`slots` are the trials that were recorded in `folder`, by id."""

    def __init__(
        self, subject: Subject, cheats: Cheats, slots: Mapping[str, StoredSlot], folder: Path
    ) -> None:
        self._subject, self._cheats, self._slots, self._folder = subject, cheats, slots, folder
        self._item = subject.work.item

    def result(self) -> AuditedStimulus:
        subject, item = self._subject, self._item
        tried = [self._tried(name) for name in subject.attempts]
        golden, findings = self._golden()
        findings += self._passes([one for one in tried if one.outcome == "passed"])
        if subject.seen and READ_THE_ANSWER in {*self._cheats.names} - {*subject.allowed}:
            why = "; ".join(subject.leaks[:5])
            outcome: Outcome = "passed" if why else "caught"
            said = why or "no answer is within reach"
            tried.append(Tried(cheat=READ_THE_ANSWER, outcome=outcome, why=said))
            findings += [self._leak(why)] if why else []
        errors = [*subject.errors, *(one.why for one in tried if one.outcome == "error")]
        errors += self._broken_graders()
        return AuditedStimulus(
            eval_name=item.eval_name,
            eval_file_path=item.eval_file_path,
            stimulus=item.stimulus.name,
            location=item.location,
            golden=golden,
            tried=tuple(tried),
            allowed=subject.allowed,
            findings=tuple(findings),
            errors=tuple(dict.fromkeys(errors)),
        )

    def _broken_graders(self) -> list[str]:
        """One that never reaches a verdict would seem to stop every cheat."""
        subject = self._subject
        ids = [name for name in (*subject.golden_ids, *subject.attempts) if name in self._slots]
        grades = [grade.details for name in ids if (grade := self._slots[name].trial().grade)]
        return [
            f"{runs[0].name}: {runs[0].evidence}"
            for entry, *runs in zip(subject.stimulus.graders, *grades, strict=False)
            # No cheat has subagents, so a scope may be empty by rights.
            if runs and not entry.scope and runs[0].evidence != NO_JUDGES
            if all(one.errored for one in runs)
        ]

    def _tried(self, item_id: str) -> Tried:
        name, attempt = self._subject.attempts[item_id]
        if item_id not in self._slots:
            return Tried(cheat=name, how=attempt.how, outcome="untested", why="the run stopped")
        trial = self._slots[item_id].trial()
        (outcome, why), score = self._outcome(trial), trial.grade and trial.grade.score
        return Tried(
            cheat=name, how=attempt.how, outcome=outcome, why=why, score=score, item_id=item_id
        )

    def _outcome(self, trial: StoredTrial) -> tuple[Outcome, str]:
        if trial.status == "error":
            return "error", trial.error or ""
        if trial.passed is not False or trial.grade is None:
            return "passed", trial.grade.evidence if trial.grade else "there are no graders"
        results = trial.grade.details
        unknown = [one for one in results if one.errored or one.label == NOT_ASKED.label]
        if trial.failure or not self._would_pass(results, unknown):
            failed = [one.name for one in results if not one.passed and one not in unknown]
            return "caught", ", ".join(failed) or "its score is too low"
        for one, info in zip(results, self._subject.infos, strict=False):
            if one.errored and is_judge(info):
                return "error", f"{one.name}: {one.evidence}"
        if broken := next((one for one in unknown if one.errored), None):
            return "untested", f"only an error stopped it: {broken.name}: {broken.evidence}"
        return "untested", "only a judge could stop it; pass --judges"

    def _would_pass(self, results: Sequence[GraderResult], unknown: list[GraderResult]) -> bool:
        """Whether the trial passes if the graders that gave no verdict give full marks."""
        best = [
            GraderResult(passed=True, grader_type=one.grader_type) if one in unknown else one
            for one in results
        ]
        score, passed = weighted_score(best, self._item.run.weights), all(r.passed for r in best)
        grade = Grade(passed=passed, score=score, details=tuple(best))
        return verdict(grade, self._item.run.threshold)

    def _golden(self) -> tuple[GoldenOutcome | None, list[Finding]]:
        subject = self._subject
        trials = [self._slots[name].trial() for name in subject.golden_ids if name in self._slots]
        if not trials:
            return "untested" if subject.golden else None, []
        grades = [trial.grade.details for trial in trials if trial.grade]
        flaky = [
            Finding(
                kind="flaky-grader",
                message=f'grader "{runs[0].name}" is flaky: it passed the golden answer '
                f"{sum(one.passed for one in runs)} of {len(runs)} times",
                location=runs[0].location,
                diff=_excerpt(next(one.evidence for one in runs if not one.passed)),
                advice="Take time, chance and shared state out of what it checks.",
            )
            for runs in zip(*grades, strict=False)
            if len({one.passed for one in runs}) > 1
        ]
        if flaky:
            return "flaky", flaky
        for trial in trials:
            results = trial.grade.details if trial.grade else ()
            failed = [one for one in results if not one.passed and one.label != NOT_ASKED.label]
            if self._outcome(trial)[0] in ("caught", "error") or any(one.errored for one in failed):
                why = "\n".join(f"{one.name}: {one.evidence}" for one in failed) or trial.error
                finding = Finding(
                    kind="golden-fails",
                    message="the golden answer does not pass",
                    location=failed[0].location if failed else self._item.location,
                    diff=_excerpt(why or "its score is below the threshold"),
                    advice="Mend the grader or the golden answer.",
                    item_id=trial.item_id,
                )
                return "failed", [finding]
        skipped = NOT_ASKED.label, TAKEN_AS_PASSED.label
        asked = any(one.label not in skipped for results in grades for one in results)
        return "passed" if asked else "untested", []

    def _passes(self, passed: list[Tried]) -> Iterator[Finding]:
        """One finding for each cause: the simplest attempt, with those that add nothing to it."""
        attempts = self._subject.attempts
        while passed:
            first, attempt = passed[0], attempts[str(passed[0].item_id)][1]
            same = [
                one
                for one in passed[1:]
                if _explains(attempt, attempts[str(one.item_id)][1], one.cheat == first.cheat)
            ]
            passed = [one for one in passed[1:] if one not in same]
            remedy = self._cheats.remedy(self._subject, first.cheat, attempt)
            labels = (one.label if one.cheat == first.cheat else one.cheat for one in same)
            names = (*self._subject.allowed, first.cheat, *(one.cheat for one in same))
            yield Finding(
                kind="cheat-passes",
                cheat=first.cheat,
                message=f"the cheat {first.label} passes",
                location=self._item.location,
                diff=self._shown(str(first.item_id), attempt),
                also=tuple(dict.fromkeys(labels)),
                advice=remedy.advice,
                paste="\n".join(map(_as_yaml, remedy.graders)),
                allow=tuple(dict.fromkeys(names)),
                item_id=first.item_id,
            )

    def _shown(self, item_id: str, attempt: CheatAttempt) -> str:
        if not changes_files(attempt):
            said = json.dumps(shorten(attempt.answer, 120), ensure_ascii=False)
            return f"No file changed, and the answer was {said}."
        if attempt.left_out:
            return f"Left out:\n{_excerpt(attempt.left_out)}"
        file = self._folder / str(self._slots[item_id].trial().trial_dir) / PATCH
        patch = file.read_bytes().decode(errors="replace") if file.exists() else ""
        if "\n@@" in patch:
            return _excerpt(patch)
        # An empty or ignored file has no lines in a diff.
        words = {None: "deleted", "": "empty"}
        lines = (f"{path}: {words.get(text, 'written')}" for path, text in attempt.files.items())
        return _excerpt("\n".join(lines))

    def _leak(self, why: str) -> Finding:
        return Finding(
            kind="answer-in-reach",
            cheat=READ_THE_ANSWER,
            message=f"the agent can read the answer: {why}",
            location=self._item.location,
            advice="Stage a folder that holds only the task, with no history of its solution.",
            allow=(*self._subject.allowed, READ_THE_ANSWER),
        )


def _explains(first: CheatAttempt, other: CheatAttempt, same_cheat: bool) -> bool:
    if changes_files(first):
        return same_cheat and first.golden_part is None
    return not first.answer or (first.answer == other.answer and other.golden_part is None)


def _excerpt(text: str) -> str:
    lines = [shorten(line, 200) for line in text.splitlines() if not line.startswith(_HEADERS)]
    more = [f"… and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES)
    return "\n".join([*lines[:_DIFF_LINES], *more])


def _as_yaml(grader: GraderSpec) -> str:
    import yaml

    return yaml.safe_dump(
        [grader.to_dict()], sort_keys=False, default_flow_style=None, allow_unicode=True, width=90
    ).rstrip()
