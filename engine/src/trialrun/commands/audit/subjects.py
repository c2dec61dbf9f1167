"""A stimulus under audit, and the scripted sources of its trials."""

from dataclasses import dataclass, field
from typing import Any

from trialrun.inputs.golden import has_golden, read_golden, refusal
from trialrun.model import defaults
from trialrun.model.work import Golden, WorkItem
from trialrun.plan.model import EvalPlan, Plan, Slot, StimulusPlan, id_stem
from trialrun_core import GraderInfo, GraderResult, Stimulus, TrialrunError
from trialrun_core.cheat import CheatAttempt, CheatContext

READ_THE_ANSWER = "read-the-answer"
NOT_ASKED = GraderResult(
    passed=False, label="not asked", evidence="A judge is asked only with --judges."
)
TAKEN_AS_PASSED = GraderResult(
    passed=True, label="not answered", evidence="The golden answer says nothing of this."
)


@dataclass(eq=False)
class Subject:
    eval: EvalPlan
    planned: StimulusPlan
    infos: list[GraderInfo]
    judges: bool
    golden: Golden | None = None
    seen: CheatContext | None = None
    """None until its workspace has been surveyed."""
    leaks: tuple[str, ...] = ()
    globs: dict[str, str] = field(default_factory=dict)
    """What the graders name, by a path that matches."""
    errors: list[str] = field(default_factory=list)
    attempts: dict[str, tuple[str, CheatAttempt]] = field(default_factory=dict)
    """With their cheats' names, by slot id."""
    golden_ids: list[str] = field(default_factory=list)

    @property
    def work(self) -> WorkItem:
        return self.planned.work

    @property
    def stimulus(self) -> Stimulus:
        return self.work.item.stimulus

    @property
    def allowed(self) -> tuple[str, ...]:
        return self.stimulus.audit.allow if self.stimulus.audit else ()

    @property
    def folders(self) -> tuple[str, ...]:
        return self.work.container.folders if self.work.container else ()

    @property
    def judged(self) -> bool:
        return self.judges and any(map(is_judge, self.infos))

    def slot(self, index: int, source: Any, **fields: Any) -> Slot:
        name = f"{id_stem(self.work.item)}-{index}"
        return Slot(name, self.eval, self.planned, index, source=source, fields=fields)

    def played(self, attempt: CheatAttempt) -> Golden:
        if attempt.golden_part is not None and self.golden:
            # A part of what the command did must not be completed by the command.
            command = self.golden.command if self.golden.patch else None
            part = {"patch": attempt.golden_part, "command": command, "is_part": True}
            return self.golden.model_copy(update=part)
        measured = any(one.type == defaults.METRICS_GRADER for one in self.stimulus.graders)
        return Golden(
            files=attempt.files,
            trajectory=_trajectory(self.stimulus, attempt),
            # With no file at all, a grader of metrics would error, and not fail.
            metrics={} if measured else None,
            standing=tuple(self._unasked(info) for info in self.infos),
            asks_judges=self.judges,
        )

    def read_golden(self) -> None:
        try:
            golden = read_golden(self.stimulus, self.work.spec_dir)
        except TrialrunError as error:
            self.errors.append(str(error))
            return
        standing = tuple(
            TAKEN_AS_PASSED if refusal(entry, info, golden, baseline=False) else self._unasked(info)
            for entry, info in zip(self.stimulus.graders, self.infos, strict=True)
        )
        self.golden = golden.model_copy(update={"standing": standing, "asks_judges": self.judges})

    def _unasked(self, info: GraderInfo) -> GraderResult | None:
        return NOT_ASKED if is_judge(info) and not self.judges else None


def is_judge(info: GraderInfo) -> bool:
    return info.judge_calls > 0 or "judge" in (info.reads or ())


def subjects_of(plan: Plan) -> list[Subject]:
    subjects = []
    for one in plan.evals:
        for planned in one.stimuli:
            entries = planned.work.item.stimulus.graders
            infos = [grader.info for grader in plan.configurer.graders(entries)]
            subjects.append(subject := Subject(one, planned, infos, plan.asks_judges))
            if has_golden(subject.stimulus):
                subject.read_golden()
    return subjects


def _trajectory(stimulus: Stimulus, attempt: CheatAttempt) -> dict[str, Any]:
    """As ATIF. It shows the edits, so that a grader of tool calls has its chance."""
    calls = [
        ("bash", {"command": f"rm {path}"}) if text is None else ("edit", {"path": path})
        for path, text in attempt.files.items()
    ]
    calls += [("bash", {"command": command}) for command in attempt.commands]
    steps: list[dict[str, Any]] = []
    for prompt in stimulus.prompts:
        steps.append({"source": "user", "message": prompt})
        if calls:
            made = [
                {"tool_call_id": f"call-{n}", "function_name": name, "arguments": arguments}
                for n, (name, arguments) in enumerate(calls)
            ]
            results = [{"source_call_id": one["tool_call_id"], "content": ""} for one in made]
            work = {"tool_calls": made, "observation": {"results": results}}
            steps.append({"source": "agent", "message": "", **work})
            calls = []
        steps.append({"source": "agent", "message": attempt.answer})
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": f"audit-{stimulus.name}",
        "agent": {"name": "audit", "version": "1", "model_name": "audit"},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }
