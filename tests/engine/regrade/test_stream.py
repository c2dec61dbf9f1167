import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.documents import agent, atif, jsonl, outcomes, printed, record, user
from support.specs import grader, is_running, says, spec, stimulus, wait_for
from support.trajectories import bash
from trialrun.base.posix import cores_for_forks


def grade(project, document, stdin, *flags, **options):
    project.write("eval.yaml", document)
    arguments = "grade", "-e", "eval.yaml", "--output", "jsonl", *flags
    return project.cli(*arguments, stdin=stdin, **options)


HELLO = spec(stimulus("s", says("hello")))


def test_a_record_keeps_its_identity_and_gets_a_new_grade(project):
    identity = {
        "runId": "first",
        "itemId": "/old/eval.yaml::tuned::big::s::trial-1",
        "evalName": "old",
        "variant": "tuned",
        "model": "big",
        "trialIndex": 1,
        "totalTrials": 2,
        "experiment": {"name": "x"},
        "theirOwn": [1],
    }
    events = [bash("ls")[0] | {"unknownKey": 1}]
    stale = {"passed": False, "blame": "grader", "gradeResult": {"passed": False}}
    result = grade(project, HELLO, jsonl(record(events=events, **identity, **stale)))
    [found] = printed(result)
    assert identity.items() <= found.items()
    assert (result.exit_code, found["passed"], "blame" in found) == (0, True, False)
    assert found["trajectory"]["events"] == events
    assert found["trajectory"]["stimulus"]["graders"] == [says("hello")]
    assert not list(project.path.glob("*-results"))


def test_the_verdict_averages_trials_as_eval_does(project):
    records = jsonl(record(), record(output="no"))
    lenient = HELLO | {"scoring": {"threshold": 0.5}}
    assert grade(project, lenient, records).exit_code == 0
    assert grade(project, lenient, records, "--threshold", "0.6").exit_code == 1
    assert grade(project, HELLO, records, "--no-require-pass").exit_code == 0
    by_model = jsonl(record(model="a"), record(output="no", model="b"))
    assert "FAILED demo (b)" in grade(project, lenient, by_model).stderr


def test_unreadable_records_are_named_and_the_rest_graded(project):
    no_events = record()
    del no_events["trajectory"]["events"]
    lines = [
        *(jsonl(record())[:-40], "[1]", {"a": 1}, "[" * 100_000),
        *(record(trajectory={"output": 4}), no_events, record("unknown")),
        *({"type": "run-summary"}, "", record()),
    ]
    result = grade(project, HELLO, jsonl(*lines), "--no-require-pass")
    assert [one["status"] for one in printed(result)] == ["error"] * 3 + ["success"]
    assert all(f"stdin:{number}: " in result.stderr for number in range(1, 8))
    assert "stdin:8" not in result.stderr
    assert result.exit_code == 1


def test_errors_and_skips_pass_through(project):
    failed = record(status="error", error="timed out", blame="timeout")
    skipped = record(status="skipped", skipReason="not here") | {"trajectory": None}
    result = grade(project, HELLO, jsonl(failed, skipped), "--no-require-pass")
    first, second = printed(result)
    assert (first["error"], first["blame"], first["gradeResult"]) == ("timed out", "timeout", None)
    assert (first["trajectory"]["output"], second["skipReason"]) == ("hello", "not here")
    assert result.exit_code == 1
    assert grade(project, HELLO, jsonl(skipped)).exit_code == 1


@pytest.mark.parametrize(
    ("stdin", "flags", "said"),
    [
        ("", (), "nothing to grade"),
        (jsonl({"type": "run-summary"}), (), "nothing to grade"),
        (jsonl(record()).encode("utf-16"), (), "UTF-16"),
        ('{\n  "a": oops\n}', (), "stdin:2: not JSON"),
        (jsonl(record()), ("--stimulus", "s"), "names its own stimulus"),
        (jsonl(record()), ("--workspace", "nowhere"), "--workspace: there is no folder"),
    ],
)
def test_refusals(project, stdin, flags, said):
    result = grade(project, HELLO, stdin, *flags)
    assert (result.exit_code, printed(result)) == (1, [])
    assert said in result.stderr


@pytest.mark.parametrize(
    "stdin",
    [
        "\ufeff" + jsonl(record(), record()).replace("\n", "\r\n\r\n"),
        json.dumps(record(), indent=2) + "\n" + json.dumps(record(), indent=2),
        json.dumps([record(), record()], indent=2),
        json.dumps([record()["trajectory"]] * 2),
        jsonl(record(gradeResult={"kind": "odd"}, timings={"a": None}), record(trialIndex=None)),
        jsonl(record(trajectory={"diffPath": "/elsewhere/a.diff"}), record()),
        jsonl(record(events=bash("cut \ud83d")), record()),
    ],
)
def test_input_as_tools_save_it(project, stdin):
    assert [one["passed"] for one in printed(grade(project, HELLO, stdin))] == [True, True]


def test_only_the_trajectorys_own_events_count(project):
    decoy = {"events": [], "metrics": {}}
    document = record(before=decoy, events=bash("rm x")) | {"after": decoy}
    forbidding = spec(stimulus("s", grader("tool-calls", disallowed=["bash"])))
    lines = jsonl(document, {k: v for k, v in document.items() if k != "after"})
    assert [outcomes(one) for one in printed(grade(project, forbidding, lines))] == [["fail"]] * 2


def test_limits_are_enforced(project):
    limited = spec(stimulus("s", says("hello"), constraints={"max_turns": 2}))
    line = jsonl(record(trajectory={"metrics": {"turnCount": 3}}))
    assert "max_turns" in printed(grade(project, limited, line))[0]["failure"]
    assert grade(project, limited, line, "--ignore-limits").exit_code == 0


def test_secrets_in_the_input_are_redacted(project):
    secret = "s3cret/välue-123"
    lines = jsonl(record(events=bash(f"echo {secret}"), note=secret))
    lines += json.dumps(json.loads(lines), ensure_ascii=False, separators=(",", ":"))
    found = printed(grade(project, HELLO, lines, env={"API_KEY": secret}))
    assert "s3cret" not in json.dumps(found)
    assert [one["trajectory"]["alterations"]["redacted"] for one in found] == [["events"]] * 2


def test_flags_give_the_workspace_diff_artifacts_and_assets(project):
    project.write("ws/made.txt", "")
    project.write("ws/custom_metrics.json", {"speed": 1})
    project.write("out/custom_metrics.json", {"speed": 9})
    project.write("assets/key.txt", "")
    project.write("change.patch", "+added\n")
    graders = [
        grader("file-exists", path="made.txt"),
        grader("diff-contains", value="added"),
        grader("custom-metrics", assertions=[{"metric": "speed", "min": 5}]),
        grader("program", program="sh", args=["-c", 'test -f "$EVALUATE_ASSETS/key.txt"']),
    ]
    document, line = spec(stimulus("s", *graders)), jsonl(record())
    assert outcomes(printed(grade(project, document, line))[0]) == ["error"] * 4
    flags = "--workspace ws --diff-file change.patch --artifact-dir out --assets-dir assets"
    assert outcomes(printed(grade(project, document, line, *flags.split()))[0]) == ["pass"] * 4
    assert (project.path / "ws/made.txt").exists()


def test_commands_in_one_workspace_take_turns(project):
    project.write("ws/keep", "")
    alone = grader("run-command", command="mkdir lock && sleep 0.05 && rmdir lock")
    result = grade(project, spec(stimulus("s", alone)), jsonl(*[record()] * 4), "--workspace", "ws")
    assert result.exit_code == 0


def test_atif_is_matched_by_prompt_or_flag(project):
    here = grader("file-exists", path="eval.yaml")
    document = spec(stimulus("a", here, prompt="Fix\nit."), stimulus("b", says("no")))
    lines = jsonl(atif(user(" Fix  it."), agent("ok")), atif(user("other"), agent("ok")))
    first, second = printed(grade(project, document, lines))
    assert (first["stimulus"], first["passed"]) == ("a", True)
    assert "--stimulus" in second["error"]
    chosen = printed(grade(project, document, lines, "--stimulus", "b"))
    assert [outcomes(one) for one in chosen] == [["fail"]] * 2


LOGGER = """
from trialrun_core import SessionLog, parse_event

class Logger:
    name = "logger"

    def execute(self, ctx): ...

    def read_log(self, source):
        said = {"user_message": "hello", "assistant_message": source["answer"]}
        events = [parse_event({"type": k, "data": {"content": v}}) for k, v in said.items()]
        return SessionLog(session_id="one", events=events)

def register_executors(registry):
    registry.register(Logger())
"""


def test_an_executor_reads_its_session_log(project):
    project.write("logger.py", LOGGER)
    pointers = [{"sessionKind": "logger", "answer": "hello"}]
    pointers += [{"sessionKind": kind} for kind in ("logger", "mock", "nobody")]
    found = printed(grade(project, HELLO, jsonl(*pointers), "--executor-plugin", "./logger.py"))
    assert (found[0]["passed"], found[0]["trajectory"]["id"]) == (True, "one")
    for one, said in zip(
        found[1:], ("KeyError", "cannot read session", "no executor"), strict=True
    ):
        assert said in one["error"]


def test_results_come_while_stdin_is_open_and_a_signal_ends_it(project):
    project.write("eval.yaml", HELLO)
    command = [sys.executable, "-m", "trialrun", "grade", "-e", "eval.yaml", "--output", "jsonl"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=project.path, text=True, **pipes) as process:
        process.stdin.write(jsonl(record()))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["passed"]
        process.send_signal(signal.SIGTERM)
        assert wait_for(process.poll) == 143


def test_names_match_however_their_accents_are_encoded(project):
    document = spec(stimulus("caf\u00e9", says("hello")))
    assert grade(project, document, jsonl(record("cafe\u0301"))).exit_code == 0


def test_the_number_of_workers_changes_nothing_that_is_printed(project):
    document = spec(stimulus("s", says("hello"), says("there") | {"required": True}))
    outputs = ["hello there", "hello", "there", "no"] * 25
    lines = [record(output=output, itemId=f"n{n}", runId="r") for n, output in enumerate(outputs)]
    lines[41:41] = ["{torn", record("unknown", runId="r")]
    alone, shared = (grade(project, document, jsonl(*lines), "--workers", n) for n in ("1", "4"))

    def verdicts(result):
        return [(one.get("itemId"), one["passed"]) for one in printed(result)]

    expected = [(f"n{n}", output == "hello there") for n, output in enumerate(outputs)]
    assert [one for one in verdicts(shared) if one[0]] == expected
    assert (verdicts(alone), alone.stderr, 1) == (verdicts(shared), shared.stderr, shared.exit_code)


@pytest.mark.skipif(cores_for_forks() < 2, reason="grading shares out its work only with two cores")
@pytest.mark.parametrize("victim", ["command", "copy"])
def test_no_copy_outlives_the_command_and_a_lost_one_is_an_error(project, tmp_path, victim):
    project.write("eval.yaml", HELLO)
    (temp := tmp_path / "temp").mkdir()
    command = [sys.executable, "-m", "trialrun", "grade", "-e", "eval.yaml", "--output", "jsonl"]
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {**os.environ, "TMPDIR": str(temp)}
    with subprocess.Popen(command, cwd=project.path, text=True, env=env, **options) as process:
        process.stdin.write(jsonl(*[record()] * 10))
        process.stdin.flush()
        assert all(json.loads(process.stdout.readline())["passed"] for _ in range(10))
        ours = psutil.Process(process.pid)
        copies = [one for one in ours.children() if one.cmdline() == ours.cmdline()]
        if victim == "copy":
            copies[0].kill()
            said = process.communicate(jsonl(*[record()] * 10))[1]
            assert (process.returncode, "was grading has died" in said) == (1, True), said
        else:
            process.terminate()
            assert (process.wait(), list(temp.iterdir())) == (143, [])
    assert copies and not any(is_running(one.pid) for one in copies)
