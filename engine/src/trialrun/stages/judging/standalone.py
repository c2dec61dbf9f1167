"""A judge for a command that has no trial to borrow one from."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from trialrun.stages.judging.asking import JudgeBlocked, ask
from trialrun.stages.judging.settings import JudgeSettings, check
from trialrun_core import EvalSpec, TokenUsage, TrialrunError, Usage
from trialrun_core.judge import JudgeAnswer, JudgeRequest
from trialrun_core.loader import Plugins, kinds

if TYPE_CHECKING:
    from trialrun.base.redaction import Redactor
    from trialrun.inputs.project import Project


class Judge:
    """Get one from `find_judge`, and `ask` it inside `async with judge:`."""

    def __init__(
        self,
        settings: JudgeSettings,
        plugins: Plugins,
        redactor: "Redactor",
        specs: Sequence[EvalSpec] = (),
    ) -> None:
        from trialrun.model.metrics import UsageTally

        if problem := check(settings, plugins):
            raise TrialrunError(problem)
        self.settings, self.specs = settings, specs
        self._plugins, self._redactor, self._spent = plugins, redactor, UsageTally()
        self._blocked: dict[str | None, str] = {}

    @property
    def usage(self) -> Usage:
        """Of every model call so far, answered or not."""
        return self._spent.usage()

    async def ask(self, request: JudgeRequest) -> JudgeAnswer:
        """Every failure is a `GraderError`. A model that is blocked is not asked again."""
        if why := self._blocked.get(request.model):
            raise JudgeBlocked(why)
        try:
            return await ask(request, self.settings, self._host)
        except JudgeBlocked as error:
            self._blocked[request.model] = str(error)
            raise

    async def __aenter__(self) -> Self:
        self._host = _Host(self)
        self._blocked.clear()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._host.close()


class _Host:
    def __init__(self, judge: Judge) -> None:
        from trialrun.base.process.janitor import TEMP_PREFIX
        from trialrun.base.process.scope import Processes, Scope

        self.plugins, self.redact, self._spent = judge._plugins, judge._redactor.text, judge._spent
        self._temp_dir = Path(tempfile.mkdtemp(prefix=TEMP_PREFIX)).resolve()
        (self._temp_dir / ".trialrun").touch()  # So that the janitor clears it after a kill.
        self.scratch = self._temp_dir / "judge"
        self.scratch.mkdir()
        self._processes = Processes(self._temp_dir, adopt_orphans=False)
        self._scope = Scope(self._processes, "judge", lambda: (self.scratch, self.scratch))
        self.launcher = self._scope.launcher

    def on_usage(self, call: TokenUsage) -> None:
        self._spent.add(call)

    def on_rate_limit(self, seconds: float | None) -> None:
        """Each request waits by itself; there are no trials to hold back."""

    async def close(self) -> None:
        from trialrun.base.process.janitor import remove_temp_dir

        try:
            await self._scope.close()
            remove_temp_dir(self._temp_dir)
        finally:
            self._processes.close()


def find_judge(
    model: str | None = None,
    reasoning_effort: str | None = None,
    *,
    spec: Path | None = None,
    params: Sequence[str] = (),
) -> Judge:
    """The judge that `eval` would use here: the project's providers and secrets apply.

    `spec`, a file or folder, gives the provider and the defaults; `params` are `NAME=VALUE`.
    Raises `TrialrunError` if a spec is bad, or if it is plain that no judging could succeed.
    """
    from trialrun.base.redaction import Redactor
    from trialrun.inputs.documents.params import parse_flags
    from trialrun.inputs.plugins import new_plugins
    from trialrun.inputs.plugins.loading import load_listed
    from trialrun.inputs.project import find_project
    from trialrun.inputs.spec.providing import SpecLoader

    project, values = find_project(spec.parent if spec else Path.cwd()), parse_flags(tuple(params))
    project = project if project.file else find_project(Path.cwd())
    plugins = new_plugins()
    load_listed(plugins, project, {kinds.PROVIDER: ()}, project.root)
    redactor = Redactor(project.config.secrets.names, project.config.secrets.allow)
    redactor.learn_variables(values)
    redactor.learn(project.config.environments)
    loader = SpecLoader(plugins, project, None, project.root)
    loaded = loader.load(spec.absolute(), project, values) if spec else []
    if errors := [
        found for one in loaded for found in one.diagnostics if found.severity == "error"
    ]:
        raise TrialrunError(redactor.text("\n".join(map(str, errors))))
    specs = [one.spec for one in loaded]
    redactor.learn([one.to_dict() for one in specs])
    settings = agreed_settings(specs, model, reasoning_effort, project)
    return Judge(settings, plugins, redactor, specs)


def agreed_settings(
    specs: Sequence[EvalSpec], model: str | None, reasoning_effort: str | None, project: "Project"
) -> JudgeSettings:
    """One judge serves all the specs, so they must agree on whatever no flag gives."""

    def default(key: str) -> Any:
        values = [getattr(one.defaults, key) for one in specs]
        values = values or [getattr(project.config.defaults, key)]
        if any(value != values[0] for value in values):
            raise TrialrunError(f"the evals or variants differ in {key}; a comparison needs one")
        return values[0]

    return JudgeSettings(
        model=model or default("judge_model"),
        reasoning_effort=reasoning_effort or default("judge_reasoning_effort"),
        provider=default("judge_provider"),
        prices=project.config.prices,
    )
