"""One attempt at a trial: set up, run the agent, take the patch, grade, clean up."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from trialrun.base.calling import blocking, to_the_end
from trialrun.inputs.plugins import Configured
from trialrun.model.verdict import combine, limit_failure
from trialrun.model.work import Block, Outcome
from trialrun.record.manifest import EXECUTOR_ARTIFACTS
from trialrun.stages.execute.agent import AgentOutcome, run_agent
from trialrun.stages.execute.context import AgentContext
from trialrun.stages.grade.evidence import TrialEvidence, without_caches
from trialrun.stages.grade.graders import Grading
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.artifacts import save_artifacts
from trialrun.stages.workspace.container import copy_of, put_files
from trialrun.stages.workspace.files import is_folder
from trialrun.trial.blame import blame_for, message_for, transient_cause
from trialrun.trial.output import TrialOutput
from trialrun.trial.patches import Patches
from trialrun.trial.setup import set_up
from trialrun.trial.unfinished import forgiven
from trialrun_core import Blame, LiveContainer, Trajectory, TrialResult
from trialrun_core.loader import kinds
from trialrun_core.outcomes import BlockedError
from trialrun_core.spec import ArtifactGlobs
from trialrun_core.trajectory import Alterations
from trialrun_core.verdicts import verdict

_CHEAP_MS = 500
_INSTANT = {"output", "events", "metrics", "diff"}


class Attempt:
    def __init__(self, trial: TrialState, folder: Path | None) -> None:
        self.trial, self.work, self.item = trial, trial.work, trial.work.item
        self.output = TrialOutput(folder, trial.work, trial.services.redactor)
        self.graders: list[Configured] = []
        self.stored: Trajectory | None = None
        self._stage: Blame = "setup"
        self._timings: dict[str, float] = {}
        self._needs_agent, self._prompts_sent = False, 0

    async def run(self) -> Outcome:
        began, transient = time.monotonic(), None
        fields: dict[str, Any]
        try:
            if not self.item.run.skip_grade:
                self.graders = self.trial.services.configurer.graders(self.item.stimulus.graders)
            fields = await self._grade(await self.gather_evidence())
        except Exception as error:
            blame, transient = blame_for(error, self._stage), transient_cause(error)
            fields = {
                "status": "error",
                "passed": False,
                "blame": blame,
                "error": message_for(error),
            }
            if isinstance(error, BlockedError):
                self.trial.blocks.append(Block(message=fields["error"]))
        finally:
            await self._clean_up()

        trial = self.trial
        blocks = tuple(
            map(trial.services.redactor.model, trial.blocks if "blame" in fields else ())
        )
        result = TrialResult(
            item_id=self.item.id,
            attempt=self.work.attempt,
            duration_ms=round((time.monotonic() - began) * 1000),
            workspace_path=str(self.work.workspace) if self.work.workspace else None,
            trial_dir=self.work.trial_dir,
            timings=self._timings,
            commands=tuple(trial.commands),
            judge_usage=trial.judge_usage.usage() if trial.judge_usage.calls else None,
            facts=trial.facts.by_name,
            blocked=bool(blocks) or None,
            **fields,
        )
        result = trial.services.redactor.model(result).model_copy(
            update={"trajectory": self.stored}
        )
        self.output.save_result(result)
        wait = getattr(transient, "retry_after", None)
        return Outcome(
            result=result,
            retryable=transient is not None,
            retry_after=wait if isinstance(wait, int | float) else None,
            rate_limited=bool(getattr(transient, "rate_limited", False)),
            needs_agent=self._needs_agent,
            blocks=blocks,
        )

    async def gather_evidence(self) -> TrialEvidence:
        trial, executor = self.trial, self.work.executor
        trial.watcher.phase("preparing")
        with self.stage("setup", "setup"):
            agent = trial.services.configurer.get(kinds.EXECUTOR, executor.name, executor.config)
            await set_up(trial)

        patches = Patches(trial, self.output, self.graders)
        run = await self.in_steps(partial(self._run_agent, agent, patches), patches)
        with self.stage("agent", "harness"):
            evidence = await patches.finish(run.trajectory, self._prompts_sent)
        if not run.produced_nothing or patches.data:
            self.stored = self.output.stored(evidence.trajectory, patches.data)
        if run.error:
            self._stage = "agent"
            raise run.error if isinstance(run.error, Exception) else RuntimeError(repr(run.error))
        return evidence

    async def in_steps(
        self, act: Callable[[], Awaitable[AgentOutcome]], patches: Patches
    ) -> AgentOutcome:
        """Act once, or once for each of the stimulus's steps."""
        if not self.item.stimulus.steps:
            return await act()
        from trialrun.trial.steps import Steps

        return await Steps(self.trial, self.graders, patches, self.stage).run(act)

    async def _run_agent(self, agent: Configured, patches: Patches) -> AgentOutcome:
        trial = self.trial
        trial.watcher.phase("running-prompt")
        with self.stage("agent", "harness"):
            end_turn = patches.end_turn if patches.by_turn else None
            ctx = AgentContext(trial, agent.config, self.output.open_log, end_turn)
            try:
                run = await run_agent(trial, agent.item, ctx)
            finally:
                ctx.close()
        self._prompts_sent = ctx.prompts_sent
        return forgiven(run, self.graders, trial)

    @contextmanager
    def stage(self, name: str, blame: Blame) -> Iterator[None]:
        began, self._stage = time.monotonic(), blame
        try:
            yield
        finally:
            spent = (time.monotonic() - began) * 1000
            self._timings[name] = round(self._timings.get(name, 0) + spent, 1)

    async def _grade(self, evidence: TrialEvidence) -> dict[str, Any]:
        trial, item, trajectory = self.trial, self.item, evidence.trajectory
        assert self.stored
        if trajectory.artifact_dir:
            await self._keep(Path(trajectory.artifact_dir), EXECUTOR_ARTIFACTS)
        agent_facts = dict(trial.facts.by_name)
        if self._is_worth_saving(trajectory):
            self.output.save_checkpoint(self.stored, agent_facts)
            await self._save_leftovers(self.stored.alterations or Alterations())

        live = trial.container("grading")
        if live and item.stimulus.artifacts:  # Before the grading files come.
            await self._keep_from(live, item.stimulus.artifacts)

        results = []
        if self.graders:
            with self.stage("grading", "grader"):
                await self._add_grading_files(evidence)
                grading = Grading(trial, evidence)
                results = await grading.run(self.graders)
                self._needs_agent = grading.needs_agent
        if item.stimulus.artifacts and evidence.workspace and not self.work.container:
            await self._keep(trial.folder.workspace, "artifacts", item.stimulus.artifacts)

        if trial.grader_artifacts:
            await self._keep(trial.grader_artifacts, "artifacts")

        limit = limit_failure(item, trajectory)
        fields: dict[str, Any] = {"status": "success"}
        if results or (limit and not item.run.skip_grade):
            grade = combine(item, trajectory, results, limit)
            fields |= {"grade": grade, "passed": verdict(grade, item.run.threshold)}
            if grade.errored:
                fields["blame"] = "setup" if trial.blocks else "grader"
                self.output.save_checkpoint(self.stored, agent_facts)
        if limit:
            fields |= {"passed": False, "failure": limit.evidence}
        return fields

    def _is_worth_saving(self, trajectory: Trajectory) -> bool:
        """Not if the agent cost next to nothing and its result is about to be written anyway."""
        metrics, reads = trajectory.metrics, [one.info.reads for one in self.graders]
        called = metrics.token_usage.call_count > 0 or trajectory.user_usage is not None
        paid = called or metrics.wall_time_ms > _CHEAP_MS
        return paid or not all(one is not None and one <= _INSTANT for one in reads)

    async def _save_leftovers(self, alterations: Alterations) -> None:
        """Before graders can change them. Without them, `resume` would need the agent again."""
        paths = without_caches(alterations.left_out)
        wanted = self.output.folder and any(one.may_read_workspace for one in self.graders)
        # A name that was cut short, or is not UTF-8, no longer says which file it was.
        exact = "./" not in paths and not any("\ufffd" in path for path in paths)
        # A secret in the patch may be in a commit too, where compression hides it from us.
        clean = "workspace" not in alterations.redacted
        if paths and wanted and exact and clean and not self.work.in_place:
            from trialrun.stages.workspace.leftovers import pack

            root, redactor = self.trial.folder.workspace, self.trial.services.redactor
            with suppress(OSError):
                if packed := await blocking(pack, root, paths, redactor.holds_secret):
                    self.output.save_leftovers(packed)

    async def _add_grading_files(self, evidence: TrialEvidence) -> None:
        stimulus, grading = self.item.stimulus, self.item.stimulus.grading_environment
        if grading and grading.files and evidence.workspace:
            sources = [(self.work.spec_dir / file.src, file.dest) for file in grading.files]
            if live := self.trial.container("grading"):
                await put_files(live, grading.files, self.work.spec_dir)
            if self.work.container:
                return
            # Artifacts are taken from the workspace, and must not pick up grading files.
            folder = await self.trial.folder.for_grading(sources, copy=bool(stimulus.artifacts))
            evidence.workspace = folder
            evidence.trajectory = evidence.trajectory.model_copy(update={"work_dir": str(folder)})

    async def _keep_from(self, live: LiveContainer, globs: ArtifactGlobs) -> None:
        try:
            await self._keep(await copy_of(live, self.trial.folder), "artifacts", globs)
        except OSError as error:
            self.trial.warn(f"could not keep the artifacts: {error}")

    async def _keep(self, source: Path, name: str, globs: ArtifactGlobs | None = None) -> None:
        """Copy artifacts into the record. A failure only warns."""
        target, redactor = self.output.folder, self.trial.services.redactor
        if target is None or not is_folder(source):
            return
        try:
            if left := await blocking(save_artifacts, source, globs, target / name, redactor):
                self.trial.warn(
                    f"artifacts over the size limit were not kept: {', '.join(left[:5])}"
                )
        except (OSError, ValueError) as error:
            self.trial.warn(f"could not keep the artifacts: {error}")

    async def _clean_up(self) -> None:
        trial, confinement = self.trial, self.trial.services.processes.confinement

        async def clean_up() -> None:
            while trial.deferred:
                trial.abandoned = True  # Its executor has processes that we know nothing of.
                try:
                    await trial.deferred.pop()()
                except Exception as error:
                    trial.warn(f"the executor could not clean up: {message_for(error)}")
            if confinement:
                await confinement.tidy(confinement.sandbox.remove_containers())
            survivors = [pid for scope in trial.scopes for pid in await scope.close()]
            if survivors:
                trial.warn(f"could not end the processes {', '.join(map(str, survivors))}")
            try:
                doubt = trial.abandoned or any(s.may_have_left_a_process for s in trial.scopes)
                await trial.folder.remove(reusable=not (survivors or doubt))
            except OSError as error:
                trial.warn(f"could not remove the workspace: {error}")

        has_processes = confinement or trial.deferred or any(scope.used for scope in trial.scopes)
        await (to_the_end(clean_up()) if has_processes else clean_up())
