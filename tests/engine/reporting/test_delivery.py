"""What a reporter is promised. The numbers are those of docs/plugins.md."""

import json
import signal
import sys
import types

import pytest

import trialrun
from support.cli import started
from support.specs import emit, run, says, shell, spec, stimulus, wait_for
from trialrun_core import PluginError

RECORDER = """
import asyncio, os, threading, time
from probe import log, shared

class Recorder:
    def on_run_start(self, ctx): log.append(("start", ctx))
    def on_trial_start(self, item): log.append(("trial", item))
    def on_trial_phase(self, item_id, phase, detail): log.append(("phase", item_id, phase, detail))
    def on_trial_result(self, event): log.append(("result", event))
    def on_diagnostics(self, diagnostics): log.append(("diagnostics", diagnostics))
    def on_eval_complete(self, summary): log.append(("eval", summary))
    def on_run_complete(self, summary, artifacts, status):
        log.append(("end", summary, artifacts, status))
"""


@pytest.fixture
def probe(monkeypatch):
    module = types.ModuleType("probe")
    module.log, module.shared = [], {}
    module.of = lambda kind: [entry[1:] for entry in module.log if entry[0] == kind]
    monkeypatch.setitem(sys.modules, "probe", module)
    return module


def reporters(project, *instances, source=""):
    lines = "".join(f"    registry.register({one})\n" for one in instances or ["Recorder()"])
    project.write(
        "probe_reporter.py", f"{RECORDER}\n{source}\ndef register_reporters(registry):\n{lines}"
    )
    return {"reporter_plugin": "./probe_reporter.py"}


def test_1_only_two_methods_are_needed_and_trailing_parameters_may_go(project, probe):
    source = """
class Least:
    async def on_trial_result(self, event): log.append(("result", event.item.id))
    def on_run_complete(self, summary, artifacts): log.append(("end", summary.passed))
    async def on_trial_phase(self, item_id, phase): log.append(("phase", phase))
"""
    run(project, spec(stimulus("s", says("hello"))), **reporters(project, "Least()", source=source))
    assert probe.of("end") == [(True,)]
    assert len(probe.of("result")) == 1
    phases = [phase for (phase,) in probe.of("phase")]
    assert phases == ["preparing", "running-prompt", "running-graders", "completed"]


def test_2_start_is_first_even_before_warnings_and_complete_is_last(project, probe):
    document = spec(stimulus("s", says("hello"), tags={"a": "b"}), owner="someone")
    result = run(project, document, tag="a=b", workers=3, **reporters(project))
    assert [entry[0] for entry in probe.log[:2]] == ["start", "diagnostics"]
    assert probe.log[-1][0] == "end"
    [(ctx,)] = probe.of("start")
    assert (ctx.total_items, ctx.workers, ctx.resumed) == (1, 3, False)
    assert (ctx.run_id, ctx.run_dir) == (result.run_id, result.run_dir)
    assert ctx.grader_names == ("output-contains",)
    assert ctx.tag_filter == {"a": ["b"]}
    assert (ctx.source.name, ctx.evals[0].planned_stimulus_names) == ("trialrun", ("s",))


def test_3_each_trial_comes_once_in_finishing_order_whatever_its_retries(project, probe):
    marker = project.path / "tried"
    command = f"""
    case $TRIALRUN_PROMPT in
      slow) until grep -q b-flaky {project.path}/trialrun-results/*/results.jsonl; do sleep 0.02; done;;
      flaky) mkdir {marker} 2>/dev/null || exit 0
             {emit("error", message="busy", code=429, retryAfter=0)} exit 1;;
    esac"""
    stimuli = stimulus("a-slow", prompt="slow"), stimulus("b-flaky", prompt="flaky")
    run(project, spec(*stimuli, executor=shell(command)), **reporters(project))
    seen = [(event.item.stimulus.name, event.result.attempt) for (event,) in probe.of("result")]
    assert seen == [("b-flaky", 2), ("a-slow", 1)]
    assert len(probe.of("trial")) == 2


def test_4_a_result_is_whole_and_cannot_be_changed(project, probe):
    command = emit("tool_call", toolName="t", toolCallId="1", arguments={"deep": [{"a": 1}]})
    command += (
        emit("assistant_message", content="one") + emit("fact", name="a.b", value=[1]) + "echo two"
    )
    graded = stimulus("s", says("two"), tags={"k": "v"})
    run(project, spec(graded, executor=shell(command)), **reporters(project))
    [(event,)] = probe.of("result")
    trajectory = event.result.trajectory
    kinds = [one.type for one in trajectory.events]
    assert kinds == [
        "user_message",
        "turn_start",
        "tool_call",
        *["assistant_message"] * 2,
        "turn_end",
    ]
    changes = [
        lambda: setattr(event, "result", None),
        lambda: setattr(event.result.grade, "passed", False),
        lambda: trajectory.events.append(None),
        lambda: trajectory.events[2].data.arguments["deep"][0].update(a=2),
        lambda: trajectory.events[2].data.arguments["deep"].clear(),
        lambda: trajectory.metrics.tool_call_breakdown.clear(),
        lambda: trajectory.metrics.token_usage.by_model.update(m=1),
        lambda: event.item.stimulus.graders[0].config.pop("substring"),
        lambda: event.item.stimulus.tags.clear(),
        lambda: event.result.facts["a.b"].value.append(2),
        lambda: event.result.timings.clear(),
    ]
    for change in changes:
        with pytest.raises((TypeError, AttributeError, ValueError)):
            change()


def test_4_grade_and_trajectory_are_none_only_when_there_is_none(project, probe):
    command = "case $TRIALRUN_PROMPT in fail) exit 3;; esac"
    broken_setup = stimulus("setup", agent_environment={"commands": ["false"]})
    stimuli = broken_setup, stimulus("agent", prompt="fail"), stimulus("skip-grade", says("x"))
    run(project, spec(*stimuli, executor=shell(command)), skip_grade=True, **reporters(project))
    results = {event.item.stimulus.name: event.result for (event,) in probe.of("result")}
    assert {name: one.trajectory is not None for name, one in results.items()} == {
        "setup": False,
        "agent": True,
        "skip-grade": True,
    }
    assert all(one.grade is None for one in results.values())


def test_5_ids_are_stable_and_a_resumed_run_replays_first(project, probe):
    document = spec(defaults={"runs": 3}, executor=shell(emit("fact", name="a.b", value=7)))
    first = run(project, document, workers=1, **reporters(project))
    before = [event for (event,) in probe.of("result")]
    results = first.run_dir / "results.jsonl"
    results.write_bytes(b"".join(results.read_bytes().splitlines(keepends=True)[:2]))
    probe.log.clear()

    trialrun.resume(first.run_dir)
    after = [event for (event,) in probe.of("result")]
    assert probe.of("start")[0][0].resumed
    assert [event.item.id for event in after] == [event.item.id for event in before]
    assert len({event.item.id for event in after}) == 3
    assert [(e.replayed, e.result.attempt) for e in after] == [(True, 1), (True, 1), (False, 2)]
    assert after[0].result == before[0].result
    trajectory = after[0].result.trajectory
    assert trajectory.id == trajectory.metadata.session_id != after[1].result.trajectory.id


def test_6_a_trajectory_is_freed_once_delivered(project, probe):
    source = """
import gc, weakref
class Watch:
    seen = []
    def on_trial_result(self, event): self.seen.append(weakref.ref(event.result.trajectory))
    def on_run_complete(self, summary, artifacts):
        gc.collect()
        shared["alive"] = sum(ref() is not None for ref in self.seen)
        shared["summary"] = summary.to_json()
"""
    document = spec(stimulus("s", says("hello"), prompt="hello evidence"), defaults={"runs": 30})
    run(project, document, **reporters(project, "Watch()", source=source))
    assert probe.shared["alive"] == 0
    assert b"hello evidence" not in probe.shared["summary"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_7_a_blocked_reporter_holds_up_neither_trials_nor_siblings(project, probe, kind):
    source = f"""
released = threading.Event()
class Blocked:
    busy = False
    {kind} on_trial_result(self, event):
        assert not self.busy
        self.busy = True
        shared.setdefault("waits", []).append(released.wait(60))
        self.busy = False
    def on_run_complete(self, summary, artifacts): log.append(("end",))
class Sibling:
    def on_trial_result(self, event): pass
    def on_run_complete(self, summary, artifacts): released.set()
"""
    options = reporters(project, "Blocked()", "Sibling()", source=source)
    run(project, spec(defaults={"runs": 20}), shutdown_timeout="90s", **options)
    assert probe.shared["waits"] == [True] * 20
    assert probe.of("end") == [()]


def test_7_a_stuck_reporter_is_abandoned_once_its_backlog_fills(project, probe, capfd):
    source = """
class Stuck(Recorder):
    def on_run_start(self, ctx): threading.Event().wait()
"""
    options = reporters(project, "Stuck()", "Recorder()", source=source)
    result = run(project, spec(defaults={"runs": 500}), shutdown_timeout="2s", **options)
    assert result.exit_code == 0
    assert len(probe.of("result")) == 500
    assert capfd.readouterr().err.count("made no progress for 2s and was abandoned") == 1


def test_7_files_exist_before_the_others_complete(project, probe):
    source = """
class Slow:
    name, output_file = "slow", "slow.txt"
    def on_run_start(self, ctx): self.path = ctx.run_dir / self.output_file
    def on_trial_result(self, event): pass
    def on_run_complete(self, summary, artifacts):
        time.sleep(0.2)
        self.path.write_text("done")
class Reader(Recorder):
    def on_run_complete(self, summary, artifacts):
        paths = [artifacts.files["slow"], artifacts.markdown, artifacts.junit, artifacts.jsonl]
        shared["sizes"] = [os.path.getsize(path) for path in paths]
"""
    run(project, spec(), junit=True, **reporters(project, "Reader()", "Slow()", source=source))
    assert all(probe.shared["sizes"])


def test_an_eval_is_reported_as_soon_as_its_trials_are_in(project, probe):
    project.write("a.yaml", spec(name="a"))
    project.write("b.yaml", spec(name="b"))
    project.evaluate("a.yaml", "b.yaml", workers=1, quiet=True, **reporters(project))
    kinds = [entry[0] for entry in probe.log if entry[0] in ("result", "eval")]
    assert kinds == ["result", "eval", "result", "eval"]


def test_8_status_says_nothing_of_the_verdict(project, probe):
    run(project, spec(stimulus("s", says("absent"))), **reporters(project))
    [(summary, _, status)] = probe.of("end")
    assert (status, summary.passed, summary.had_execution_errors) == ("completed", False, False)

    probe.log.clear()
    costly = shell(emit("token_usage", inputTokens=5, outputTokens=5))
    document = spec(executor=costly, defaults={"runs": 3})
    run(project, document, workers=1, max_total_tokens=10, **reporters(project))
    [(summary, _, status)] = probe.of("end")
    assert (status, summary.passed, len(summary.unrun)) == ("failed", False, 2)


def test_9_on_an_abort_files_are_written_and_the_console_prints_no_summary(project):
    project.write(
        "watch.py",
        """
import json
class Plain:
    def on_trial_result(self, event): pass
    def on_run_complete(self, summary, artifacts, status):
        json.dump([status, artifacts.markdown], open("plain.json", "w"))
class OptsOut(Plain):
    def on_run_complete(self, summary, artifacts): open("wrong", "w").close()
    def on_run_abort(self, summary, artifacts, status): open("aborted", "w").close()
def register_reporters(registry):
    registry.register(Plain())
    registry.register(OptsOut())
""",
    )
    project.write("eval.yaml", spec(executor=shell(f"touch {project.path}/began; sleep 300")))
    with started(
        project, "eval", "-e", "eval.yaml", "--junit", "--reporter-plugin", "./watch.py"
    ) as process:
        wait_for((project.path / "began").exists)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]
    run_dir = project.latest_run()
    assert process.returncode == 130
    assert json.loads((project.path / "plain.json").read_text()) == [
        "cancelled",
        f"{run_dir}/eval-results.md",
    ]
    assert (run_dir / "eval-results.junit.xml").exists()
    assert (project.path / "aborted").exists() and not (project.path / "wrong").exists()
    assert "PASSED" not in said and "FAILED" not in said


def test_10_an_exception_skips_one_event_and_changes_nothing_else(project, probe, capfd):
    source = """
class Fragile(Recorder):
    def on_trial_result(self, event):
        if event.item.trial_index == 0: raise KeyError("oops")
        if event.item.trial_index == 1: raise SystemExit(4)
        log.append(("survived",))
"""
    options = reporters(project, "Fragile()", "Recorder()", source=source)
    result = run(project, spec(defaults={"runs": 3}), **options)
    errors = capfd.readouterr().err
    assert result.exit_code == 0
    assert (len(probe.of("survived")), len(probe.of("result")), len(probe.of("end"))) == (1, 3, 2)
    assert 'reporter "./probe_reporter.py" failed in on_trial_result: KeyError' in errors
    assert errors.count("2 reporter errors") == 1


def test_a_reporter_gets_its_config_and_may_record_a_run_fact(project, probe):
    source = """
from trialrun_core import PluginConfig
class Posting(Recorder):
    class Config(PluginConfig):
        channel: str
    def on_run_start(self, ctx): ctx.fact("com.example.channel", ctx.config.channel)
"""
    reporters(project, "Posting()", source=source)
    entry = {"name": "./probe_reporter.py", "config": {"channel": "ci"}}
    project.write(".trialrun.yaml", {"plugins": {"reporter": [entry]}})
    result = run(project, spec())
    assert (
        json.loads((result.run_dir / "facts.json").read_text())["com.example.channel"]["value"]
        == "ci"
    )

    project.write(
        ".trialrun.yaml", {"plugins": {"reporter": [{**entry, "config": {"chanel": "ci"}}]}}
    )
    with pytest.raises(PluginError, match='did you mean "channel"'):
        run(project, spec())
