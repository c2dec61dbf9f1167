"""Rules 30 and 31, and the flags of `show` and `view`."""

import json
import re

import httpx
import pytest

from support.report_runs import FOLDER, damage_usage, edit_line, fact, trial, write_run
from support.viewer import viewing
from trialrun.commands.reports.selection import select_runs

# The contract's own example, which must keep working as it is.
ENERGY = """
from trialrun_core.report import (
    Download, Page, PageContent, ReportPlan, Route, define_calculation,
    define_json_fact, define_report, define_report_download_path, verdict,
)

energy = define_json_fact(
    id="energy", owner="attempt", name="com.example.energy", parse=lambda doc: float(doc.value)
)

def add_up(input):
    reads = [input.read_attempt(slot, energy) for slot in input.report.sample.included]
    return sum(read.value for read in reads if read.state == "read")

total = define_calculation(id="total", inputs=[energy], completeness="allow_partial", evaluate=add_up)

def overview(input):
    slots, result = input.report.sample.included, input.calculation(total)
    rows = [{"trial": s.locator, "verdict": input.read_attempt(s, verdict).value} for s in slots]
    text = f"{result.value} J, {result.observed} of {result.denominator}, partial={result.partial}"
    return PageContent(title="Energy", body={"rows": rows}, text_alternative=text)

def plan(scope):
    page = Page(id="overview", route=Route("/"), title="Energy", inputs=[verdict], calculations=[total], render=overview)
    download = Download(
        id="total-txt", path=define_report_download_path("downloads/total.txt"), media_type="text/plain",
        calculations=[total], build=lambda input: str(input.calculation(total).value).encode(),
    )
    return ReportPlan(calculations=[total], pages=[page], downloads=[download])

report = define_report(id="energy", plan=plan)
"""


@pytest.fixture
def folder(project):
    project.write("energy.py", ENERGY)
    used = {"com.example.energy": fact(2.5)}
    trials = [trial(facts=used), trial(index=1, facts=used), trial("sub", passed=False)]
    return write_run(project.path / "trialrun-results", trials)


def test_the_contracts_example(project, folder):
    shown = project.cli("show", "--report", "energy.py")
    assert shown.stdout == "5.0 J, 2 of 3, partial=True\n\ntotal: 2 / 3 · partial\n"
    assert project.cli("view", "--report", "energy.py", "--out", "site").exit_code == 0
    assert (project.path / "site/downloads/total.txt").read_text() == "5.0"
    assert '<td data-label="verdict">failed' in (project.path / "site/pages/0.html").read_text()


def test_rule_30_the_flag_then_the_project_file_then_standard(project, folder):
    assert "Pass rate 67%" in project.cli("show").stdout
    project.write(
        ".trialrun.yaml", {"report": "energy.py", "paths": {"results": "trialrun-results"}}
    )
    inner = project.write("inner/energy.py", ENERGY.replace(" J,", " inner joules,")).parent
    assert "5.0 J" in project.cli("show", cwd=inner).stdout
    assert "inner joules" in project.cli("show", "--report", "energy.py", cwd=inner).stdout
    assert "Pass rate 67%" in project.cli("show", "--report", "standard").stdout


def test_rule_31_show_prints_failures_and_exits_1(project, folder):
    damage_usage(folder)
    shown = project.cli("show")
    assert shown.exit_code == 1
    assert re.search(
        r'page "overview": input-invalid\n  trialrun.usage of @\w+: results', shown.stdout
    )
    matrix = project.cli("show", "--page", "matrix")
    assert (matrix.exit_code, "✓✓ 2/2" in matrix.stdout) == (0, True)
    export = project.cli("view", "--out", "site")
    assert (export.exit_code, "trialrun.usage" in export.stderr) == (1, True)
    assert sorted(path.name for path in project.path.iterdir()) == ["energy.py", "trialrun-results"]


def test_view_serves_a_custom_report_and_its_downloads_as_the_run_changes(project, folder):
    with (
        viewing(project, "--report", "energy.py") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        project.write("energy.py", "broken(")
        assert client.get("/downloads/total.txt").text == "5.0"
        assert "passed" in client.get("/").text
        edit_line(folder, 0, lambda line: "")
        assert client.get("/downloads/total.txt").text == "2.5"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (
            "show --page nope",
            2,
            "there are: overview, failures, matrix, trials, experiment:demo, stimulus",
        ),
        ("view --page nope --no-open", 2, "there are: overview"),
        ("show --run nope", 2, f"the newest: {FOLDER}"),
        ("show --latest --all", 2, "only one of"),
        ("show --eval nope", 2, "they have add, sub"),
        ("show --record nope", 2, "no directory nope"),
        ("show --report standrad", 2, 'did you mean "standard"'),
        ("show --report nope.py", 2, "there is no file"),
        ("show --report empty.py", 2, "no module-level report"),
        ("view --out empty.py", 2, "already exists"),
        ("show --report broken.py", 1, "failed to load: ZeroDivisionError"),
        ("show --record none", 1, "there are no runs in none"),
    ],
)
def test_rule_31_misuse_exits_2(project, folder, arguments, code, message):
    project.write("empty.py", "")
    project.write("broken.py", "1 / 0")
    (project.path / "none").mkdir()
    done = project.cli(*arguments.split())
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_json_has_data_and_states_and_nothing_that_the_report_printed(project, folder):
    project.write("noisy.py", ENERGY + "print('hello')")
    done = project.cli("show", "--report", "noisy.py", "--json", "--eval", "add")
    data = json.loads(done.stdout)
    assert [slot["state"] for slot in data["sample"]["slots"]] == ["included"] * 2 + ["excluded"]
    assert data["calculations"][0]["result"]["value"] == 5
    assert (data["pages"][0]["state"], len(data["pages"][0]["body"]["rows"])) == ("success", 2)

    project.write("twice.py", ENERGY.replace("[page]", "[page, page]"))
    done = project.cli("show", "--report", "twice.py", "--json")
    assert (done.exit_code, json.loads(done.stdout)["state"]) == (1, "plan-invalid")


def test_selecting_runs(tmp_path):
    roots = [tmp_path / "evals", tmp_path / "experiments"]
    old = write_run(roots[0], [trial()], name="2025-01-01T00-00-00-000Z")
    renamed = write_run(roots[0], [trial()], name="z-baseline")
    new = write_run(
        roots[1], [], unrun=[trial()], name="2027-01-01T00-00-00-000Z", status="running"
    )
    assert select_runs(roots) == [new]
    assert select_runs(roots, every=True) == [old, renamed, new]
    wanted = ["z-baseline", f"id-of-{new.name}", str(old), str(old / "results.jsonl")]
    assert select_runs(roots, wanted) == [renamed, new, old, old / "results.jsonl"]
