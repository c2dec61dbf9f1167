"""Starting a new run."""

import sys
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from trialrun.base.text import printable, storable
from trialrun.plan.inputs import hash_inputs
from trialrun.plan.model import Plan, Slot, cheapest_first
from trialrun.plan.reuse import add_reuse
from trialrun.plan.workspaces import claim_workspaces
from trialrun.record.errors import writing
from trialrun.record.lock import FolderLock
from trialrun.record.manifest import Invocation
from trialrun.record.writer import new_run_dir
from trialrun.run.backends import open_backend
from trialrun.run.driver import Driver, Pacer, feed_of
from trialrun.run.folder import Concluding, RunFolder, Sidecars
from trialrun.run.result import RunResult
from trialrun.run.signals import Interrupt, run_interruptibly
from trialrun.run.sink import Finished
from trialrun_core import Spend


class Prepared(NamedTuple):
    folder: RunFolder
    trials: Iterable[Slot | Finished]
    earlier: Spend | None = None
    """What was spent before, if the run is resumed."""


def start_run(
    plan: Plan,
    cwd: Path,
    *,
    owns_process: bool = False,
    run_dir: Path | None = None,
    sidecars: Sidecars | None = None,
    on_start: Callable[[RunFolder], None] | None = None,
) -> RunResult:
    """Run in a new folder: `run_dir`, which must be empty, or one named for the time."""
    claim_workspaces(plan)
    plan, inputs = add_reuse(plan), hash_inputs(plan)

    def prepare() -> Prepared:
        path = run_dir or new_run_dir(plan.output_root)
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            folder = RunFolder(path, plan, FolderLock(path), sidecars)
        folder.begin(plan.options.run_id or str(uuid.uuid4()), invocation_of(plan, cwd), inputs)
        if on_start:
            on_start(folder)
        return Prepared(folder, cheapest_first(plan.slots) if plan.options.reuse else plan.slots)

    return concluded(carry_out(plan, prepare, owns_process=owns_process), sidecars)


def concluded(result: RunResult, sidecars: Sidecars | None) -> RunResult:
    if not isinstance(sidecars, Concluding) or result.exit_code > 128:
        return result
    return replace(result, exit_code=sidecars.conclude(result))


def invocation_of(plan: Plan, cwd: Path) -> Invocation:
    options = plan.invocation or plan.options.model_dump(mode="json", exclude_defaults=True)
    safe = plan.redactor.model(
        Invocation(argv=tuple(map(storable, sys.argv)), cwd=str(cwd), options=options)
    )
    return safe.model_copy(update={"secrets": plan.redactor.checks(safe.to_json())})


def _show_errors_that_no_console_will(plan: Plan) -> None:
    shown = any(getattr(one.item, "shows_errors", False) for one in plan.reporters)
    if not (plan.options.quiet or shown):
        for error in (one for one in plan.diagnostics if one.severity == "error"):
            print(printable(plan.redactor.text(str(error))), file=sys.stderr)


def carry_out(
    plan: Plan, prepare: Callable[[], Prepared], *, owns_process: bool, pacer: Pacer | None = None
) -> RunResult:
    _show_errors_that_no_console_will(plan)

    async def main(interrupt: Interrupt) -> RunResult:
        # The backend comes first, so that one that is unavailable leaves no empty run behind.
        session = await open_backend(plan, owns_process=owns_process, interrupt=interrupt)
        folder = None
        try:
            try:
                folder, trials, earlier = prepare()
                folder.open(session.temp_dir)
            except BaseException:
                await session.close()
                raise
            feed = pacer.feed(trials) if pacer else feed_of(trials)
            ending = await Driver(plan, folder, session, earlier, pacer).run(feed, interrupt)
            return RunResult(
                run_id=folder.run_id,
                run_dir=folder.path,
                status=ending.status,
                summary=ending.summary,
                artifacts=ending.artifacts,
                exit_code=ending.exit_code,
            )
        finally:
            if folder:
                folder.close()

    result = run_interruptibly(main)
    plan.configurer.plugins.hooks.hook.run_ended(summary=result.summary, exit_code=result.exit_code)
    return result
