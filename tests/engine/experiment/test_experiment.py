import json
import os
import shutil
from pathlib import Path

import pytest

import trialrun
from support.specs import emit, records, says, shell, spec, stimulus
from trialrun.commands.experiment.merging import merge_shards
from trialrun.commands.experiment.planning import ExperimentOptions, plan_experiment
from trialrun.record import Line, RunReader
from trialrun.run.start import start_run
from trialrun.testing import Project
from trialrun_core import TrialrunError

MODELS = {
    "vary": ["/defaults/model"],
    "baseline": "a",
    "variants": {"a": {}, "b": {"overrides": {"model": "m"}}},
}


def plan(project, experiment=MODELS, **options):
    project.write("x.yaml", {"name": "x", "evals": ["evals/*.yaml"], **experiment})
    return plan_experiment(
        ExperimentOptions.of(file=project.path / "x.yaml", quiet=True, **options), project.path
    )


def run(project, experiment=MODELS, **options):
    planned = plan(project, experiment, **options)
    return start_run(planned.plan, project.path, run_dir=planned.run_dir, sidecars=planned.files)


def outputs(result):
    return {trial.variant: trial.trajectory.output for trial in result.trials()}


def varying(**variants):
    environments = {name: {"environment": one} for name, one in variants.items()}
    return {"vary": ["/environment"], "baseline": next(iter(variants)), "variants": environments}


def test_variants_merge_into_the_root_environment(project):
    project.write("evals/own.txt", "spec ")
    project.write("other.txt", "variant ")
    environment = {"files": [{"src": "own.txt", "dest": "f"}], "env": {"A": "a", "B": "b"}}
    project.write(
        "evals/e.yaml", spec(executor=shell("cat f; echo $A$B"), agent_environment=environment)
    )
    experiment = varying(
        same={},
        files={"files": [{"src": "other.txt", "dest": "f"}]},
        entries={"env": {"A": None, "B": "${eval.name}:${eval.parent}:${eval.basename}:$${x}"}},
        cleared={"env": None},
        bare=None,
    )
    assert outputs(run(project, experiment)) == {
        "same": "spec ab",
        "files": "variant ab",
        "entries": "spec demo:evals:e.yaml:${x}",
        "cleared": "spec ",
        "bare": "",
    }


def test_a_matrix_is_the_product_of_its_axes(project):
    project.write("evals/e.yaml", spec(executor=shell("echo $TRIALRUN_MODEL $MODE")))
    matrix = {
        "model": {"path": "/defaults/model", "values": ["s", {"large": "org/l"}]},
        "mode": {"path": "/environment/env/MODE", "values": [{"off": None}, "on"]},
    }
    result = run(project, {"matrix": matrix, "baseline": {"mode": "off", "model": "s"}})
    assert outputs(result) == {
        "model=s,mode=off": "s",
        "model=s,mode=on": "s on",
        "model=large,mode=off": "org/l",
        "model=large,mode=on": "org/l on",
    }
    assert {trial.experiment["baseline"] for trial in result.trials()} == {"model=s,mode=off"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vary": ["/defaults/runs"]}, r"differ at /defaults/model \(a: unset, b: m\)"),
        (
            {**varying(a={}, b={"env": {"K": "hidden-value"}}), "vary": ["/environment/skills"]},
            r"b: \[REDACTED\]",
        ),
        ({"vary": ["/defaults/mod"]}, "experiment-drift"),
        ({"baseline": "c"}, "is no variant; use one of a, b"),
        ({"variants": {"a": {}}}, "two variants or more"),
        ({"variants": {"a": {}, "b": None}}, r"x.yaml:\d+:\d+: error: variants.b: expected a map"),
        (
            {"variants": {"a": {}, "b": {"agent_environment": {}}}},
            'unknown key "agent_environment"',
        ),
        ({"variants": {"a": {}, "b": {"overrides": {"run": 2}}}}, 'did you mean "runs"'),
        (varying(a={}, b={"skils": []}), 'did you mean "skills"'),
        (varying(a={}, b={"commands": ["${eval.nope}"]}), "unknown variable"),
        ({"evals": ["absent/*.yaml"]}, "matches no file"),
        (
            {"matrix": {"m": {"path": "/stimuli", "values": [1, 1]}}},
            "cannot stand beside(?s:.*)path of one setting(?s:.*)label of its own",
        ),
    ],
)
def test_a_bad_experiment_is_refused_before_any_trial(project, changes, message):
    project.write("evals/e.yaml", spec())
    with pytest.raises(TrialrunError, match=message):
        plan(project, {**MODELS, **changes})


def test_idle_variants_and_leftover_skills_are_warned_of(project):
    project.write("skill/SKILL.md", "")
    project.write("evals/e.yaml", spec(stimulus("own", agent_environment={"skills": ["../skill"]})))
    planned = plan(
        project, varying(none={}, twin={"commands": None}, skilled={"skills": ["skill"]})
    )
    messages = [one.message for one in planned.plan.diagnostics]
    assert '"none" has no skills, yet own still gets its own' in messages
    assert [text for text in messages if "changes nothing" in text] == [
        '"twin" changes nothing against "none", so any difference is noise'
    ]


def test_hashes_cover_fixtures_and_skills_and_not_the_checkouts_path(project, tmp_path):
    project.write("skill/SKILL.md", "one")
    project.write("evals/fixture", "one")
    own = stimulus(agent_environment={"files": [{"src": "fixture", "dest": "f"}]})
    server = {"type": "stdio", "command": "./server"}
    project.write("evals/e.yaml", spec(own, agent_environment={"mcpServers": {"s": server}}))

    def hashes(where):
        return [
            (one.hashes.eval, one.hashes.config)
            for one in plan(where, varying(a={}, b={"skills": ["skill"]})).described
        ]

    (eval_hash, without), (_, skilled) = before = hashes(project)
    assert hashes(Project(Path(shutil.copytree(project.path, tmp_path / "elsewhere")))) == before
    project.write("skill/SKILL.md", "two")
    assert hashes(project)[0] == (eval_hash, without) and hashes(project)[1][1] != skilled
    project.write("evals/fixture", "two")
    assert hashes(project)[0][0] != eval_hash


def test_a_failed_verdict_exits_0_unless_a_pass_is_required(project):
    project.write("evals/e.yaml", spec(stimulus("s", says("absent"))))
    result = run(project)
    assert (result.passed, result.exit_code, run(project, require_pass=True).exit_code) == (
        False,
        0,
        1,
    )
    assert {"a", "b", "plan-snapshot.json", "report.md", "run.json", "shard-manifest.json"} <= set(
        os.listdir(result.run_dir)
    )
    [summary] = map(json.loads, (result.run_dir / "b/run-summary.jsonl").read_text().splitlines())
    [record] = records(result.run_dir / "b")
    assert summary["resolvedDefaults"] == {"model": "m", "executor": "mock"}
    assert (record["shardKey"], record["experiment"]["configHash"]) == (
        "evals/e.yaml::b::m::s::trial-0",
        summary["configHash"],
    )


def test_an_experiment_has_a_budget_and_resumes(project):
    agent = shell(emit("token_usage", inputTokens=5, outputTokens=5))
    project.write("evals/e.yaml", spec(executor=agent, defaults={"runs": 2}))
    first = run(project, max_total_tokens=30, workers=1, shard="1/1", run_id="r")
    assert (first.exit_code, len(first.summary.unrun)) == (1, 1)
    with pytest.raises(TrialrunError, match="is unfinished"):
        merge_shards([first.run_dir], project.path / "merged", require_pass=False)

    result = trialrun.resume(first.run_dir, max_total_tokens=99)
    assert (result.exit_code, sorted(trial.variant for trial in result.trials())) == (
        0,
        list("aabb"),
    )
    assert (
        json.loads((result.run_dir / "shard-manifest.json").read_text())["shard"]["status"]
        == "complete"
    )


@pytest.fixture
def sharded(project):
    stimuli = (
        stimulus("s", says("hello")),
        stimulus("t", says("absent")),
        stimulus("u", supported_executors=["other"]),
    )
    project.write(
        "evals/e.yaml",
        spec(
            *stimuli,
            executor=shell("cat | tee f"),
            defaults={"runs": 3},
            scoring={"threshold": 0.5},
        ),
    )
    return lambda where, flag, **more: run(where, shard=flag, **{"run_id": "r", **more}).run_dir


@pytest.mark.parametrize("strategy", ["round-robin", "by-stimulus"])
def test_shards_from_two_checkouts_merge_into_one_run(project, sharded, tmp_path, strategy):
    other = Project(Path(shutil.copytree(project.path, tmp_path / "other")))
    folders = [
        sharded(project, "1/2", shard_strategy=strategy),
        sharded(other, "2/2", shard_strategy=strategy),
    ]
    groups = [
        {(one.variant, one.stimulus) for one in map(Line.trial, RunReader(f).lines())}
        for f in folders
    ]
    assert groups[0].isdisjoint(groups[1]) == (strategy == "by-stimulus")
    shutil.rmtree(other.path / "evals")

    merged = merge_shards(folders, project.path / "merged", require_pass=True)
    assert (merged.exit_code, [one.overall_score for one in merged.summary.evals]) == (
        0,
        [0.5, 0.5],
    )
    trials = list(merged.trials())
    assert sorted(trial.item_id for trial in trials) == sorted(
        slot.id for slot in RunReader(merged.run_dir).manifest.slots
    )
    assert len(trials) == 14
    assert all(
        "+hello" in (merged.run_dir / one.trial_dir / "workspace.patch").read_text()
        for one in trials
        if one.trajectory
    )
    assert (merged.run_dir / "report.md").exists()


def test_shards_that_are_not_one_whole_experiment_are_refused(project, sharded):
    first, second = sharded(project, "1/2"), sharded(project, "2/2")
    other_run = sharded(project, "2/2", run_id="other")
    other_strategy = sharded(
        project, "2/2", shard_strategy="by-stimulus", output_dir=project.path / "o1"
    )
    with (project.path / "evals/e.yaml").open("a") as file:
        file.write("\n# changed")
    other_spec = sharded(project, "2/2", output_dir=project.path / "o2")
    for folders, message in [
        ([first], "shard 2 of 2 is missing"),
        ([first, second, first], "shard 1 of 2 is given twice"),
        ([first, other_run], "differ in runId"),
        ([first, other_spec], "differ in planDigest"),
        ([first, other_strategy], "is repeated"),
        ([first, project.path / "evals"], "there is no"),
    ]:
        with pytest.raises(TrialrunError, match=message):
            merge_shards(folders, project.path / "merged", require_pass=False)
    os.truncate(second / "a/results.jsonl", 0)
    with pytest.raises(TrialrunError, match=r"lacks evals/e\.yaml::a"):
        merge_shards([first, second], project.path / "merged", require_pass=False)
    assert not (project.path / "merged").exists()


def test_a_strategy_that_loses_trials_is_refused_before_any_runs(project, sharded):
    source = "class S:\n name = 'none'\n def select(self, ctx): return []\ndef register_shard_strategies(r): r.register(S())"
    project.write("strategy.py", source)
    with pytest.raises(TrialrunError, match="puts it in 0 shards"):
        sharded(project, "1/2", shard_strategy="./strategy.py")
