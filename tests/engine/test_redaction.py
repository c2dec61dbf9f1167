import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.specs import grader, only_trial, patch_of, records, run, says, shell, spec, stimulus
from trialrun.base.redaction import Redactor
from trialrun.testing import execute

HOST, SPEC, HEADER, NAMED = (
    f"{word}-s3cr3t/value+0123456789" for word in ("host", "spec", "header", "named")
)

SPY = """
class Spy:
    def __getattr__(self, name):
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *arguments: print(arguments, file=open("payloads.txt", "a"))
def register_reporters(registry):
    registry.register(Spy())
"""


def test_no_secret_reaches_any_output_while_graders_see_the_truth(project):
    leak = f"$MY_TOKEN $DB_PASSWORD $PLAIN_NAME {HEADER}"
    command = f"""
    echo "{leak}" | tee leak.txt
    printf %s "$MY_TOKEN" | base64 > encoded.txt
    echo "{{\\"type\\": \\"fact\\", \\"data\\": {{\\"name\\": \\"a.b\\", \\"value\\": \\"{leak}\\"}}}}" >> $TRIALRUN_EVENTS
    echo "{{\\"type\\": \\"tool_call\\", \\"data\\": {{\\"toolName\\": \\"t\\", \\"arguments\\": {{\\"$MY_TOKEN\\": 1}}}}}}" >> $TRIALRUN_EVENTS
    test $TRIALRUN_PROMPT != error || {{ echo "{leak}" >&2; exit 1; }}"""
    server = {
        "type": "http",
        "url": "http://127.0.0.1:9",
        "headers": {"Authorization": f"Bearer {HEADER}"},
    }
    stimuli = [
        stimulus(
            "true-text",
            says(SPEC),
            grader("diff-contains", value=HOST),
            artifacts={"include": ["*"]},
        ),
        stimulus(
            "fails",
            grader("output-not-contains", substring=HOST),
            grader("run-command", command="cat leak.txt; false"),
        ),
        stimulus("error", prompt="error"),
    ]
    environment = {"env": {"DB_PASSWORD": SPEC}, "mcpServers": {"x": server}}
    project.write(
        "eval.yaml", spec(*stimuli, executor=shell(command), agent_environment=environment)
    )
    project.write(".trialrun.yaml", {"secrets": {"names": ["PLAIN_NAME"]}})
    project.write("spy.py", SPY)
    flags = (
        "--junit",
        "--verbose",
        "--output=jsonl",
        "--reporter-plugin=./spy.py",
        "--reporter-plugin=otel",
    )
    done = project.cli(
        "eval", "-e", "eval.yaml", *flags, env={"MY_TOKEN": HOST, "PLAIN_NAME": NAMED}
    )

    written = [
        project.path / "payloads.txt",
        *filter(Path.is_file, project.latest_run().rglob("*")),
    ]
    everything = done.output + "".join(path.read_text() for path in written)
    assert {"leak.txt", "workspace.patch", "facts.json", "otel-spans.jsonl"} <= {
        path.name for path in written
    }
    for fragment in ("s3cr3t", "0123456789", "aG9zdC1zM2NyM3Q"):
        assert fragment not in everything
    assert (
        "[REDACTED:MY_TOKEN] [REDACTED:DB_PASSWORD] [REDACTED:PLAIN_NAME] [REDACTED:Authorization]"
        in everything
    )
    verdicts = {record["stimulus"]: record["passed"] for record in records(project.latest_run())}
    assert verdicts == {"true-text": True, "fails": False, "error": False}


def test_a_binary_file_with_a_secret_stays_out_of_the_patch(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", HOST)
    result = run(project, spec(executor=shell(r"printf '\0%s' $MY_TOKEN > dump")))
    assert "Binary files" in patch_of(result) and "GIT binary patch" not in patch_of(result)
    assert only_trial(result).trajectory.alterations.left_out == ("dump",)


def test_a_key_file_is_redacted_line_by_line_in_a_patch(project, monkeypatch):
    monkeypatch.setenv("SSH_KEY", f"{HOST}\n{SPEC}\n")
    result = run(project, spec(executor=shell('echo "$SSH_KEY" > id')))
    assert "s3cr3t" not in patch_of(result)
    assert "diff" in only_trial(result).trajectory.alterations.redacted


@pytest.mark.parametrize(
    "value", ["", "1", "true", "abc", "4096", "10000000", "xxxxxxxxxxxx", "password", "/usr/bin"]
)
def test_trivial_values_do_not_shred_text(monkeypatch, value):
    monkeypatch.setenv("SOME_KEY", value)
    assert Redactor().text(f"a {value} b") == f"a {value} b"


def test_a_name_can_be_allowed(monkeypatch):
    monkeypatch.setenv("CACHE_KEY", HOST)
    assert Redactor(allow=["CACHE_KEY"]).text(HOST) == HOST != Redactor().text(HOST)


@given(st.integers(-40, 5))
def test_a_secret_across_two_chunks_of_a_file_is_found(offset):
    redactor, copy, padding = Redactor(), io.BytesIO(), b"." * ((1 << 20) + offset)
    redactor.add("KEY", HOST)
    redactor.copy(io.BytesIO(padding + HOST.encode() + b"end"), copy)
    assert copy.getvalue() == padding + b"[REDACTED:KEY]end"


def test_a_key_that_an_executor_passes_to_its_agent_is_redacted():
    class LoggedIn:
        name = "logged-in"

        async def execute(self, ctx):
            return (await ctx.run("echo $STORED_TOKEN", env={"STORED_TOKEN": HOST})).stdout

    assert execute(LoggedIn()).trajectory.output == "[REDACTED:STORED_TOKEN]\n"
