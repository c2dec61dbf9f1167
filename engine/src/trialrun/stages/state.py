"""What the steps of one attempt share."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.base.patterns.search import Searcher
from trialrun.base.process.sandbox import Role, Side
from trialrun.base.process.scope import Processes, Scope
from trialrun.base.redaction import Redactor
from trialrun.base.text import shorten, storable
from trialrun.inputs.plugins import Configurer
from trialrun.model.facts import Facts
from trialrun.model.metrics import UsageTally
from trialrun.model.work import Block, Watcher, WorkItem
from trialrun.stages.workspace.trial_folder import Storage, TrialFolder
from trialrun_core import CommandLog, CommandResult, GraderResult, LiveContainer, TokenUsage
from trialrun_core.context import Command

_MOST_WARNINGS = 20


class Services(NamedTuple):
    """What all trials on one worker share."""

    configurer: Configurer
    redactor: Redactor
    processes: Processes
    storage: Storage
    searcher: Searcher


@dataclass
class TrialState:
    services: Services
    work: WorkItem
    watcher: Watcher
    folder: TrialFolder
    facts: Facts = field(default_factory=Facts)
    commands: list[CommandLog] = field(default_factory=list)
    judge_usage: UsageTally = field(default_factory=UsageTally)
    scopes: list[Scope] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    deferred: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    containers: Mapping[Side, LiveContainer] = field(default_factory=dict)
    """The stimulus's container as each side uses it, once it has started."""
    agent_runs: int = 0
    step_results: defaultdict[int, list[GraderResult]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """By the grader's place in the stimulus."""
    grader_artifacts: Path | None = None
    abandoned: bool = False
    """A plugin was stopped, and its thread may still be writing to the workspace."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _thread: int = field(default_factory=threading.get_ident)
    _warnings: int = 0

    @property
    def on_loop(self) -> bool:
        return threading.get_ident() == self._thread

    @property
    def fence(self) -> dict[str, str]:
        """Keeps git in a kept workspace from finding the user's repository above it."""
        kept = None if self.work.in_place else self.work.workspace
        return {"GIT_CEILING_DIRECTORIES": str(kept.parent)} if kept else {}

    def container(self, side: Side) -> LiveContainer | None:
        return self.containers.get(side)

    @property
    def grades_live(self) -> bool:
        confinement = self.services.processes.confinement
        return bool(confinement and confinement.sandbox.grades_live)

    def soon(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call it on the event loop. A plugin's sync method runs on another thread."""
        if self.on_loop:
            function(*arguments)
        else:
            with contextlib.suppress(RuntimeError):  # The run is over.
                self.loop.call_soon_threadsafe(function, *arguments)

    def warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            text = shorten(self.services.redactor.text(storable(str(message))), 2000)
            last = self._warnings == _MOST_WARNINGS
            self.soon(self.watcher.warn, text + " (further warnings are not shown)" * last)

    def spent(self, call: TokenUsage) -> None:
        self.watcher.spent(call.input_tokens + call.output_tokens, call.cost_usd)

    def scope(self, role: Role, workspace: Callable[[], Path] | None = None) -> Scope:
        folder = self.folder  # Holding `self` would make a cycle, and keep the evidence alive.

        def folders() -> list[Path]:
            more = filter(None, (folder.assets, folder.skills))
            return [workspace() if workspace else folder.workspace, folder.scratch(role), *more]

        self.scopes.append(Scope(self.services.processes, role, folders))
        return self.scopes[-1]

    def log_command(self, phase: Any, command: Command, done: CommandResult, began: float) -> None:
        text = command if isinstance(command, str) else " ".join(map(str, command))
        self.commands.append(
            CommandLog(
                phase=phase,
                command=storable(shorten(text, 2000)),
                exit_code=done.exit_code,
                duration_ms=round((time.monotonic() - began) * 1000),
            )
        )
