"""Checks that a plugin keeps its side of the contract. Each raises `AssertionError` if not.

Each takes an instance, a class to make one from, or the name of an installed plugin.
"""

import inspect
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from trialrun.inputs.plugins import new_plugins
from trialrun.record.manifest import RESULTS
from trialrun.testing.sample import AWKWARD_TEXT, SESSION, sample_run
from trialrun.testing.spies import ExecutorSpy, GraderSpy, ReporterSpy
from trialrun.testing.trials import execute, grade
from trialrun_core import (
    DEFAULT_FEATURES,
    Feature,
    GraderResult,
    PluginError,
    Requirement,
    ToolCall,
    ToolResult,
    TrialrunError,
    UnknownEvent,
)
from trialrun_core.loader import Kind, check_item, describe_exception, kinds

_PATCH = (
    "diff --git a/notes.txt b/notes.txt\nnew file mode 100644\n"
    "--- /dev/null\n+++ b/notes.txt\n@@ -0,0 +1 @@\n+hello\n"
)
_EVIDENCE: dict[str, dict[str, Any]] = {
    "an agent that did nothing": {"diff": ""},
    "an ordinary session": {"events": SESSION, "diff": _PATCH},
    "a session that was cut short, with odd arguments and text": {
        "events": (
            ToolResult(tool_call_id="no-such-call", success=False),
            ToolCall(tool_name="bash", tool_call_id="1", arguments="not a map", kind="shell"),
            ToolCall(tool_name="bash", tool_call_id="2", kind="shell"),
            UnknownEvent.model_validate({"type": "from_a_newer_version", "data": {}}),
        ),
        "output": AWKWARD_TEXT,
        "end_reason": "agent_timeout",
        "diff": "",
    },
}


def check_grader(
    grader: Any,
    *,
    config: Mapping[str, Any] | None = None,
    stimulus: Mapping[str, Any] | None = None,
    example: Mapping[str, Any] | None = None,
) -> None:
    """It gives a reasoned verdict or a `GraderError` on any evidence, keeps no state between
    trials, and reads only what it declares. No model is asked: `ctx.judge` raises `GraderError`.

    `example` is more evidence, as arguments of `grade`, for a grader that can judge none of ours.
    """
    cases = {**_EVIDENCE, **({"the example": dict(example)} if example else {})}
    with _checking(kinds.GRADER, grader) as (item, folder, breaches):
        spy, results = GraderSpy(item, breaches), dict[str, GraderResult]()
        for number, about in enumerate([*cases, *reversed(cases)]):
            workspace = folder / str(number)
            workspace.mkdir()
            if cases[about].get("diff") == _PATCH:
                (workspace / "notes.txt").write_text("hello\n")
            spy.about = about
            evidence = {"workspace": workspace, **cases[about]}
            result = grade(spy, config=config, stimulus=stimulus, **evidence)
            if not result.evidence.strip():
                breaches.append(f"on {about}, its result has no evidence; say why in a sentence")
            first = results.setdefault(about, result)
            if (first.passed, first.score) != (result.passed, result.score):
                breaches.append(f"on {about}, it gave two verdicts; keep a trial's state in locals")
        if not breaches and not spy.asked and all(one.errored for one in results.values()):
            breaches.append(f"it reached no verdict ({result.evidence}); give it an example=")


def check_executor(
    executor: Any,
    *,
    config: Mapping[str, Any] | None = None,
    model: str | None = None,
    prompt: str = "Reply with the word hello.",
    timeout: str = "2m",
) -> None:
    """It completes a task, takes every turn, pairs tool results with calls, and stops when it is
    cancelled. This starts the agent up to three times, so give a paid one a stand-in model.
    """
    with _checking(kinds.EXECUTOR, executor) as (item, _, breaches):
        supports = set(getattr(item, "supports", DEFAULT_FEATURES))
        if unknown := sorted(supports - set(get_args(Feature))):
            breaches.append(f"supports has {unknown}; choose from {list(get_args(Feature))}")
        requirements = item.requirements() if hasattr(item, "requirements") else ()
        if not all(isinstance(one, Requirement) for one in requirements):
            breaches.append("requirements() must return a list of Requirement")

        given: dict[str, Any] = {"config": config, "model": model, "timeout": timeout}
        for turns in [None, [prompt, prompt]] if "turns" in supports else [None]:
            about = "on two turns" if turns else "on one prompt"
            result = execute(item, prompt=prompt, turns=turns, **given)
            if result.status != "success" or result.trajectory is None:
                breaches.append(f"{about}, the trial errored: {result.error}")
                continue
            if not result.trajectory.output:
                breaches.append(f"{about}, it gave no answer; emit an AssistantMessage")
            calls = set()
            for data in (event.data for event in result.trajectory.events):
                if isinstance(data, ToolCall):
                    calls.add(data.tool_call_id)
                elif isinstance(data, ToolResult) and data.tool_call_id not in calls:
                    breaches.append(f'{about}, tool result "{data.tool_call_id}" follows no call')
        if inspect.iscoroutinefunction(item.execute):
            execute(ExecutorSpy(item, breaches), prompt=prompt, **given)


def check_reporter(reporter: Any, *, config: Mapping[str, Any] | None = None) -> None:
    """It raises nothing on any sort of result, in a whole run and in one that stops early, and
    writes its `output_file`. Give its class, so that each run has an instance of its own.
    """
    for stop_early in (False, True):
        with _checking(kinds.REPORTER, reporter) as (item, folder, breaches):
            spy = ReporterSpy(item, breaches, "in a run that stopped early, " * stop_early)
            run = sample_run(folder, reporter=spy, config=config, stop_early=stop_early)
            file = getattr(item, "output_file", None)
            if file and not stop_early and not (run.run_dir / file).is_file():
                breaches.append(f"it did not write its output_file, {file}, in ctx.run_dir")
            if not spy.finished:
                breaches.append("it never finished its last event")


def check_report(report: Any) -> None:
    """Its pages and downloads succeed on any sort of result, in a whole run and in one that
    stopped early, and export as a site. Where a record is damaged, they raise nothing.
    """
    from trialrun.reports import execute_report, export_site

    with _checking(kinds.REPORT, report) as (item, folder, breaches):
        runs = {
            "a whole run": sample_run(folder).run_dir,
            "a run that stopped early": sample_run(folder, stop_early=True).run_dir,
            "a damaged run": (damaged := sample_run(folder).run_dir),
        }
        (damaged / RESULTS).write_bytes((damaged / RESULTS).read_bytes()[40:])
        for about, run in runs.items():
            try:
                with execute_report(item, [run]) as done:
                    for failure in done.failures:
                        if run != damaged or failure.state != "input-invalid":
                            issues = "; ".join(failure.issues)
                            breaches.append(f'on {about}, "{failure.id}" failed: {issues}')
                    for page in done.pages:
                        if not page.failed and not done.content(page).text_alternative.strip():
                            breaches.append(f'page "{page.id}" has an empty text_alternative')
                    if not done.failures:
                        export_site(done, folder / f"site-{run.name}")
            except TrialrunError as error:
                breaches.append(f"on {about}: {error}")


@contextmanager
def _checking(kind: Kind, given: Any) -> Iterator[tuple[Any, Path, list[str]]]:
    """Gives the item, a scratch folder, and a list for breaches, which it then raises."""
    if isinstance(given, str):
        plugins = new_plugins()
        item = plugins.get(kind, given) if kind.named else plugins.by_entry(kind, given).items[0]
    else:
        item = given() if isinstance(given, type) else given
    try:
        breaches = check_item(kind, item)
    except PluginError as error:
        breaches = [str(error)]
    else:
        if model := getattr(item, "Config", None):
            try:
                model.model_json_schema()
            except Exception as error:
                breaches.append(f"its Config has no JSON Schema: {describe_exception(error)}")
        with tempfile.TemporaryDirectory() as folder:
            yield item, Path(folder).resolve(), breaches
    if breaches:
        name = getattr(item, "name", type(item).__name__)
        listed = "".join(f"\n- {breach}" for breach in dict.fromkeys(breaches))
        raise AssertionError(f'{kind.label} "{name}" breaks the contract:{listed}')
