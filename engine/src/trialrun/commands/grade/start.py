"""Planning a re-grade, and choosing between a stream and a new run folder."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialrun.base.text import printable, storable
from trialrun.commands.grade.entries import Entry, open_stdin, read_entries
from trialrun.commands.grade.job import NOTHING, GradeJob
from trialrun.commands.grade.planning import experiment_of, with_defaults
from trialrun.commands.grade.replays import GivenPaths, ReplayMaker
from trialrun.commands.grade.stream import grade_stream
from trialrun.commands.grade.targets import Targets
from trialrun.plan.planner import add_reporters
from trialrun.plan.without_agent import plan_without_agent
from trialrun.record.manifest import MANIFEST, GradedFrom
from trialrun.record.reader import RunReader, find_runs, is_run_folder
from trialrun_core import TrialrunError

if TYPE_CHECKING:
    from trialrun.run.folder import RunFolder


def regrade(
    flags: Mapping[str, Any],
    places: GivenPaths,
    stimulus: str | None,
    output: str | None,
    cwd: Path,
    announce: "Callable[[RunFolder], None]",
) -> int:
    """`flags` are named as in `EvalOptions`. Returns the exit code."""
    places.check()
    run_dir = places.run_dir
    if not (run_dir or flags.get("eval_spec")):
        raise TrialrunError("name the spec that holds the graders with -e")
    stdin = open_stdin(optional=run_dir is not None)
    if stdin:
        source, entries = "stdin", read_entries(stdin, "stdin")
    elif run_dir:
        source, entries = str(run_dir), _entries_in(_open_run(run_dir))
    else:
        raise TrialrunError(f"stdin {NOTHING}; or name a run folder with --run-dir")
    first = RunReader(run_dir).manifest if run_dir and (run_dir / MANIFEST).is_file() else None

    options = with_defaults(flags, first, places)
    plan, plugin_base = plan_without_agent(
        options, cwd, experiment_of(first), starts_containers=False
    )
    replays = ReplayMaker(places, cwd, plan.redactor, first.inputs if first else {})
    job = GradeJob(plan, Targets(plan.evals, stimulus), replays, entries, source, output)
    for_reporters = options.junit or options.reporter_plugin
    if not (options.output_dir or for_reporters or (run_dir and not options.skip_grade)):
        return grade_stream(job)

    from trialrun.commands.grade.folder import grade_into_folder

    if run_dir and plan.output_root.resolve().is_relative_to(run_dir.resolve()):
        if options.output_dir:
            raise TrialrunError("--output-dir is inside --run-dir, which is left as it is")
        plan = replace(plan, output_root=run_dir.parent)
    if run_dir:
        name = storable(run_dir.resolve().name)
        plan = replace(plan, graded_from=GradedFrom(folder=name, run_id=first and first.run_id))
    job = replace(job, plan=add_reporters(plan, plugin_base))
    result = grade_into_folder(job, None if stdin else first, cwd, announce)
    if result.status != "completed":
        print(printable(f"Stopped: {result.summary.stop_reason}."), file=sys.stderr)
    return result.exit_code


def _open_run(folder: Path) -> RunReader:
    if not is_run_folder(folder) and (runs := find_runs(folder, depth=1)):
        raise TrialrunError(f"--run-dir takes one run, such as the latest there: {runs[-1]}")
    return RunReader(folder)


def _entries_in(run: RunReader) -> Iterator[Entry]:
    for name in run.result_files:
        with (run.path / name).open("rb") as stream:
            yield from read_entries(stream, name)
