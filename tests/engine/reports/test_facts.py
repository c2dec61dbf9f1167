"""Rules 5 to 10: built-in and custom facts."""

import json
import math
import os

import pytest

from support.report_runs import (
    PATCH,
    SPEC,
    body_of,
    calculation,
    errored,
    event,
    execute,
    fact,
    page,
    reads,
    trial,
    write_run,
)
from trialrun_core import report
from trialrun_core.report import FactRequirement, define_json_fact

NAME = "com.example.energy"
BUILT_IN = [
    value
    for name in report.__all__
    if isinstance(value := getattr(report, name), FactRequirement) and value.owner == "attempt"
]


def energy(parse=lambda document: document.value, id="energy", owner="attempt"):
    return define_json_fact(id, owner, NAME, parse)


def read_one(tmp_path, line, requirement):
    [read] = reads(write_run(tmp_path, [line]), requirement)
    return read


def failed_channels(folder):
    pages = [page(id=one.name, inputs=[one]) for one in BUILT_IN]
    with execute(folder, *pages) as execution:
        return {one.id.removeprefix("trialrun.") for one in execution.failures}


def test_rule_05_a_custom_fact_needs_an_owner():
    with pytest.raises(TypeError, match="owner"):
        define_json_fact(id="energy", name=NAME, parse=float)
    with pytest.raises(ValueError, match='owner must be "run" or "attempt"'):
        energy(owner="trial")


def test_rule_05_a_run_owns_facts_too(tmp_path):
    own = energy(owner="run")
    folder = write_run(tmp_path, [trial(facts={NAME: fact(1)})], facts={NAME: fact(7)})
    shown = page(lambda i: i.read_run(i.report.sample.runs[0].id, own).value, inputs=[own])
    with execute(folder, shown) as execution:
        assert body_of(execution) == 7


@pytest.mark.parametrize(
    "name",
    ["energy", "trialrun.energy", "Com.x", "com..x", "com.-x", "com.x-", "com.é", "a_b.c", "a.b\n"],
)
def test_rule_06_bad_names_are_refused(name):
    with pytest.raises(ValueError, match=r"fact name|reserved"):
        define_json_fact("id", "attempt", name, float)


def test_rule_06_a_name_has_at_most_253_characters():
    assert define_json_fact("id", "attempt", "a-1." + "b" * 249, float).owner == "attempt"
    with pytest.raises(ValueError, match="253"):
        define_json_fact("id", "attempt", "a-1." + "b" * 250, float)


RECORDER = """
from trialrun_core import GraderResult

def refused(ctx, name, value):
    try:
        ctx.fact(name, value)
    except ValueError:
        return True
    return False

class Agent:
    name = "meter"
    def execute(self, ctx):
        ctx.fact("com.example.energy", 2.5)
        # {"observedAt":"2026-01-02T03:04:05.678Z","value":""} is 52 bytes, and é is two.
        fits = "é" * ((65_536 - 52) // 2)
        answers = [
            refused(ctx, "com.example.energy", 9),
            refused(ctx, "com.example.big", fits + "x"),
            refused(ctx, "com.example.big", fits),
        ]
        ctx.fact("com.example.refused", answers)

class Check:
    name = "meter"
    def grade(self, ctx):
        ctx.fact("com.example.graded", refused(ctx, "com.example.energy", 9))
        return GraderResult(passed=True)

def register_executors(registry):
    registry.register(Agent())

def register_graders(registry):
    registry.register(Check())
"""


def test_rule_07_executors_and_graders_write_each_fact_once_and_within_the_limit(project):
    project.write("meter.py", RECORDER)
    stimulus = {"name": "a", "prompt": "go", "graders": [{"type": "meter"}]}
    project.write(
        "eval.yaml", {"name": "e", "defaults": {"executor": "meter"}, "stimuli": [stimulus]}
    )
    plugins = "--executor-plugin", "./meter.py", "--grader-plugin", "./meter.py"
    done = project.cli("eval", "-e", "eval.yaml", *plugins)
    assert done.exit_code == 0, done.stdout + done.stderr
    folder = project.latest_run()

    def value(name):
        wanted = define_json_fact("it", "attempt", f"com.example.{name}", lambda d: d.value)
        return reads(folder, wanted)[0].value

    assert value("refused") == [True, True, False]
    assert (value("energy"), len(value("big")), value("graded")) == (2.5, 32_742, True)


def test_rule_08_parse_gets_only_the_validated_document(tmp_path):
    line = trial(facts={NAME: fact({"joules": 2}) | {"path": "/elsewhere"}})
    read = read_one(tmp_path, line, energy(dict))
    assert read.value == {"observed_at": "2026-01-02T03:04:06.000Z", "value": {"joules": 2}}


def test_rule_08_a_document_that_fails_validation_spoils_no_other(tmp_path):
    folder = write_run(tmp_path, [trial(facts={NAME: {"value": 1}, "com.example.b": fact(2)})])
    other = define_json_fact("b", "attempt", "com.example.b", lambda document: document.value)
    with execute(folder, page(inputs=[energy(pytest.fail)])) as execution:
        assert f"{NAME}.observedAt: Field required" in execution.pages[0].issues[0]
    assert reads(folder, other)[0].value == 2


def test_rule_09_parse_runs_once_for_each_owner_and_requirement(tmp_path):
    folder = write_run(tmp_path, [trial(index=n, facts={NAME: fact(n)}) for n in range(2)])
    seen = []
    counted = energy(lambda document: seen.append(document.value))

    def body(input):
        return [input.read_attempt(s, counted).state for s in input.report.sample.included * 2]

    pages = page(body, inputs=[counted]), page(body, "other", inputs=[counted])
    with execute(folder, *pages, calculations=[calculation(body, [counted])]) as execution:
        assert body_of(execution, 1) == ["read"] * 4
    assert seen == [0, 1]


async def later(document):
    return 1


@pytest.mark.parametrize("parse", [lambda d: 1 / 0, later, lambda d: math.nan, lambda d: {1}])
def test_rule_09_a_bad_parse_is_invalid_for_that_requirement_only(tmp_path, parse):
    folder = write_run(tmp_path, [trial(facts={NAME: fact(1)})])
    pages = page(inputs=[energy(parse, "bad")]), page(id="other", inputs=[energy()])
    with execute(folder, *pages) as execution:
        assert [one.state for one in execution.pages] == ["input-invalid", "success"]
        assert NAME in execution.pages[0].issues[0]


def test_rule_10_built_in_facts_are_plain_values_and_blobs_arrive_as_text(tmp_path):
    folder = write_run(tmp_path, [trial(passed=False)])
    found = {one.name.removeprefix("trialrun."): reads(folder, one)[0] for one in BUILT_IN}
    assert all(read.complete for read in found.values())
    values = json.loads(json.dumps({name: read.value for name, read in found.items()}))
    assert values["verdict"] == "failed"
    assert values["outcome"] == {"status": "success", "attempts": 1}
    assert (values["usage"]["totalTokens"], values["usage"]["costUsd"]) == (100, 0.25)
    assert values["assertions"]["details"][0]["found"] == "gave up"
    assert values["timing"]["phases"] == {"setup": 500, "agent": 4000, "grading": 500}
    assert values["exchange"] == {"prompt": "Fix add", "output": "gave up"}
    assert values["conversation"] == trial(passed=False)["trajectory"]["events"]
    assert [(one["phase"], one["command"]) for one in values["commands"]] == [
        ("setup", "make"),
        ("agent", "ls"),
    ]
    assert values["diff"]["patch"] == PATCH
    assert values["diff"]["files"] == [
        {"path": "calc.py", "change": "modified", "added": 1, "removed": 1}
    ]
    assert (values["sources"]["text"], values["sources"]["stimulusLines"]) == (SPEC, [3, 7])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (errored(), "errored"),
        (trial(passed=False, blame="grader"), "errored"),
        (trial(status="skipped", gradeResult=None) | {"passed": None}, "skipped"),
        (trial(gradeResult=None) | {"passed": None}, None),
    ],
)
def test_verdicts(tmp_path, line, expected):
    read = read_one(tmp_path, line, report.verdict)
    assert (read.state, read.value) == ("read" if expected else "unavailable", expected)


def test_an_unknown_kind_of_event_makes_decoding_partial(tmp_path):
    line = trial()
    line["trajectory"]["events"] += [event("hologram"), event("error", message="oops")]
    folder = write_run(tmp_path, [line])
    for requirement, events in ((report.conversation, 6), (report.diagnostics, 1)):
        [read] = reads(folder, requirement)
        assert (read.collection, read.decoding, len(read.value)) == ("complete", "partial", events)
        assert "hologram" in read.issues[0]


def test_cut_evidence_makes_collection_partial(tmp_path):
    line = trial()
    line["trajectory"]["alterations"] = {"cut": ["events"]}
    assert read_one(tmp_path, line, report.conversation).collection == "partial"


def test_usage_that_was_never_reported_is_unavailable_and_not_zero(tmp_path):
    line = trial()
    line["trajectory"]["metrics"]["tokenUsage"] = {"totalTokens": 0, "callCount": 0}
    assert read_one(tmp_path, line, report.usage).state == "unavailable"


@pytest.mark.parametrize(
    ("path", "value", "channels"),
    [
        ("trajectory.metrics.tokenUsage", "x", {"usage"}),
        ("trajectory.metrics.tokenUsage.costUsd", math.nan, {"usage"}),
        ("trajectory.metrics.tokenUsage.inputTokens", -1, {"usage"}),
        ("trajectory.metrics", 3, {"usage", "metrics"}),
        ("trajectory.metrics.turnCount", -1, {"metrics"}),
        ("trajectory.stimulus.rubric", 7, {"exchange"}),
        ("trajectory.events", [1], {"conversation", "diagnostics", "commands"}),
        ("trajectory.output", [], {"exchange"}),
        ("trajectory.diffPath", "lost.patch", {"diff"}),
        ("trajectory.diffPath", "../outside.patch", {"diff"}),
        ("trajectory.diffPath", "pipe", {"diff"}),
        ("gradeResult.score", "high", {"assertions"}),
        ("timings", {"agent": "long"}, {"timing"}),
        ("judgeUsage", 1, {"overhead"}),
        ("passed", "yes", {"result", "verdict"}),
        ("status", "odd", {"result", "verdict", "outcome"}),
    ],
)
def test_damage_stays_in_its_channel(tmp_path, path, value, channels):
    line = holder = trial()
    *parents, key = path.split(".")
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    folder = write_run(tmp_path, [line])
    (tmp_path / "outside.patch").write_text(PATCH)
    os.mkfifo(folder / "pipe")
    assert failed_channels(folder) == channels


def test_a_long_spec_is_handed_over_a_stimulus_at_a_time(tmp_path):
    folder = write_run(tmp_path, [trial("sub")])
    padded = "\ufeff" + "# padding\n" * 1000 + SPEC.rstrip()
    (folder / "sources/eval.yaml").write_text(padded, newline="\r\n")
    value = reads(folder, report.sources)[0].value
    assert (value["firstLine"], value["text"]) == (1008, "  - name: sub\n    prompt: Fix sub")


def test_each_reader_gets_its_own_copy(tmp_path):
    def body(input):
        events = input.read_attempt(input.report.sample.included[0], report.conversation).value
        events.pop()
        return len(events)

    pages = [page(body, id, inputs=[report.conversation]) for id in "ab"]
    with execute(write_run(tmp_path, [trial()]), *pages) as execution:
        assert body_of(execution, 0) == body_of(execution, 1) == 3
