"""Our own plugins keep the contract, and each check catches the breach that it is for."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import ConfigDict

from support.agents import KEY, PROFILES, open_bench
from support.model_server import Reply
from trialrun.inputs.plugins import first_party_names
from trialrun.testing import check_executor, check_grader, check_report, check_reporter
from trialrun_core import (
    AssistantMessage,
    GraderError,
    GraderInfo,
    GraderResult,
    PluginConfig,
    ToolResult,
)
from trialrun_core.loader import kinds
from trialrun_core.report import Page, PageContent, ReportPlan, Route, define_report, verdict

PAGE = (Path(__file__).parents[3] / "docs/graders.md").read_text(encoding="utf-8")
CONFIGS = {
    entry["type"]: entry.get("config")
    for block in re.findall(r"```yaml\n(- type:.*?)```", PAGE, re.DOTALL)
    for entry in yaml.safe_load(block)
} | {
    "run-command": {"command": "test -f notes.txt"},
    "program": {"program": "test", "args": ["-f", "notes.txt"]},
}


@pytest.mark.parametrize("name", [n for n in first_party_names(kinds.GRADER) if n != "harbor"])
def test_our_graders(name, tmp_path):
    """`harbor` needs a container, and gets real ones in its own tests."""
    (tmp_path / "custom_metrics.json").write_text('{"coverage": 0.9, "failures": 0}')
    check_grader(name, config=CONFIGS[name], example={"workspace": tmp_path})


@pytest.mark.parametrize(("name", "config"), [("mock", None), ("command", {"command": "cat"})])
def test_our_executors(name, config):
    check_executor(name, config=config)


@pytest.mark.real
@pytest.mark.parametrize("name", PROFILES)
def test_our_executors_of_real_agents(name, tmp_path):
    with open_bench(name, tmp_path) as bench:
        agent, url = bench.profile, bench.model.url
        bench.model.script("", *[Reply("hello")] * 8)
        call = f"check_executor({agent.executor!r}, config={agent.config(url)!r}, model={agent.model!r})"
        scrubbed = {"PATH": os.defpath + ":/usr/local/bin", "HOME": bench.home, "MODEL_KEY": KEY}
        done = subprocess.run(
            [sys.executable, "-c", f"from trialrun.testing import check_executor; {call}"],
            cwd=bench.project,
            env={**scrubbed, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1", **agent.env(url)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert len(bench.model.requests) >= 3


@pytest.mark.parametrize("name", first_party_names(kinds.REPORTER))
def test_our_reporters(name, monkeypatch, capfd):
    for variable in [one for one in os.environ if one.startswith(("GITHUB_", "OTEL_"))]:
        monkeypatch.delenv(variable)
    check_reporter(name)


@pytest.mark.parametrize("name", first_party_names(kinds.REPORT))
def test_our_reports(name):
    check_report(name)


def plugin(**members):
    return type("Broken", (), {"name": "broken", **members})


def grader(grade=lambda ctx: GraderResult(passed=True, evidence="fine"), **members):
    return plugin(grade=staticmethod(grade), **members)


def undecided(ctx):
    if "ticket" not in ctx.trajectory.output:
        raise GraderError("there is no ticket")
    return GraderResult(passed=True, evidence="there is a ticket")


def remembering(self, ctx):
    self.seen = getattr(self, "seen", 0) + 1
    return GraderResult(passed=self.seen == 1, evidence="counted")


def trusting(ctx):
    calls = [event.data for event in ctx.trajectory.events if event.type == "tool_call"]
    return GraderResult(passed=all(one.arguments["command"] for one in calls), evidence="looked")


class Opaque(PluginConfig):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    lock: asyncio.Lock | None = None


@pytest.mark.parametrize(
    ("broken", "breach"),
    [
        (plugin(), r"lacks the method grade\(ctx\)"),
        (grader(name=None), "needs a name"),
        (grader(descibe=lambda self, config: None), 'did you mean "describe"'),
        (grader(Config=Opaque), "its Config has no JSON Schema"),
        (grader(lambda ctx: True), "it returned bool"),
        (grader(lambda ctx: GraderResult(passed=True)), "has no evidence"),
        (grader(lambda ctx: ctx.trajectory.events[0]), "did nothing, it raised IndexError"),
        (grader(trusting), "odd arguments and text, it raised TypeError"),
        (grader(undecided), r"no verdict \(.*there is no ticket"),
        (plugin(grade=remembering), "two verdicts"),
        (
            grader(
                lambda ctx: GraderResult(passed=ctx.workspace.exists(), evidence="looked"),
                describe=lambda self, config: GraderInfo(reads=frozenset({"output"})),
            ),
            r"it reads \['workspace'\]",
        ),
    ],
)
def test_a_broken_grader(broken, breach):
    with pytest.raises(AssertionError, match=breach):
        check_grader(broken)


def test_a_grader_can_bring_the_evidence_that_it_needs():
    check_grader(grader(undecided), example={"output": "ticket 7"})


async def echo(self, ctx):
    async for prompt in ctx.prompts():
        ctx.emit(AssistantMessage(content=prompt))


async def silent(self, ctx):
    async for _ in ctx.prompts():
        pass


async def one_turn_only(self, ctx):
    return await anext(ctx.prompts())


async def orphan_result(self, ctx):
    ctx.emit(ToolResult(tool_call_id="7", result="ok"))
    await echo(self, ctx)


async def deaf(self, ctx):
    try:
        await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
    await echo(self, ctx)


@pytest.mark.parametrize(
    ("broken", "breach"),
    [
        (plugin(), r"lacks the method execute\(ctx\)"),
        (plugin(execute=lambda self, ctx: 1 / 0), "the trial errored.*ZeroDivisionError"),
        (plugin(execute=silent), "it gave no answer"),
        (plugin(execute=one_turn_only), "on two turns, the trial errored"),
        (plugin(execute=orphan_result), 'tool result "7" follows no call'),
        (plugin(execute=deaf), "let CancelledError through"),
        (plugin(execute=echo, supports={"turn"}), r"supports has \['turn'\]"),
        (plugin(execute=echo, requirements=lambda self: ["a key"]), "list of Requirement"),
    ],
)
def test_a_broken_executor(broken, breach):
    with pytest.raises(AssertionError, match=breach):
        check_executor(broken)


def reporter(**members):
    quiet = {"on_trial_result": lambda self, event: None, "on_run_complete": lambda *_: None}
    return plugin(**quiet | members)


async def needs_a_grade(self, event):
    return event.result.grade.score


@pytest.mark.parametrize(
    ("broken", "breach"),
    [
        (reporter(on_run_complete=None), "lacks the method on_run_complete"),
        (reporter(on_trial_starts=lambda self, item: None), 'did you mean "on_trial_start"'),
        (
            reporter(on_trial_result=lambda self, event: event.result.trajectory.output),
            "on_trial_result raised AttributeError",
        ),
        (reporter(on_trial_result=needs_a_grade), "on_trial_result raised AttributeError"),
        (reporter(on_run_abort=lambda *_: 1 / 0), "stopped early, on_run_abort raised Zero"),
        (reporter(output_file="out.txt"), "did not write its output_file"),
    ],
)
def test_a_broken_reporter(broken, breach):
    with pytest.raises(AssertionError, match=breach):
        check_reporter(broken)


def report(text, inputs=(verdict,)):
    def render(input):
        values = [input.read_attempt(slot, verdict).value for slot in input.report.sample.included]
        return PageContent(title="t", body=[], text_alternative=text(values))

    page = Page(id="front", route=Route("/"), title="t", inputs=inputs, render=render)
    return define_report(id="broken", plan=lambda scope: ReportPlan(pages=[page]))


@pytest.mark.parametrize(
    ("broken", "breach"),
    [
        (define_report(id="broken", plan=lambda scope: 1 / 0), "ZeroDivisionError"),
        (report(", ".join), 'on a whole run, "front" failed.*TypeError'),
        (report(lambda values: str(values[5])), 'stopped early, "front" failed.*IndexError'),
        (report(str, inputs=()), '"front" failed.*verdict'),
        (report(lambda values: ""), "text_alternative"),
    ],
)
def test_a_broken_report(broken, breach):
    with pytest.raises(AssertionError, match=breach):
        check_report(broken)


def test_the_plugins_that_the_broken_ones_start_from_are_sound():
    check_grader(grader())
    check_executor(plugin(execute=echo))
    check_reporter(reporter())
    check_report(report(str))
