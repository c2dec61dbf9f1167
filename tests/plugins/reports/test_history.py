import shutil

import pytest

from support.comparisons import cli, folder, trials
from support.histories import CRASH, commit_of, dated_run, history, lines_of
from support.report_runs import Html, errored
from support.specs import says, spec, stimulus
from trialrun.reports import Site, execute_report
from trialrun_report_history import report


def shown(project, *flags):
    done = cli(project, "show", "--report", "history", "--all", *flags)
    assert done.exit_code == 0, done.output
    return " ".join(done.stdout.split())


def folders_of(project):
    return sorted(one.parent for one in project.path.glob("trialrun-results/*/results.jsonl"))


def lines(project, page="history"):
    """Each chart's title, and each of its lines' points by the line's name."""
    with execute_report(report, folders_of(project), page=page) as execution:
        body = execution.content(execution.pages[0]).body
    nodes = [*body, *(one for node in body if node["type"] == "grid" for one in node["children"])]
    return {
        node["title"]: {one["name"]: one["points"] for one in node["series"]}
        for node in nodes
        if node["type"] == "line"
    }


def rates(project):
    [chart] = [one for title, one in lines(project).items() if title.startswith("Pass rate")]
    return {name: [point["y"] for point in points] for name, points in chart.items()}


def test_it_plots_each_run_and_marks_the_break(project):
    runs = [trials({"a": 5, "b": 5}, 5), [errored("a"), errored("b")], trials({"a": 5, "b": 0}, 5)]
    for number, own in enumerate(runs):
        folder(project, f"trialrun-results/{number}", own)
    rate, errors, cost, time = (chart["demo"] for chart in lines(project).values())
    plots = [[point["y"] for point in points] for points in (rate, errors, cost, time)]
    assert plots == [[1, None, 0.5], [0, 1, 0], [0.25, None, 0.25], [4000, None, 4000]]
    assert (errors[1]["label"], rate[2]["label"]) == ("2 stimuli crashed", "b broke")
    assert "b run 3 (2 Jan 2026) 5/5 → 0/5 (-100 points) beyond noise not yet" in shown(project)
    assert "pass --all" in cli(project, "show", "--report", "history").stdout


@pytest.mark.parametrize(
    ("counts", "row"),
    [
        ([5, 5, CRASH, CRASH], "5/5 errored crashed not yet (as of run 4)"),
        ([CRASH, CRASH], "5/5 errored crashed not yet"),
        ([5, CRASH, 5], "5/5 errored crashed recovered in run 3"),
        ([2, 2, 0, 0, 0, 0], "4/10 → 0/20 (-40 points) could be noise not yet"),
        ([5, 5, 4, 3, 2, 1, 1], "14/15 → 7/20 (-58.3 points) could be noise not yet"),
        ([(15, 15), 0, 4, 4, 4], "beyond noise recovered in run 3 (12/15 passed)"),
        ([(90, 90), (0, 90), (60, 90)], "beyond noise partly, in run 3 (60/90 passed)"),
        ([4, 3, 5, 2, 4, 3], "No stimulus broke."),
    ],
)
def test_crashes_falls_slides_and_recoveries_are_marked(project, counts, row):
    history(project, {"s": counts})
    assert row in shown(project)


def test_a_stimulus_that_crashes_in_most_trials_is_marked_though_the_rest_pass(project):
    history(project, {"s": [5, 5, 5]})
    for number in (4, 5):
        dated_run(
            project, number, [*lines_of({"s": (1, 1)}), *(errored("s", n) for n in (1, 2, 3))]
        )
    assert "0/15 → 6/8 errored (+75 points) beyond noise not yet" in shown(project)


def test_a_trial_that_several_runs_reused_counts_once(project):
    for prompt in ("hello", "hello", "hello", "bye"):
        project.write("eval.yaml", spec(stimulus("s", says("hello"), prompt=prompt)))
        project.evaluate("eval.yaml", runs=2, reuse="trialrun-results", quiet=True)
    text = shown(project)
    assert "2/2 → 0/2 (-100 points) could be noise" in text
    assert text.count("reused (no new point)") == 2
    assert list(rates(project).values()) == [[1, 0]]


def test_a_regraded_run_and_an_oracles_get_a_label_and_no_point(project):
    def write(word):
        golden = {"golden_trajectory": {"path": "golden.json"}}
        project.write("eval.yaml", spec(stimulus("s", says(word), prompt="hello", **golden)))

    steps = [{"step_id": 1, "source": "agent", "message": "hello"}]
    agent = {"name": "golden", "version": "1"}
    project.write("golden.json", {"schema_version": "ATIF-v1.6", "agent": agent, "steps": steps})
    write("hello")
    project.evaluate("eval.yaml", runs=6, quiet=True)
    [first] = folders_of(project)
    write("bye")
    out = "--output-dir", "trialrun-results"
    graded = project.cli("grade", "-e", "eval.yaml", "--run-dir", first, *out)
    oracle = project.cli("oracle", "-e", "eval.yaml", *out)
    assert len(folders_of(project)) == 3, graded.output + oracle.output
    text = shown(project)
    assert "re-graded (no new point)" in text
    assert "oracle (no new point)" in text
    assert "No stimulus broke." in text
    assert list(rates(project).values()) == [[1]]


def test_a_run_that_skipped_grading_takes_its_first_grades(project):
    for word in ("hello", "bye"):
        project.write("eval.yaml", spec(stimulus("s", says("hello"), prompt=word)))
        cli(project, "eval", "-e", "eval.yaml", "--runs", "5", "--skip-grade")
    for run in folders_of(project)[::-1]:
        project.cli("grade", "-e", "eval.yaml", "--run-dir", run, "--output-dir", run.parent)
    assert list(rates(project).values()) == [[1, 0]]
    assert "5/5 → 0/5 (-100 points) beyond noise" in shown(project)
    assert "Broke in run 2" in shown(project, "--page", "breaks:s")


def test_a_copy_of_a_folder_is_no_second_point(project):
    first, _ = history(project, {"s": [5, 0]})
    shutil.copytree(first, first.with_name("2026-02-01T00-00-00-000Z"))
    assert rates(project) == {"demo": [1, 0]}
    assert "a copy (no new point)" in shown(project)


def test_an_incomplete_run_says_how_far_it_got(project):
    history(project, {"a": [4], "b": [4]}, 4)
    planned = lines_of({"a": 4, "b": 4}, 4)
    dated_run(project, 2, planned[:3], unrun=planned[3:], status="running")
    assert "incomplete, 3 of 8 demo 100% (3/3) 5" in shown(project)
    assert next(iter(lines(project).values()))["demo"][1]["label"] == "incomplete, 3 of 8"


def test_variants_and_models_are_not_pooled(project):
    for number, (plain, helped) in enumerate([(5, 0), (0, 5)], 1):
        both = lines_of({"s": plain}, variant="plain") + lines_of({"s": helped}, variant="helped")
        dated_run(project, number, both + lines_of({"s": 4}, variant="plain", model="m"))
    expected = {"demo:helped": [0, 1], "demo:plain": [1, 0], "demo:plain@m": [0.8, 0.8]}
    assert rates(project) == expected
    assert shown(project).count("beyond noise") == 1
    assert "s (demo:plain) run 2" in shown(project)


def test_a_period_narrows_the_runs_and_hides_no_break_that_lasts(project):
    history(project, {"lasts": [2] * 4 + [0] * 16, "mended": [2] * 4 + [0] * 3 + [2] * 13}, 2)
    assert "mended run 5" in shown(project)
    text = shown(project, "--page", "last-7-days")
    assert text.startswith("History of 7 runs")
    assert f"lasts run 5 (5 Jan 2026 · {commit_of(5)[:7]})" in text
    assert "mended" not in text
    assert len(lines(project, "last-10-runs")["Cost of a trial"]["demo"]) == 10


def test_every_page_draws_with_odd_names_and_every_link_leads_to_one(project):
    for number, passed in enumerate((5, 0, CRASH), 1):
        odd = lines_of({"a/b\n<i>": passed, "ok": 5}, spec="x y")
        dated_run(project, number, odd + lines_of({"ok": 5}))
    with execute_report(report, folders_of(project)) as execution:
        assert execution.failures == []
        assert execution.linked == set(execution.routes) - {execution.pages[-4].route}
        for page in execution.pages:
            html = Html(Site(execution).get(page.route).body)
            assert not html.all("i")
            assert "Shown as data" not in html.text
