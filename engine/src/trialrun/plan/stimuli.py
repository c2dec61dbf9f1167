"""Planning one eval: what flags, spec and defaults come to for each stimulus."""

import os
import typing
from functools import cached_property
from pathlib import Path
from typing import Any

from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.documents.site import Site
from trialrun.inputs.project.skill_answers import evals_in, specs_and_runs_in
from trialrun.inputs.project.skill_links import unstaged_references, unusable_link
from trialrun.inputs.project.skills import SKILL_FILE, discover_skills, front_matter_problem
from trialrun.inputs.spec.checks import CheckedStimulus, check_support
from trialrun.inputs.spec.golden import golden_paths
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.model.work import WorkItem
from trialrun.plan.fingerprints.graders import GraderInputs
from trialrun.plan.fingerprints.hasher import Hasher
from trialrun.plan.model import Plan, StimulusPlan
from trialrun_core import (
    ReasoningEffort,
    Stimulus,
    TrialItem,
)
from trialrun_core.results import RunSettings
from trialrun_core.spec import Constraints, ExecutorSpec, Scoring

_DEFAULT_TIMEOUT_MS = 120_000
_SOFT_LIMIT_MARGIN_MS = 30_000


class StimulusPlanner:
    def __init__(
        self, plan: Plan, loaded: LoadedSpec, executor: ExecutorSpec, variant: str
    ) -> None:
        self._plan, self._loaded, self._executor, self._variant = plan, loaded, executor, variant
        self._options, self._defaults = plan.options, loaded.spec.defaults
        self._folder, self._fingerprints = loaded.path.parent, GraderInputs(plan, Hasher(plan))
        self._skills_read: set[Path] = set()
        self._specs_in: dict[Path, list[str]] = {}
        self.effort = self._options.reasoning_effort or self._defaults.reasoning_effort
        if self.effort is None and (given := os.environ.get("EVAL_REASONING_EFFORT")):
            if given in typing.get_args(ReasoningEffort):
                self.effort = typing.cast(ReasoningEffort, given)
            else:
                message = f'EVAL_REASONING_EFFORT is "{given}"; use a level such as low or high'
                loaded.site.error("invalid-reasoning-effort", message)

    @property
    def threshold(self) -> float | None:
        given = self._options.threshold
        return (self._loaded.spec.scoring or Scoring()).threshold if given is None else given

    def plan(self, checked: CheckedStimulus, model: str | None, agent: Any) -> StimulusPlan:
        """`agent` is the executor's plugin, or None if it will not be run."""
        stimulus, options, loaded = checked.stimulus, self._options, self._loaded
        site, allowed = loaded.site_of(stimulus), stimulus.supported_executors
        skip_reason = None
        if agent and allowed and self._executor.name not in allowed:
            skip_reason = f"it runs only on {', '.join(allowed)}, not on {self._executor.name}"
        skills = () if skip_reason else self._skills(stimulus, site, check=agent is not None)
        if agent and not skip_reason:
            self._check_links(stimulus, skills)
            self._check_front_matter(skills)
            check_support(
                stimulus,
                self._executor.name,
                agent,
                site,
                skills=bool(skills),
                effort=bool(self.effort),
            )
        runs = 1 if skip_reason else options.runs or stimulus.runs or self._defaults.runs or 1
        item = TrialItem(
            id="",
            eval_name=loaded.spec.name,
            eval_file_path=str(loaded.path),
            variant=self._variant,
            model=model,
            stimulus=stimulus,
            trial_index=0,
            total_trials=runs,
            retry_eligible=options.max_retries != 0 and not options.in_place,
            run=self._settings(stimulus.constraints or Constraints()),
            location=site.location,
        )
        work = WorkItem(
            item=item,
            executor=self._executor,
            spec_dir=self._folder,
            grader_locations=tuple(loaded.site_of(entry).location for entry in stimulus.graders),
            grader_files=tuple(name for one in checked.graders for name in one.info.files),
            grader_variables=tuple(text for one in checked.graders for text in one.info.variables),
            step_timeouts_ms=tuple(
                limit.ms if (limit := options.timeout or step.max_duration) else item.run.timeout_ms
                for step in stimulus.steps or ()
            ),
            judge_provider=self._defaults.judge_provider,
            prices=self._plan.project.config.prices,
            skills=skills,
            never_staged=self._never_staged,
            not_in_skills=self._not_in(skills, stimulus) if skills else frozenset(),
            in_place=options.in_place,
            inline_diffs=options.output == "jsonl" or self._plan.by_variant,
        )
        if not (skip_reason or options.skip_grade):
            fingerprints = self._fingerprints.of_graders(work)
            work = work.model_copy(update={"grader_fingerprints": fingerprints})
        asks = self._plan.asks_judges and not options.skip_grade
        judge_calls = sum(one.info.judge_calls for one in checked.graders) if asks else 0
        judges = [model for one in checked.graders for model in one.info.judge_models]
        user = stimulus.user if agent and not skip_reason else None
        players = (user.model,) if user and user.persona else ()
        return StimulusPlan(
            work, skip_reason, judge_calls, tuple(judges) if judge_calls else (), players
        )

    def _settings(self, limits: Constraints) -> RunSettings:
        options, defaults = self._options, self._defaults
        scoring = self._loaded.spec.scoring or Scoring()
        hard = options.timeout or limits.max_duration or defaults.timeout
        soft = limits.max_agent_duration
        fallback = soft.ms + _SOFT_LIMIT_MARGIN_MS if soft else _DEFAULT_TIMEOUT_MS
        return RunSettings(
            executor=self._executor.name,
            timeout_ms=hard.ms if hard else fallback,
            max_agent_duration_ms=soft.ms if soft else None,
            reasoning_effort=self.effort,
            judge_model=options.judge_model or defaults.judge_model,
            judge_reasoning_effort=options.judge_reasoning_effort
            or defaults.judge_reasoning_effort,
            threshold=self.threshold,
            weights=scoring.weights,
            grading_timeout_ms=scoring.timeout.ms if scoring.timeout else None,
            skip_grade=options.skip_grade,
            ignore_limits=options.ignore_limits,
        )

    def _skills(self, stimulus: Stimulus, site: Site, *, check: bool) -> tuple[Path, ...]:
        names = stimulus.environment.skills if stimulus.environment else None
        if names is None:
            return self._skills_from_flag
        skills = tuple(dict.fromkeys(Path(os.path.normpath(self._folder / name)) for name in names))
        site = site.at("environment", "skills")
        for skill in skills if check else ():
            if not (skill / SKILL_FILE).is_file():
                site.error("environment-resolution-failed", f"there is no {skill / SKILL_FILE}")
            elif any(other != skill and other.name == skill.name for other in skills):
                site.error("environment-resolution-failed", f'two skills are named "{skill.name}"')
        return skills

    def _check_links(self, stimulus: Stimulus, skills: tuple[Path, ...]) -> None:
        site, files = self._loaded.site, stimulus.environment.files if stimulus.environment else ()
        staged = [(self._folder / one.src, one.dest) for one in files if one.dest_root != "assets"]
        staged += [(skill, skill.name) for skill in skills]
        for skill in skills:
            if skill in self._skills_read or not (skill / SKILL_FILE).is_file():
                continue
            if problem := unusable_link(skill, self._folder):
                site.error("skill-link-unusable", problem, "put a copy there, or remove the link")
            elif missing := list(unstaged_references(skill, staged)):
                site.warn(
                    "skill-link-not-staged",
                    f"{skill / SKILL_FILE} links to {', '.join(missing)}, "
                    "which no skill or `files` entry brings to the workspace",
                    "put each in the skill's folder, as a copy or a symbolic link",
                )

    def _check_front_matter(self, skills: tuple[Path, ...]) -> None:
        for file in (skill / SKILL_FILE for skill in skills if skill not in self._skills_read):
            if file.is_file() and (problem := front_matter_problem(file)):
                self._loaded.site.warn(
                    "frontmatter-parse",
                    f"the agent may not be offered the skill in {file}, "
                    f"since its front matter cannot be read: {problem}",
                )
        self._skills_read.update(skills)

    @cached_property
    def _skills_from_flag(self) -> tuple[Path, ...]:
        folder = self._options.skill_dir
        found = discover_skills(folder, self._plan.project.config.paths.skills) if folder else []
        if folder and not found:
            self._loaded.site.warn(
                "skill-discovery-failed", f"--skill-dir {folder} holds no {SKILL_FILE}"
            )
        return tuple({skill.name: skill for skill in reversed(found)}.values())[::-1]

    @cached_property
    def _never_staged(self) -> frozenset[str]:
        options = self._options
        own = [self._plan.output_root, None if options.in_place else options.workspace]
        return frozenset(
            form for path in own if path for form in (str(path), os.path.realpath(path))
        )

    @cached_property
    def _answers(self) -> frozenset[str]:
        """What must not reach an agent through a skill's folder."""
        spec, path = self._loaded.spec, self._loaded.path
        owners = [one.grading_environment for one in self._loaded.levels]
        names = [file.src for owner in owners if owner for file in owner.files]
        names += [name for stimulus in spec.stimuli for name in golden_paths(stimulus)]
        paths = [path, sidecar_of(path), *(self._folder / name for name in names)]
        paths += filter(Path.is_file, self._loaded.inputs)
        return frozenset(map(os.path.realpath, paths))

    def _not_in(self, skills: tuple[Path, ...], stimulus: Stimulus) -> frozenset[str]:
        files = stimulus.environment.files if stimulus.environment else ()
        names = [*(file.src for file in files), *(stimulus.attachments or ())]
        hidden = set(self._answers)
        for skill in skills:
            if skill not in self._specs_in:
                self._specs_in[skill] = list(specs_and_runs_in(skill, self._plan.project))
            hidden.update(self._specs_in[skill])
            if not self._options.stage_skill_evals:
                hidden.update(evals_in(skill, (self._folder / name for name in names)))
        return frozenset(hidden)
