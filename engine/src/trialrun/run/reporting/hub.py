"""Delivering a run's events to all reporters."""

import asyncio
import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trialrun.base.text import plural, printable
from trialrun.plan.reporters import ChosenReporter
from trialrun.run.reporting.channel import ReporterQueue
from trialrun_core import Artifacts, RunContext, RunStatus, RunSummary


class Hub:
    def __init__(
        self, reporters: Sequence[ChosenReporter], patience: float, redact: Callable[[str], str]
    ) -> None:
        """A reporter that spends `patience` seconds on one event is abandoned."""
        self._patience, self._redact = patience, redact
        self._channels = [ReporterQueue(reporter, self._warn) for reporter in reporters]
        self._writers = [
            one for one in self._channels if getattr(one.reporter.item, "output_file", None)
        ]

    def start(self, ctx: RunContext) -> None:
        taken = any(getattr(one.reporter.item, "writes_stdout", False) for one in self._channels)
        for channel in self._channels:
            own = dataclasses.replace(ctx, stdout_taken=taken, config=channel.reporter.config)
            channel.put("on_run_start", (own,))

    def send(self, method: str, *arguments: Any, size: int = 0) -> None:
        for channel in self._channels:
            channel.put(method, arguments, size)

    async def make_room(self) -> None:
        while any(channel.full for channel in self._channels):
            await asyncio.sleep(0.005)
            self.check()

    def check(self) -> None:
        for channel in self._channels:
            if channel.abandon_if_stuck(self._patience):
                self._warn(
                    f'reporter "{channel.reporter.specifier}" made no progress for '
                    f"{self._patience:g}s and was abandoned; see --shutdown-timeout"
                )

    async def finish_files(
        self, summary: RunSummary, artifacts: Artifacts, status: RunStatus, run_dir: Path
    ) -> Artifacts:
        """Let the reporters that write a file finish. Returns `artifacts` with those files."""
        paths = {}
        for channel in self._writers:
            item = channel.reporter.item
            paths[getattr(item, "name", item.output_file)] = str(run_dir / item.output_file)
        await self._finish(
            self._writers, summary, Artifacts(**{**dict(artifacts), "files": paths}), status
        )
        written = {name: path for name, path in paths.items() if Path(path).exists()}
        return Artifacts(**{**dict(artifacts), "files": written})

    async def finish(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        others = [channel for channel in self._channels if channel not in self._writers]
        await self._finish(others, summary, artifacts, status)
        if errors := sum(channel.errors for channel in self._channels):
            self._warn(f"{plural(errors, 'reporter error')}; those events were skipped")

    async def _finish(
        self,
        channels: Sequence[ReporterQueue],
        summary: RunSummary,
        artifacts: Artifacts,
        status: RunStatus,
    ) -> None:
        for channel in channels:
            opts_out = status != "completed" and "on_run_abort" in channel.methods
            channel.put(
                "on_run_abort" if opts_out else "on_run_complete", (summary, artifacts, status)
            )
            channel.seal()
        while not all(channel.finished for channel in channels):
            await asyncio.sleep(0.002)
            self.check()

    def _warn(self, message: str) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.write(f"warning: {printable(self._redact(message))}\n")
