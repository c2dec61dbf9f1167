"""Planning a re-grade, and choosing between a stream and a new run folder."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun.plan.model import Plan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, new_plan
from trialrun.plan.selection import select
from trialrun.project import find_project
from trialrun.record.manifest import MANIFEST, Manifest
from trialrun.record.reader import RunReader, find_runs, is_run_folder
from trialrun.redaction import placeholders
from trialrun.regrade.entries import Entry, open_stdin, read_entries
from trialrun.regrade.evidence import Evidence, Places
from trialrun.regrade.stream import NOTHING, Grading, grade_stream
from trialrun.regrade.targets import Targets
from trialrun.reporting.selection import choose_reporters
from trialrun.spec.loading import load_spec
from trialrun.spec.params import parse_flags
from trialrun.spec.site import InvalidInput
from trialrun.text import printable
from trialrun_core import TrialrunError

# The flags of the first run that bear on its verdict, or on its workspaces.
_INHERITED = ("threshold", "ignore_limits", "skill_dir", "judge_model", "judge_reasoning_effort")


def plan_without_agent(options: EvalOptions, cwd: Path) -> tuple[Plan, Path]:
    """Also returns where plugins' paths resolve from. Any error in a spec raises `InvalidInput`."""
    selection = select(options, cwd)
    plan = new_plan(options, selection.project, selection.plugin_base, cwd)
    plan.metadata = selection.metadata
    for path in selection.paths:
        projects = (find_project(path.parent), selection.project)
        project = next((one for one in projects if one.file), None) or find_project(cwd)
        add_eval(plan, load_spec(path, project, parse_flags(options.param)), runs_agent=False)
    if errors := [one for one in plan.diagnostics if one.severity == "error"]:
        raise InvalidInput([plan.redactor.model(one) for one in errors])
    plan.diagnostics[:0] = [*plan.project.warnings, *plan.configurer.plugins.notices]
    return plan, selection.plugin_base


def regrade(
    flags: Mapping[str, Any], places: Places, stimulus: str | None, output: str | None, cwd: Path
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

    options = EvalOptions.of(**_with_defaults(flags, first, places))
    plan, plugin_base = plan_without_agent(options, cwd)
    evidence = Evidence(places, cwd, plan.redactor, first.inputs if first else {})
    grading = Grading(plan, Targets(plan.evals, stimulus), evidence, entries, source, output)
    if not (options.output_dir or options.junit or (run_dir and not options.skip_grade)):
        return grade_stream(grading)

    from trialrun.cli.ending import announce
    from trialrun.regrade.folder import grade_into_folder

    if run_dir and plan.output_root.resolve().is_relative_to(run_dir.resolve()):
        if options.output_dir:
            raise TrialrunError("--output-dir is inside --run-dir, which is left as it is")
        plan.output_root = run_dir.parent
    plan.reporters = choose_reporters(plan.configurer.plugins, plan.project, options, plugin_base)
    result = grade_into_folder(grading, None if stdin else first, cwd, announce)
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


def _with_defaults(
    flags: Mapping[str, Any], first: Manifest | None, places: Places
) -> dict[str, Any]:
    earlier = first.invocation.options if first else {}
    values = {name: earlier[name] for name in _INHERITED if name in earlier}
    values |= {name: value for name, value in flags.items() if value not in (None, (), [])}
    values["ignore_limits"] = bool(earlier.get("ignore_limits") or flags.get("ignore_limits"))
    params = [one for one in earlier.get("param", ()) if not placeholders(one)]
    values["param"] = [*params, *(flags.get("param") or ())]
    if places.workspace:
        values["workers"] = 1  # Commands that share a folder would disturb each other.
    if "eval_spec" not in values:
        values["eval_spec"] = list(dict.fromkeys(_specs_of(first, places.run_dir)))
        values.setdefault("grader_plugin", earlier.get("grader_plugin"))
    if not values["eval_spec"]:
        raise TrialrunError("the run does not say where its spec is; name it with -e")
    return values


def _specs_of(first: Manifest | None, run_dir: Path | None) -> Iterator[str]:
    if first and first.kind == "grade":
        yield from first.invocation.options.get("eval_spec", ())
    elif first:
        yield from (one.eval_file_path for one in first.evals)
    elif run_dir and is_run_folder(run_dir):
        documents = (line.document or {} for line in RunReader(run_dir).lines())
        yield from (path for one in documents if isinstance(path := one.get("evalFilePath"), str))
