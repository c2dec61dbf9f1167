"""All that can change what an agent does, and what more it may rest on that cannot be seen."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialrun.base.hashing import short_hash
from trialrun.base.programs import relative_paths, words_in
from trialrun.inputs.plugins import Configured
from trialrun.inputs.spec.dependencies import dependencies_of
from trialrun.inputs.spec.environments import Anchored
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.model.fingerprint import DEPENDS_ON, PROMPT, STIMULUS
from trialrun.model.work import WorkItem
from trialrun.plan.commits import commit_of, source_of
from trialrun.plan.fingerprints.hasher import Hasher
from trialrun.plan.fingerprints.judges import judge_inputs
from trialrun.plan.inputs import hash_dependencies
from trialrun.plan.model import Plan
from trialrun.plan.services import provider_of
from trialrun_core import Environment, McpServer, TrialrunError
from trialrun_core.environment import GitClone, GitWorktree
from trialrun_core.loader import Kind, describe_exception, kinds

Parts = dict[str, Any]

_NOTHING = Environment()
_SCRIPTS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
# A key that is not listed here counts as it is written, so a new one is never overlooked.
_NOT_THE_AGENTS = {
    *("name", "tags", "runs", "supported_executors", "graders", "rubric", "artifacts"),
    *("grading_environment", "golden_patch", "golden_trajectory", "golden_custom_metrics"),
    *("golden_command", "golden_script", "audit"),
}
_HASHED_APART = {
    *("prompt", "turns", "steps", "user", "attachments", "environment", "constraints"),
    *("git", "files", "skills", "commands", "mcp_servers"),
}


class AgentInputs:
    def __init__(self, plan: Plan, hasher: Hasher) -> None:
        self._plan, self._hasher = plan, hasher
        self._shared: dict[object, tuple[dict[str, str], list[str], list[str]]] = {}
        self._answers: dict[object, tuple[list[str], str | None]] = {}
        self._commits: dict[tuple[str, str | None], str] = {}

    def parts(self, loaded: LoadedSpec, work: WorkItem) -> tuple[dict[str, str], list[str]]:
        """Also returns the reasons why the trial must not be reused."""
        key = id(loaded), work.item.model, id(work.executor), not work.container
        if key not in self._shared:
            self._shared[key] = self._of_eval(loaded, work)
        shared, hidden, problems = self._shared[key]
        own, environment = self._of_stimulus(work), work.item.stimulus.environment or _NOTHING
        hidden = [*hidden, *(f'what MCP server "{name}" reads' for name in environment.mcp_servers)]
        hidden += ["what a setup command reads"] * bool(environment.commands)
        problems = [*problems]
        if hidden and loaded.spec.depends_on is None:
            problems.append(
                f"Trialrun cannot see {', or '.join(hidden)}; "
                "list such files under depends_on in the spec, or write depends_on: []"
            )
        if environment.git and not own["git"][0]:
            problems.append(f"git cannot say which commit {environment.git.ref or 'HEAD'} is")
        if work.container and (chosen := self._plan.backend):
            given = chosen.config, work.item.stimulus, work.spec_dir
            own["images"], problem = self._ask(
                kinds.BACKEND, chosen.item, *given, name="container_inputs"
            )
            problems += [problem] if problem else []
        if work.in_place:
            problems.append("Trialrun cannot see what the folder of --in-place holds")
        return self._hasher.parts(own, work) | shared, [*map(self._plan.redactor.text, problems)]

    def _of_stimulus(self, work: WorkItem) -> Parts:
        stimulus, run, folder = work.item.stimulus, work.item.run, work.spec_dir
        environment, hash_file = stimulus.environment or _NOTHING, self._hasher.file
        limits = run.timeout_ms, run.max_agent_duration_ms, run.ignore_limits, stimulus.constraints
        parts: Parts = {
            STIMULUS: stimulus.name,
            PROMPT: stimulus.prompts,
            "reasoning effort": run.reasoning_effort,
            "limits": limits,
        }
        if user := stimulus.user:
            parts[PROMPT] = stimulus.prompts, user  # What it says is as much the task as turns are.
            if user.persona:
                parts["user's model"] = judge_inputs(self._plan, self._hasher, work, user.model)
        for name, value in (*stimulus, *environment):
            if value and name not in _NOT_THE_AGENTS and name not in _HASHED_APART:
                parts[name] = value
        for name in stimulus.attachments or ():
            parts.setdefault("attachments", []).append([Path(name).name, hash_file(folder / name)])
        for number, file in enumerate(environment.files):
            # A later one is copied over an earlier one, and a file may keep its name.
            under = [
                one.dest for one in environment.files[:number] if _overlap(one.dest, file.dest)
            ]
            own = Path(file.src).name if os.path.isfile(folder / file.src) else None
            content = hash_file(folder / file.src, work.never_staged)
            parts.setdefault(f"file {file.dest}", []).append([under, file.dest_root, own, content])
        if stimulus.steps:
            apart = {"prompt", "golden_script"}
            steps = [one.model_dump(mode="json", exclude=apart) for one in stimulus.steps]
            staged = [folder / file.src for one in stimulus.steps for file in one.files]
            contents = [hash_file(path, work.never_staged) for path in staged]
            parts["steps"] = steps, contents, work.step_timeouts_ms
        for skill in work.skills:
            parts[f"skill {skill.name}"] = hash_file(skill, work.never_staged | work.not_in_skills)
        if environment.git:
            parts["git"] = self._git(environment.git, folder)
        if environment.commands:
            parts["commands"] = environment.commands, [*self._scripts(environment.commands)]
        for name, server in environment.mcp_servers.items():
            parts[f"MCP server {name}"] = self._server(server, folder)
        return parts

    def _git(self, git: GitWorktree | GitClone, folder: Path) -> list[Any]:
        key = source_of(git, folder), git.ref
        if key not in self._commits:
            self._commits[key] = commit_of(git, folder)
        shape = git.model_dump(exclude={"source", "url", "ref", "timeout"})
        return [self._commits[key], shape]

    def _server(self, server: McpServer, folder: Path) -> list[Any]:
        def portable(word: str | None) -> Any:
            if not isinstance(word, Anchored):
                return word
            content = self._hasher.program(Path(word)) if os.path.isfile(word) else None
            return os.path.relpath(word, folder), content

        words = [server.command, server.cwd, *server.args]
        rest = server.model_dump(mode="json", exclude={"command", "cwd", "args"})
        return [rest, *map(portable, words), *self._scripts(words)]

    def _scripts(self, settings: Any) -> Iterator[list[str]]:
        """Those named by a whole path. Any other file may be one that the program writes."""
        for word in dict.fromkeys(words_in(settings)):
            if word.startswith("/") and word.endswith(_SCRIPTS) and os.path.isfile(word):
                yield self._hasher.program(Path(word))

    def _of_eval(
        self, loaded: LoadedSpec, work: WorkItem
    ) -> tuple[dict[str, str], list[str], list[str]]:
        """Its parts, what only `depends_on` can vouch for, and what nothing can."""
        plan, executor, model = self._plan, work.executor, work.item.model
        agent = plan.configurer.get(kinds.EXECUTOR, executor.name, executor.config)
        hidden = []
        if not self._hasher.package(kinds.EXECUTOR, agent.item):
            hidden.append(f'what the local executor plugin "{executor.name}" reads')
        elif getattr(agent.item, "needs_depends_on", False):
            hidden.append(f'what the "{executor.name}" agent reads')
        version, problem = self._ask(kinds.EXECUTOR, agent.item, agent.config, model)
        backend, problems = self._backend(work)
        if plan.backend and plan.backend.info.remote:
            if version or problem:
                hidden.append("the agent's version on other machines")
            if (inner := plan.backend.inner) and kinds.BACKEND.method(inner.item, "reuse_inputs"):
                hidden.append(f'what backend "{inner.item.name}" provides on other machines')
        elif problem:
            problems.append(problem)
        problems += [
            f'depends_on names "{one.written}", which does not exist'
            for one in dependencies_of(loaded)
            if not (one.is_glob or one.root.exists())
        ]
        named = (work.spec_dir / name for name in relative_paths(executor.config))
        scripts = [self._hasher.program(path) for path in named if path.is_file()]
        parts = {
            "model": model and short_hash(model),  # Never taken for a secret.
            "executor": [executor, scripts, *self._scripts(executor.config)],
            "agent version": [self._code(agent, model), version],
            "backend": backend,
            DEPENDS_ON: hash_dependencies(plan, loaded),
        }
        return self._hasher.parts(parts, work), hidden, problems

    def _code(self, agent: Configured, model: str | None) -> list[str]:
        code = self._hasher.code(kinds.EXECUTOR, agent.item)
        if name := provider_of(agent, model):
            provider = self._plan.configurer.plugins.get(kinds.PROVIDER, name)
            return [*code, *self._hasher.code(kinds.PROVIDER, provider)]
        return code

    def _backend(self, work: WorkItem) -> tuple[list[Any] | None, list[str]]:
        chosen = self._plan.backend
        if chosen is None:
            return None, []
        item, settings, problem = chosen.item, chosen.config, None
        if work.container and kinds.BACKEND.method(item, "container_inputs"):
            settings = None  # They are among the stimulus's parts.
        elif kinds.BACKEND.method(item, "reuse_inputs"):
            settings, problem = self._ask(kinds.BACKEND, item, chosen.config, chosen.base)
        inner = chosen.inner and [chosen.inner.item.name, chosen.inner.config]
        found = [item.name, self._hasher.code(kinds.BACKEND, item), settings, inner]
        return found, [problem] if problem else []

    def _ask(
        self, kind: Kind, item: Any, config: Any, *more: Any, name: str = "reuse_inputs"
    ) -> tuple[list[str], str | None]:
        """What a plugin says that it rests on, or why it cannot say."""
        key = id(item), id(config), repr(more)
        if key not in self._answers:
            method = kind.method(item, name)
            try:
                said = method(config, *more) if method else ()
                found = [self._hasher.file(one) if isinstance(one, Path) else one for one in said]
                self._answers[key] = found, None
            except Exception as error:  # The run goes on, and reports it if it matters.
                why = error if isinstance(error, TrialrunError) else describe_exception(error)
                self._answers[key] = (
                    [],
                    f'{kind.label} "{item.name}" cannot give its version: {why}',
                )
        return self._answers[key]


def _overlap(one: str, other: str) -> bool:
    inner, outer = sorted((f"{one}/", f"{other}/"), key=len, reverse=True)
    return "." in (one, other) or inner.startswith(outer)
