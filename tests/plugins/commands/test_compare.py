"""`trialrun compare` without a judge."""

import codecs
import json

import pytest

from support.comparisons import as_vallys, cli, compare, folder, trials, vally_folder
from support.report_runs import damage_usage, edit_line, errored, trial
from support.specs import says, shell, spec, stimulus

HALF, ALL, NONE = (dict.fromkeys("abcd", count) for count in (5, 10, 0))
GATE = ["--fail-on-regression"]


def two(project, ours, theirs, *flags):
    return compare(
        project, folder(project, "old", ours), folder(project, "new", theirs), flags=flags
    )


def counts(record):
    return {
        tuple(one.get(key) for key in ("evalName", "stimulusName", "model") if key in one): tuple(
            f"{one[side]['passed']}/{one[side]['trials']}" for side in ("baseline", "treatment")
        )
        for one in record["stimuli"]
    }


def not_counted(record):
    return [(one["side"], one["stimulusName"], one["reason"]) for one in record["notCounted"]]


def real_run(project, name, command, *stimuli, flags=(), **root):
    project.write("eval.yaml", spec(*stimuli, executor=shell(command), **root))
    done = project.cli("eval", "-e", "eval.yaml", "--output-dir", name, *flags)
    assert "Traceback" not in done.output
    return name


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict", "gate", "words"),
    [
        (HALF, ALL, "better", 0, "from 50% to 100%: +50 points (95% interval +"),
        (ALL, HALF, "worse", 1, "from 100% to 50%: -50 points"),
        (ALL, ALL, "no-difference", 0, "rules out a change of 10 points"),
        (HALF, HALF, "underpowered", 0, "runs of each stimulus, on each side, would settle it"),
        (NONE | {"e": 0}, ALL, "better", 0, "Left out: 1 stimulus that new never planned: e."),
        (NONE, ALL | {"e": 0}, "better", 0, "Left out: 1 stimulus that old never planned: e."),
        (NONE | {"e": 10}, ALL | {"e": 0}, "worse", 1, "e collapsed, from 10/10 to 0/10."),
    ],
)
def test_each_verdict_and_its_exit_code(project, ours, theirs, verdict, gate, words):
    done, record = two(project, trials(ours, 10), trials(theirs, 10))
    assert (done.exit_code, record["summary"]["verdict"]) == (0, verdict)
    assert done.stdout.startswith(f"new against old: {verdict}\n")
    assert words in done.stdout
    assert ("runsNeeded" in record["summary"]) == (verdict == "underpowered")
    gated, _ = compare(project, "old", "new", flags=GATE)
    assert (gated.exit_code, verdict in gated.stderr) == (gate, bool(gate))


def test_a_stimulus_that_was_planned_and_has_no_result_makes_it_incomplete(project):
    old = folder(project, "old", trials(ALL | {"e": 1}, 1))
    new = folder(project, "new", trials(ALL, 1), unrun=[trial("e")], status="cancelled")
    done, record = compare(project, old, new, flags=GATE)
    assert (done.exit_code, record["summary"]["verdict"]) == (1, "incomplete")
    assert "1 stimulus has no usable trial on one side or both: e." in done.stdout
    # Without a plan or a summary, a run that was killed looks like one that planned less.
    killed = vally_folder(project, "killed", map(as_vallys, trials(ALL, 1)), summary=False)
    assert compare(project, old, killed)[1]["summary"]["verdict"] == "incomplete"


def test_no_stimulus_in_common_is_incomplete(project):
    done, record = two(project, trials({"a": 1}, 1), trials({"b": 1}, 1), *GATE)
    assert (done.exit_code, record["summary"]["verdict"]) == (1, "incomplete")


def test_reused_trials_are_no_evidence_of_no_change(project):
    def run(name, last, word="hello", **more):
        stimuli = [stimulus(n, says(word)) for n in "abc"] + [stimulus("z", says("x"), prompt=last)]
        project.write("eval.yaml", spec(*stimuli, defaults={"runs": 15}))
        return project.evaluate("eval.yaml", output_dir=name, quiet=True, **more).run_dir

    old = run("old", "x")
    same, edited = (run(name, last, reuse=old) for name, last in (("same", "x"), ("edited", "x!")))
    for baseline, treatment in ((old, same), (same, old)):
        done, record = compare(project, baseline, treatment, flags=GATE)
        assert (done.exit_code, record["summary"]["verdict"]) == (0, "underpowered")
        assert "60 reused trials" in done.stdout
    done, record = compare(project, same, edited)
    assert (record["summary"]["verdict"], record["reusedTrials"]) == ("underpowered", 45)
    assert "1 stimulus, with 15 baseline and 15 treatment trials" in done.stdout
    assert "a 15/15 none reused" in " ".join(
        compare(project, same, edited, flags=["--verbose"])[0].stdout.split()
    )
    _, record = compare(project, old, run("stricter", "x", "absent", reuse=old))
    assert record["summary"]["verdict"] == "worse"
    assert "graded differently" in record["warnings"][0]

    other = run("other", "x")
    assert compare(project, same, other)[1]["summary"]["verdict"] == "no-difference"
    done, record = compare(project, other, same, flags=GATE)
    assert (done.exit_code, record["summary"]["verdict"]) == (0, "underpowered")
    assert "Reused trials cannot rule out a change" in done.stdout


def test_the_runs_that_it_asks_for_settle_it(project):
    _, record = two(project, trials({"a": 2, "b": 2}, 2), trials({"a": 2, "b": 2}, 2))
    runs = record["summary"]["runsNeeded"]
    more = [folder(project, name, trials({"a": runs, "b": runs}, runs)) for name in "xy"]
    assert compare(project, *more)[1]["summary"]["verdict"] == "no-difference"


def test_min_effect_sets_what_no_difference_rules_out(project):
    _, record = two(project, trials(HALF, 10), trials(HALF, 10), "--min-effect", "0.3")
    assert (record["summary"]["verdict"], record["summary"]["minEffect"]) == ("no-difference", 0.3)


def test_the_record_keeps_vallys_fields(project):
    theirs = [*trials({"a": 3, "b": 1}, 3), trial("b", 3)]
    for one in theirs:
        one["trajectory"]["metrics"] |= {"turnCount": 4, "wallTimeMs": 1000}
        one["trajectory"]["metrics"]["tokenUsage"] |= {"totalTokens": 150, "costUsd": 0.75}
    done, record = two(project, trials({"a": 0, "b": 2}, 3), theirs)
    summary = record["summary"]
    assert (record["type"], record["baseline"], record["treatment"]) == ("comparison", "old", "new")
    assert (record["unmatchedBaseline"], record["unmatchedTreatment"]) == ([], ["b (trial 3)"])
    figures = {
        "trialCount": 6,
        "erroredCount": 0,
        "wins": 3,
        "ties": 2,
        "losses": 1,
        "winRate": 0.5,
    }
    assert figures.items() <= summary.items()
    assert summary["ciLow"] < summary["meanScore"] < summary["ciHigh"]
    mcnemar = {"baselineOnly": 1, "treatmentOnly": 3, "concordant": 2}
    assert summary["mcnemar"] == mcnemar | {"pValue": 0.625, "exact": True}
    same = {"mean": 50, "ciLow": 50, "ciHigh": 50, "stdDev": 0, "highVariance": False}
    assert summary["metricDeltas"][0] == {"metric": "totalTokens", **same}
    differences = {name: one["difference"] for name, one in summary["differences"].items()}
    assert differences == pytest.approx(
        {"score": 0.378, "totalTokens": 50, "costUsd": 0.5, "wallTimeMs": -3000}, abs=0.001
    )
    assert record["stimuli"][0]["trials"][0] == {
        "trialIndex": 0,
        "winner": "treatment",
        "magnitude": "much-better",
        "score": 1,
        "evidence": "baseline failed, treatment passed",
        "criteria": [],
        "metricDeltas": {"totalTokens": 50, "wallTimeMs": -3000},
        "baselinePassed": False,
        "treatmentPassed": True,
        "errored": False,
    }
    text = " ".join(done.stdout.split())
    for row in ("Tokens 100 150 +50", "Cost $0.25 $0.75 +$0.50", "On similar tasks"):
        assert row in text
    assert "Change a 0/3 3/3 +100 points b 2/3 2/4 -16.7 points" in text


def test_namesakes_in_other_evals_and_models_stay_apart(project):
    def lines(*passes):
        places = [(name, model) for name in ("x", "y") for model in ("m1", "m2")]
        rows = zip(places, passes, strict=True)
        return [trial("s", 0, ok, spec=name, model=model) for (name, model), ok in rows]

    _, record = two(project, lines(True, True, False, False), lines(True, False, True, False)[::-1])
    assert counts(record) == {
        ("x", "s", "m1"): ("1/1", "1/1"),
        ("x", "s", "m2"): ("1/1", "0/1"),
        ("y", "s", "m1"): ("0/1", "1/1"),
        ("y", "s", "m2"): ("0/1", "0/1"),
    }


def test_the_model_may_be_what_varies(project):
    small, large = trials(NONE, 10, model="small"), trials(ALL, 10, model="large")
    assert two(project, small, large)[1]["summary"]["verdict"] == "better"
    both = folder(project, "both", small + large)
    assert "--baseline-variant with one of large, small" in cli(project, "compare", both).stderr
    done = cli(project, "compare", both, "--baseline-variant", "large")
    assert done.stdout.startswith("small against large: worse")


def test_a_model_that_only_one_side_has_is_unpaired(project):
    ours = trials({"a": 1}, 1, model="m1")
    _, record = two(project, ours, ours + trials({"a": 1}, 1, model="m2"))
    assert [one["model"] for one in record["oneSided"]] == ["m2"]
    assert [(one["model"], one["reason"]) for one in record["notCounted"]] == [("m2", "unpaired")]


def test_every_trial_that_is_left_out_is_named(project):
    skipped = trial("skip", status="skipped", gradeResult=None, skipReason="not for this agent")
    ungraded = trial("b", 10, gradeResult=None) | {"passed": None}
    old = folder(project, "old", [*trials(NONE, 10), ungraded, skipped])
    lines = [*trials(ALL, 10), errored("a", 10, "setup"), skipped]
    new = folder(project, "new", lines, unrun=[trial("c", 10)], status="cancelled")
    damage_usage(new, 30)
    edit_line(new, 31, lambda line: line[:300])
    done, record = compare(project, old, new)
    assert not_counted(record) == [
        ("treatment", "a", "errored"),
        ("baseline", "b", "ungraded"),
        ("treatment", "c", "not run"),
        *[("treatment", "d", "damaged")] * 2,
        ("baseline", "skip", "skipped"),
        ("treatment", "skip", "skipped"),
    ]
    assert record["summary"]["verdict"] == "better"
    for words in (
        "5 missing trials",
        "with the same verdict",
        "errored: setup: it crashed",
        "results.jsonl:32",
        "the run was interrupted",
    ):
        assert words in done.stdout


def test_crashes_that_could_hide_a_regression_make_it_incomplete(project):
    crashes = [errored(name, n) for name in ALL for n in range(3, 10)]
    done, record = two(project, trials(ALL, 10), trials(ALL, 3) + crashes, *GATE)
    assert (done.exit_code, record["summary"]["verdict"]) == (1, "incomplete")
    assert "worse" in record["summary"]["possibleVerdicts"]
    assert record["summary"]["differenceBounds"] == pytest.approx([-0.7, 0])


def test_stimulus_narrows_it_to_what_both_sides_have(project):
    _, record = two(project, trials(NONE, 5), trials(ALL | {"new": 5}, 5), "--stimulus", "?")
    assert (record["summary"]["verdict"], len(record["stimuli"])) == ("better", 4)


def test_several_treatments_are_corrected_for(project):
    old, new, same = (
        folder(project, n, trials({"a": k}, 4)) for n, k in (("o", 0), ("n", 4), ("s", 0))
    )
    assert compare(project, old, new)[1]["summary"]["verdict"] == "better"
    done, first, second = compare(project, old, new, same)
    assert [first["treatment"], second["treatment"]] == ["n", "s"]
    assert (first["summary"]["verdict"], first["summary"]["confidence"]) == ("underpowered", 0.975)
    assert first["summary"]["passRate"]["pValue"] == pytest.approx(4 / 70)
    assert "97.5% interval" in done.stdout


def test_real_timeouts_are_failures_and_crashes_are_missing(project):
    stimuli = [stimulus(name, says("ok"), prompt=name) for name in ("slow", "crash")]
    stimuli[0]["constraints"] = {"max_duration": "100ms"}
    agent = 'case "$TRIALRUN_PROMPT" in slow) sleep 60;; *) exit 3;; esac'
    new = real_run(project, "new", agent, *stimuli, flags=["--runs", "2"])
    done, record = compare(project, folder(project, "old", trials({"slow": 2, "crash": 2}, 2)), new)
    assert counts(record) == {("demo", "crash"): ("2/2", "0/0"), ("demo", "slow"): ("2/2", "0/2")}
    assert not_counted(record)[-2:] == [("treatment", "crash", "errored")] * 2
    assert "0 and 2 timed out, which is a failure" in done.stdout


def test_a_real_threshold_decides_each_trial_and_a_change_of_it_warns(project):
    half = stimulus("s", says("ok"), says("never"))
    low, high = (
        real_run(project, f"at-{bar}", "echo ok", half, scoring={"threshold": bar})
        for bar in (0.5, 0.9)
    )
    _, record = compare(project, low, high)
    assert counts(record) == {("demo", "s"): ("1/1", "0/1")}
    assert "the threshold of demo went from 0.5 to 0.9" in record["warnings"][0]


def test_an_eval_that_could_not_start_makes_it_incomplete(project):
    ours = [as_vallys(one) for one in trials(ALL, 10)]
    broken = vally_folder(project, "new", ours)
    edit_line(
        broken,
        -1,
        lambda line: line.replace("[{", '[{"name": "other", "error": "no such grader"}, {'),
    )
    done, record = compare(project, vally_folder(project, "old", ours), broken)
    assert record["summary"]["verdict"] == "incomplete"
    assert "1 eval could not run" in done.stdout


def scored(score):
    return [as_vallys(one, score) for one in trials(ALL, 10)]


def test_vallys_threshold_comes_from_its_summary(project):
    old, new = (
        vally_folder(project, n, scored(s), threshold=0.7) for n, s in (("o", 0.75), ("n", 0.5))
    )
    rate = compare(project, old, new)[1]["summary"]["passRate"]
    assert (rate["baseline"], rate["treatment"]) == (1, 0)


def test_a_missing_summary_line_only_warns(project):
    old = vally_folder(project, "old", scored(0.75), threshold=0.7)
    new = vally_folder(project, "new", scored(0.8), summary=False)
    done, record = compare(project, old, new / "results.jsonl", flags=GATE)
    assert (done.exit_code, record["summary"]["verdict"]) == (0, "no-difference")
    assert "warning: new: there is no summary line" in done.stdout
    assert "held to the other side's, 0.7" in done.stdout


@pytest.mark.parametrize(
    ("error", "counted"),
    [
        ("Timeout after 120000ms waiting for session.idle", "0/1"),
        ("Agent timed out after 120s", "0/1"),
        ("Setup command failed: curl: connection timed out", "0/0"),
    ],
)
def test_vallys_timeouts_are_known_by_their_message(project, error, counted):
    old = vally_folder(project, "old", [as_vallys(trial())])
    new = vally_folder(project, "new", [as_vallys(errored(error=error))])
    assert counts(compare(project, old, new)[1]) == {("demo", "add"): ("1/1", counted)}


def test_vallys_regraded_lines_pair_by_stimulus(project):
    kept = ("status", "trajectory", "gradeResult")
    lines = [{key: one[key] for key in kept} for one in scored(0)]
    graded = project.write("graded.jsonl", "\n".join(map(json.dumps, lines)))
    _, record = compare(project, vally_folder(project, "old", scored(1)), graded)
    assert (record["summary"]["verdict"], record["summary"]["trialCount"]) == ("worse", 40)


def vally_experiment(project, run_ids=("r", "r"), *, snapshot=True):
    for (name, score), run_id in zip((("z-old", 0.4), ("a-new", 0.6)), run_ids, strict=True):
        about = {"name": "trying", "runId": run_id, "variant": name, "baseline": "z-old"}
        lines = [as_vallys(one, score) for one in trials(ALL, 3, variant=name, experiment=about)]
        vally_folder(project, f"exp/{name}", lines, summary=False)
    plan = {"evalName": "demo", "runs": 3, "threshold": 0.5, "plannedStimulusNames": [*ALL]}
    if snapshot:
        project.write(
            "exp/plan-snapshot.json", {"evals": [plan | {"variant": v} for v in ("z-old", "a-new")]}
        )


def test_vallys_experiment_gives_its_baseline_and_threshold(project):
    vally_experiment(project)
    assert cli(project, "compare", "exp").stdout.startswith("a-new against z-old: better")
    done = cli(project, "compare", "exp", "--baseline-variant", "a-new", *GATE)
    assert (done.exit_code, done.stdout.splitlines()[0]) == (1, "z-old against a-new: worse")
    _, record = compare(project, "exp/z-old", "exp/a-new")
    assert (record["experimentName"], record["summary"]["verdict"]) == ("trying", "better")


def test_variants_need_nothing_on_top_but_must_be_of_one_run(project):
    vally_experiment(project, snapshot=False)
    assert "thresholds are unknown" in cli(project, "compare", "exp").stdout
    vally_experiment(project, ("r", "other"), snapshot=False)
    assert "mixes variants from different runs" in cli(project, "compare", "exp").stderr


@pytest.fixture
def experiment(project):
    project.write("eval.yaml", spec(stimulus("s", says("yes")), executor=shell("echo $SAY")))
    variants = {name: {"environment": {"env": {"SAY": name}}} for name in ("yes-1", "no", "yes-2")}
    document = {"name": "e", "evals": ["eval.yaml"], "overrides": {"runs": 6}, "baseline": "yes-1"}
    project.write("e.yaml", document | {"vary": ["/environment/env/SAY"], "variants": variants})
    return "experiment", "run", "e.yaml", "--output-dir", "out"


def test_an_experiment_ends_in_its_comparison_and_a_regression_does_not_fail_it(
    project, experiment
):
    done = project.cli(*experiment, "--compare")
    assert done.exit_code == 0, done.output
    again = cli(project, "compare", "out", *GATE)
    assert (again.exit_code, done.stdout.endswith(again.stdout)) == (1, True)
    assert "no against yes-1: worse" in again.stdout
    assert "yes-2 against yes-1: underpowered" in again.stdout
    assert cli(project, "show", "--run", "out", "--report", "compare").stdout == again.stdout


def test_a_dry_run_says_what_the_plan_can_detect(project, experiment):
    assert "can detect is 93 points" in cli(project, *experiment, "--dry-run").stdout
    project.write("e.yaml", (project.path / "e.yaml").read_text().replace(": 6", ": 4"))
    assert "too small to detect any change" in cli(project, *experiment, "--dry-run").stdout
    said = project.cli(*experiment).stderr
    assert said.index("warning: this plan is too small") < said.index("Run ID")


def test_shards_are_refused_until_they_are_merged(project, experiment):
    for shard in ("1/2", "2/2"):
        project.cli(*experiment, "--run-id", "r", "--shard", shard)
    shards = sorted((project.path / "out/r").iterdir())
    for command in ("compare", "ingest"):
        done = cli(project, command, shards[0])
        assert (done.exit_code, "experiment merge" in done.stderr) == (1, True)
    cli(project, "experiment", "merge", *shards, "-o", "merged")
    assert "no against yes-1: worse" in cli(project, "compare", "merged").stdout
    assert "3 added" in cli(project, "ingest", "merged").stdout


def test_a_run_is_found_by_name_or_id_and_one_set_against_itself_warns(project):
    folder(project, "trialrun-results/first", trials(HALF, 10))
    _, record = compare(project, "first", "id-of-trialrun-results/first")
    assert record["warnings"] == ["some trials are on both sides, so the runs are not independent"]


def test_a_file_saved_on_windows_gives_the_same_result(project):
    _, clean = two(project, trials(HALF, 10), trials(ALL, 10))
    file = project.path / "new/results.jsonl"
    file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert compare(project, "old", "new")[1] == clean


def test_names_cannot_steer_the_terminal(project):
    done, _ = two(project, trials({"a\x1b[2Jb": 0}, 2), trials({"a\x1b[2Jb": 2}, 2))
    assert ("\x1b" in done.output, "a\\x1b[2Jb" in done.stdout) == (False, True)


BOTH = "--baseline old --treatment new"


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("", 2, "both --baseline and --treatment"),
        ("--baseline old", 2, "both --baseline and --treatment"),
        (f"old {BOTH}", 2, "both --baseline and --treatment"),
        (f"{BOTH} --baseline-variant x", 2, "goes with an experiment"),
        (f"{BOTH} --min-effect 10", 2, "10 points is 0.1"),
        (f"{BOTH} --min-effect nan", 2, "10 points is 0.1"),
        ("--baseline old --treatment lost", 1, 'no run has the path, name or id "lost"'),
        ("--baseline old --treatment old/sources", 1, "holds no results.jsonl"),
        ("--baseline old --treatment empty.jsonl", 1, "holds no trials"),
        ("--baseline old --treatment other", 1, "shares no stimulus"),
        ("--baseline . --treatment new", 1, "holds 3 runs"),
        ("old", 1, "nothing to compare"),
        (f"{BOTH} --stimulus z*", 1, "no stimulus matches"),
        (f"{BOTH} --output old/results.jsonl", 1, "is a run's record"),
        (f"{BOTH} --output old", 1, "cannot write"),
    ],
)
def test_bad_input_gets_a_message(project, line, code, words):
    for name, stimulus_name in (("old", "a"), ("new", "a"), ("other", "b")):
        folder(project, name, [trial(stimulus_name)])
    project.write("empty.jsonl", "")
    done = cli(project, "compare", *line.split())
    assert (done.exit_code, words in done.stderr) == (code, True), done.output
