"""The experiment: each case on both sides, and each trigger query with the skill."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from trialrun.designs import Conclusion, DesignContext
from trialrun.project import find_skills
from trialrun_command_skill.earlier import check_out
from trialrun_command_skill.finding import EVALS, files_for
from trialrun_command_skill.graders import fair_part, should_trigger
from trialrun_command_skill.settings import Settings
from trialrun_command_skill.subject import TREATMENT, Key, Subject
from trialrun_core import Environment, EvalSpec, Stimulus, TrialrunError
from trialrun_core.spec import Scoring, StopWhen
from trialrun_eval_provider_skill import STEPS

RUNS = 3
"""Where nothing else says. One trial of each could seldom show a difference."""


class SkillDesign:
    name = "skill-test"

    def __init__(self, ctx: DesignContext) -> None:
        path, settings = ctx.request.path, Settings.model_validate(dict(ctx.request.settings))
        self._ctx, self._settings = ctx, settings
        if not (skills := find_skills(path, ctx.project)):
            raise TrialrunError(f"there is no SKILL.md in or under {path}")
        self._subjects = [Subject(skill) for skill in skills]
        self._others: list[Path] = []
        if settings.skill_dir:
            self._others = [one.path for one in find_skills(settings.skill_dir, ctx.project)]
            if not self._others:
                raise TrialrunError(f"--skill-dir {settings.skill_dir} holds no SKILL.md")
        self._paths_by_name: dict[str, list[Path]] = {}
        baseline = f"at-{settings.commit[:7]}" if settings.commit else "without-skill"
        self.variants = baseline, TREATMENT
        self.evals = settings.files or files_for(skills, ctx.project)
        if not self.evals:
            raise TrialrunError(
                f"there is no {EVALS}/evals.json, trigger file or spec for {path}; "
                f'"trialrun init --skill {os.path.relpath(skills[0].path)}" writes starters'
            )

    def adapt(self, variant: str, spec: EvalSpec, path: Path) -> EvalSpec | None:
        subject = self._subject_of(spec, path)
        if subject is None:
            return None
        subject.files.add(str(path))
        name, folder, stimuli = self._free_name(spec.name, path), path.parent, []
        for stimulus in spec.stimuli:
            whole = stimulus.model_copy(update={"graders": spec.graders + stimulus.graders})
            key = name, whole.name
            if (should := should_trigger(whole, subject.skill)) is not None:
                subject.queries[key] = whole, should
                if variant == TREATMENT:
                    stimuli.append(self._query(whole, subject, spec, folder))
            elif case := self._case(whole, subject, key):
                environment = self._on_side(variant, case.environment, subject, folder)
                stimuli.append(case.model_copy(update={"environment": environment}))
        if not stimuli:
            return None
        root = self._on_side(variant, spec.environment, subject, folder) or Environment()
        others = _without(self._others, subject.skill.path)
        changes = {
            "name": name,
            "defaults": spec.defaults.model_copy(update={"runs": spec.defaults.runs or RUNS}),
            "environment": _adding([*self._version(variant, subject), *others], root, folder),
            "graders": (),
            "scoring": _scoring(spec.scoring, stimuli),
            "stimuli": tuple(stimuli),
        }
        return spec.model_copy(update=changes)

    def conclude(self, ending: Conclusion) -> int:
        from trialrun_command_skill.concluding import conclude

        strict = bool(self._ctx.options["require_pass"])
        return conclude(ending, self._subjects, self._settings, require_pass=strict)

    def _subject_of(self, spec: EvalSpec, path: Path) -> Subject | None:
        for subject in self._subjects:
            if path.is_relative_to(subject.skill.path / EVALS):
                return subject
        named = [_real(path.parent, name) for name in _skills_of(spec, *spec.stimuli)]
        found = [one for one in self._subjects if one.skill.path.resolve() in named]
        if self._settings.files and not found:
            if len(self._subjects) > 1:
                raise TrialrunError(f"{path} names none of these skills; give one skill's folder")
            return self._subjects[0]
        if len(found) > 1:
            names = " and ".join(one.skill.name for one in found)
            raise TrialrunError(f"{path} has both {names}; test one skill's folder at a time")
        return found[0] if found else None

    def _free_name(self, name: str, path: Path) -> str:
        """Trials pair by their eval's name, which two skills' specs may share."""
        paths = self._paths_by_name.setdefault(name, [])
        paths += [path] * (path not in paths)
        return f"{name} ({number + 1})" if (number := paths.index(path)) else name

    def _case(self, stimulus: Stimulus, subject: Subject, key: Key) -> Stimulus | None:
        graders = []
        for grader in stimulus.graders:
            fair = grader if self._settings.commit else fair_part(grader, subject.skill)
            if fair is not grader:
                label = "part of " * bool(fair) + (grader.name or grader.type)
                subject.left_out.setdefault(label, {})[key] = None
            graders += [fair] if fair else []
        if not graders:
            subject.unchecked[key] = None
            return None
        subject.cases[key] = stimulus.model_copy(update={"graders": tuple(graders)})
        return subject.cases[key]

    def _query(
        self, stimulus: Stimulus, subject: Subject, spec: EvalSpec, folder: Path
    ) -> Stimulus:
        """The skills that it will be installed beside compete for the query."""
        given = [_real(folder, name) for name in _skills_of(spec, stimulus)]
        taken = {one.name for one in (*given, *self._others, subject.skill.path)}
        rivals = {one.skill.path.name: one.skill.path for one in self._subjects}
        added = [path for name, path in rivals.items() if name not in taken]
        environment = _adding(added, stimulus.environment or Environment(), folder)
        stop = stimulus.stop_when or StopWhen(tool_calls=STEPS)
        stop = stop.model_copy(update={"skill": stop.skill or subject.skill.name})
        return stimulus.model_copy(update={"environment": environment, "stop_when": stop})

    def _version(self, variant: str, subject: Subject) -> list[Path]:
        """The skill as this side has it, if it does."""
        if variant == TREATMENT:
            return [subject.skill.path]
        if (commit := self._settings.commit) and not subject.earlier:
            store = self._ctx.output_root / ".against"
            subject.earlier = check_out(subject.skill.path, commit, store)
        return [subject.earlier] if subject.earlier else []

    def _on_side(
        self, variant: str, environment: Environment | None, subject: Subject, folder: Path
    ) -> Environment | None:
        """Less the skill, and with this side's SKILL.md wherever a file entry names it."""
        if environment is None:
            return None
        real, files = subject.skill.path.resolve(), []
        for file in environment.files:
            source = _real(folder, file.src)
            if variant != TREATMENT and source == (real / "SKILL.md").resolve():
                versions = (one / "SKILL.md" for one in self._version(variant, subject))
                files += [file.model_copy(update={"src": str(one)}) for one in versions]
            elif real.is_relative_to(source):
                raise TrialrunError(
                    f'a spec in {folder} stages "{file.src}", which holds the skill, '
                    "so both sides would have it; name only the input files"
                )
            else:
                files.append(file)
        skills = tuple(name for name in environment.skills or () if _real(folder, name) != real)
        return environment.model_copy(update={"files": tuple(files), "skills": skills})


def _real(folder: Path, name: str) -> Path:
    return Path(os.path.realpath(os.path.normpath(folder / name)))


def _skills_of(*owners: EvalSpec | Stimulus) -> list[str]:
    return [name for one in owners if one.environment for name in one.environment.skills or ()]


def _without(skills: Iterable[Path], tested: Path) -> list[Path]:
    """Another copy of the skill would give it to the baseline."""
    return [one for one in skills if one.name != tested.name and one.resolve() != tested.resolve()]


def _adding(skills: Iterable[Path], environment: Environment, folder: Path) -> Environment:
    names = *(os.path.relpath(one, folder) for one in skills), *(environment.skills or ())
    return environment.model_copy(update={"skills": tuple(dict.fromkeys(names))})


def _scoring(scoring: Scoring | None, stimuli: Sequence[Stimulus]) -> Scoring:
    """The weight of a grader that was left out is shared among the rest."""
    scoring, types = scoring or Scoring(), {g.type for one in stimuli for g in one.graders}
    kept = {name: weight for name, weight in scoring.weights.items() if name in types}
    if len(kept) == len(scoring.weights):
        return scoring
    total = sum(kept.values())
    weights = {name: weight / total for name, weight in kept.items()} if total else {}
    return Scoring(**{**dict(scoring), "weights": weights})
