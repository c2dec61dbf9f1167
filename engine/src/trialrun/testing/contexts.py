"""Contexts for unit tests. They start no process and ask no model: the test scripts the answers."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from trialrun.base.globs import find_files
from trialrun.base.patterns.search import Searcher
from trialrun.inputs.atif.writing import to_atif
from trialrun.model.facts import Facts
from trialrun.stages.grade.file_changes import from_diff, matching
from trialrun.testing.trials import as_event, evidence_of
from trialrun_core import (
    CommandResult,
    Event,
    EventData,
    ExecutorContext,
    FileChanges,
    GraderContext,
    GraderError,
    GraderResult,
    LiveContainer,
    Match,
    McpServer,
    SimulatedOutput,
    Skill,
    Stimulus,
    Trajectory,
    Usage,
)
from trialrun_core.context import Command
from trialrun_core.judge import JudgeAnswer, JudgeRequest
from trialrun_core.models import freeze
from trialrun_core.results import RunSettings


class _FakeContext:
    assets_dir: Path | None = None
    container: LiveContainer | None = None
    """Set it to a `FakeContainer` to test with one."""
    settings = RunSettings(executor="test", timeout_ms=120_000)

    def __init__(
        self, config: Any, stimulus: Mapping[str, Any], results: Iterable[CommandResult]
    ) -> None:
        self.config = freeze(config or {}) if isinstance(config, dict | None) else config
        self.stimulus = Stimulus.model_validate({"name": "test", **stimulus})
        self.spec_dir = Path.cwd()
        self.warnings: list[str] = []
        self.commands: list[Command] = []
        self._results, self._facts = iter(results), Facts()
        self._temp = tempfile.TemporaryDirectory()

    def __del__(self) -> None:
        if hasattr(self, "_temp"):
            self._temp.cleanup()

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._temp.name)).resolve()

    @cached_property
    def workspace(self) -> Path:
        return self._folder()

    @cached_property
    def scratch(self) -> Path:
        return self._folder()

    @cached_property
    def artifact_dir(self) -> Path:
        return self._folder()

    @property
    def facts(self) -> dict[str, Any]:
        return {name: fact.value for name, fact in self._facts.by_name.items()}

    def fact(self, name: str, value: Any) -> None:
        self._facts.add(name, value)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    async def search(self, pattern: str, text: str) -> Match | None:
        return Searcher.search_now(pattern, text)

    async def run(self, command: Command, **_options: Any) -> CommandResult:
        self.commands.append(command)
        if (result := next(self._results, None)) is None:
            raise AssertionError(f"no result is left for {command!r}; add one to results=")
        return result

    async def spawn(self, command: Command, **options: Any) -> NoReturn:
        self.launcher(command)

    def launcher(self, argv: Sequence[str], **_options: Any) -> NoReturn:
        raise AssertionError(
            "a fake context starts no process; test this with execute() or grade()"
        )


class FakeGraderContext(_FakeContext):
    """`results` answer `ctx.run` in order, and `answers` `ctx.judge`.

    Afterwards, look at `facts`, `warnings`, `commands` and `questions`.
    """

    turn: int | None = None
    judge_provider: Any = None
    step_results: Sequence[GraderResult] = ()

    def __init__(
        self,
        *,
        config: Any = None,
        output: str | None = None,
        events: Iterable[EventData | Mapping[str, Any]] = (),
        diff: str | None = None,
        golden_patch: str | None = None,
        stimulus: Mapping[str, Any] | None = None,
        results: Iterable[CommandResult] = (),
        answers: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        task = {} if "turns" in (stimulus or {}) else {"prompt": "Do the task."}
        super().__init__(config, {**task, **(stimulus or {})}, results)
        self.trajectory = Trajectory(
            stimulus=self.stimulus, diff=diff, **evidence_of(events, output)
        )
        self.questions: list[JudgeRequest] = []
        self._golden_patch, self._answers = golden_patch, iter(answers)

    def atif(self) -> dict[str, Any]:
        return to_atif(self.trajectory)

    async def diff(self) -> str:
        if self.trajectory.diff is None:
            raise GraderError("the record has no diff")
        return self.trajectory.diff

    async def file_changes(self, pattern: str = "**") -> FileChanges:
        return matching(from_diff(await self.diff(), None), pattern)

    async def golden_patch(self) -> str | None:
        return self._golden_patch

    async def glob(self, pattern: str) -> Sequence[str]:
        return find_files(self.workspace, pattern)

    async def judge(self, request: JudgeRequest) -> JudgeAnswer:
        import jsonschema

        self.questions.append(request)
        if (value := next(self._answers, None)) is None:
            raise AssertionError("no answer is left for the judge; add one to answers=")
        # A real judge's answer has passed both of these.
        jsonschema.validate(value, request.answer_schema)
        if problem := request.check and request.check(value):
            raise GraderError(f"the judge gave no valid answer: {problem}")
        return JudgeAnswer(value=value, model=request.model or "fake", usage=Usage())


class FakeExecutorContext(_FakeContext):
    """`results` answer `ctx.run` in order.

    Afterwards, look at `events`, `logged`, `described`, `facts`, `warnings` and `commands`.
    """

    session_id = "test"
    reasoning_effort: str | None = None
    skills: Sequence[Skill] = ()
    attachments: Sequence[Path] = ()

    def __init__(
        self,
        *,
        config: Any = None,
        prompt: str = "Do the task.",
        turns: Sequence[str] | None = None,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        results: Iterable[CommandResult] = (),
    ) -> None:
        super().__init__(config, {"turns": list(turns)} if turns else {"prompt": prompt}, results)
        self.model, self.env = model, env or {}
        self.mcp_servers: Mapping[str, McpServer] = {}
        self.events: list[Event] = []
        """Only those that the executor emitted."""
        self.logged: list[Any] = []
        self.described: dict[str, Any] = {}
        self.deferred: list[Callable[[], Awaitable[None]]] = []

    @property
    def workdir(self) -> Path:
        return Path(self.container.workdir) if self.container else self.workspace

    @property
    def shared_dir(self) -> Path:
        return self.scratch

    async def prompts(self, *, record: bool = True) -> AsyncIterator[str]:
        for prompt in self.stimulus.prompts:
            yield prompt

    async def ask_user(
        self, question: str, choices: Sequence[str] = (), *, tool: str | None = None
    ) -> str | None:
        return None

    def emit(self, event: EventData | Event, *, agent_id: str | None = None) -> None:
        whole = as_event(event)
        self.events.append(whole.model_copy(update={"agent_id": agent_id or whole.agent_id}))

    def log(self, raw: Any) -> None:
        self.logged.append(raw)

    def describe(self, **used: Any) -> None:
        self.described |= {name: value for name, value in used.items() if value is not None}

    def adopt(self, trajectory: Trajectory) -> None:
        self.events += trajectory.events

    def defer(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        self.deferred.append(clean_up)

    async def converse(self, setup: Any, hold: Any) -> None:
        """It has no model. Use `trialrun.testing.execute` for an executor that needs one."""
        raise NotImplementedError("a fake context has no model; use trialrun.testing.execute")

    async def simulate(self, tool: str, arguments: Any) -> SimulatedOutput | None:
        return None


if TYPE_CHECKING:  # So that mypy says when the fakes fall behind the contracts.
    _grading: GraderContext = FakeGraderContext()
    _executing: ExecutorContext = FakeExecutorContext()
