"""A stimulus's steps: each is set up, worked on in a new session, and graded, in one container."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from trialrun.inputs.plugins import Configured
from trialrun.model.facts import InheritedFacts
from trialrun.model.metrics import UsageTally
from trialrun.model.verdict import LIMITS, limit_exceeded
from trialrun.stages.execute.agent import AgentOutcome
from trialrun.stages.grade.graders import Grading
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.container import put_files
from trialrun.trial.patches import Patches
from trialrun.trial.setup import run_commands
from trialrun_core import Blame, GraderResult, Metrics, SetupError, Trajectory
from trialrun_core.loader import kinds
from trialrun_core.spec import Constraints, Step
from trialrun_core.trajectory import Alterations

Act = Callable[[], Awaitable[AgentOutcome]]
"""Does the work of the stimulus that the trial has at that time."""


class Stage(Protocol):
    def __call__(self, name: str, blame: Blame) -> AbstractContextManager[None]:
        """Times what it holds, and says whose an error in it is."""


class Steps:
    def __init__(
        self, trial: TrialState, graders: Sequence[Configured], patches: Patches, stage: Stage
    ) -> None:
        self._trial, self._all_graders, self._patches, self._stage = trial, graders, patches, stage
        self._work, self._stimulus = trial.work, trial.work.item.stimulus
        self._done: list[Trajectory] = []
        self._graders = [
            n for n, one in enumerate(graders) if kinds.GRADER.method(one.item, "grade_step")
        ]

    async def run(self, act: Act) -> AgentOutcome:
        """An error is that of the last step that ran."""
        error: BaseException | None = None
        for index, step in enumerate(self._stimulus.steps or ()):
            try:
                with self._stage("setup", "setup"):
                    await self._set_up(step)
            except (SetupError, OSError) as problem:
                error = self._not_set_up(SetupError(f'step "{step.name}": {problem}'))
                break
            with self._as_its_own_trial(index, step):
                trajectory, error, _ = await act()
            self._done.append(trajectory)
            if error or self._joined().end_reason in LIMITS or not await self._passes(trajectory):
                break
        return AgentOutcome(self._joined(), error, produced_nothing=False)

    async def _set_up(self, step: Step) -> None:
        trial, container = self._trial, self._trial.work.container
        live = trial.container("task")
        assert live and container
        trial.watcher.phase("preparing")
        live.user = step.user or container.user or ""
        await put_files(live, step.files, trial.work.spec_dir, owned=True)
        await run_commands(trial, step.commands)
        if step.healthcheck:
            await live.until_healthy(step.healthcheck)

    def _not_set_up(self, error: SetupError) -> SetupError | None:
        """A grader of steps still has a say on those before it."""
        if not self._done:
            raise error
        result = GraderResult(passed=False, status="error", evidence=str(error))
        for index in self._graders:
            self._trial.step_results[index].append(result)
        return None if self._graders else error

    @contextmanager
    def _as_its_own_trial(self, index: int, step: Step) -> Iterator[None]:
        trial, whole = self._trial, self._work
        own = {"prompt": step.prompt, "steps": None, "golden_script": step.golden_script}
        stimulus = self._stimulus.model_copy(update={**own, "constraints": self._limits_left()})
        run = whole.item.run.model_copy(update={"timeout_ms": whole.step_timeouts_ms[index]})
        item = whole.item.model_copy(update={"stimulus": stimulus, "run": run})
        trial.work = whole.model_copy(update={"item": item})
        trial.facts = InheritedFacts(trial.facts.by_name)
        try:
            yield
        finally:
            trial.work = whole

    def _limits_left(self) -> Constraints | None:
        limits = self._stimulus.constraints
        if not (limits and self._done):
            return limits
        used = self._joined().metrics
        spent = {"max_turns": used.turn_count, "max_tokens": used.token_usage.total_tokens}
        left = {n: max(most - spent[n], 1) for n in LIMITS if (most := getattr(limits, n))}
        return limits.model_copy(update=left)

    async def _passes(self, trajectory: Trajectory) -> bool:
        if not self._graders:
            return True
        evidence = await self._patches.finish(trajectory, 1)
        with self._stage("grading", "grader"):
            grading = Grading(self._trial, evidence)
            results = await grading.run_step(self._all_graders, self._graders)
        return all(one.passed and not one.errored for one in results)

    def _joined(self) -> Trajectory:
        """Each step is a turn."""
        parts, item = self._done, self._work.item
        first, last = parts[0], parts[-1]
        events = [
            event.model_copy(update={"turn": turn})
            for turn, one in enumerate(parts)
            for event in one.events
        ]
        cut = {name for one in parts if one.alterations for name in one.alterations.cut}
        unusual = (one.end_reason for one in parts[::-1] if one.end_reason != "completed")
        metrics = _added([one.metrics for one in parts])
        broken = None if item.run.ignore_limits else limit_exceeded(item, metrics)
        changes = {
            "id": first.id,
            "stimulus": self._stimulus,
            "events": tuple(events),
            "metrics": metrics,
            "end_reason": broken or next(unusual, last.end_reason),
            "metadata": last.metadata.model_copy(update={"started_at": first.metadata.started_at}),
            "artifact_dir": next(filter(None, (one.artifact_dir for one in parts)), None),
            "alterations": Alterations(cut=tuple(sorted(cut))) if cut else None,
        }
        return last.model_copy(update=changes)


def _added(parts: Sequence[Metrics]) -> Metrics:
    usage, totals = UsageTally(), dict[str, Any]()
    for one in parts:
        usage.merge(own := one.token_usage)
        if own.cost_usd and not own.call_count:  # An agent may give a cost and no tokens.
            usage.dollars = (usage.dollars or 0) + own.cost_usd
    for name in Metrics.model_fields.keys() - {"token_usage"}:
        values = [getattr(one, name) for one in parts]
        is_counts = name.endswith("_breakdown")
        totals[name] = sum(map(Counter, values), Counter()) if is_counts else sum(values)
    return Metrics(token_usage=usage.usage(), **totals)
