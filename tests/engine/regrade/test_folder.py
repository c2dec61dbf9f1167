import json
import shutil

from support.documents import jsonl, outcomes, printed, record
from support.specs import grader, records, run, says, shell, spec, stimulus
from trialrun.record import RunReader

FIXTURE = {"files": [{"src": "a.txt", "dest": "a.txt"}], "commands": ["echo set > up.txt"]}
AGENT = shell("echo more >> a.txt; printf '\\0\\1' > b.bin; echo done")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def editing(*graders, **root):
    return spec(stimulus("s", *graders, agent_environment=FIXTURE), executor=AGENT, **root)


def test_a_folder_is_graded_into_a_new_one(project):
    project.write("a.txt", "first\n")
    first = run(project, editing(says("nothing")), runs=2, model="a,b")
    old = shutil.move(first.run_dir, project.path / "moved")
    before = contents(old)
    whole = grader("run-command", command="grep first a.txt && grep more a.txt && ls up.txt b.bin")
    project.write("eval.yaml", editing(whole, grader("diff-contains", value="+more")))

    result = project.cli("grade", "--run-dir", old, "--junit", "--output", "jsonl")
    new = next((project.path / "trialrun-results").iterdir())
    assert result.exit_code == 0, result.output
    assert contents(old) == before
    assert printed(result) == records(new)

    def identities(folder):
        keys = "itemId", "evalName", "variant", "model", "trialIndex", "totalTrials", "durationMs"
        return sorted([one[key] for key in keys] for one in records(folder))

    assert identities(new) == identities(old)
    assert RunReader(new).manifest.kind == "grade"
    assert (new / "eval-results.junit.xml").exists()

    shutil.rmtree(old)
    assert project.cli("grade", "--run-dir", new, "--output-dir", "third").exit_code == 0
    assert project.cli("view", "--run", new, "--out", "site").exit_code == 0


def test_the_first_runs_flags_still_apply(project):
    document = spec(stimulus("s", says("${WORD}"), says("never"), prompt="${WORD}"))
    first = run(project, document, threshold=0.5, param={"WORD": "hi"})
    assert project.cli("grade", "--run-dir", first.run_dir).exit_code == 0
    assert project.cli("grade", "--run-dir", first.run_dir, "--threshold", "1").exit_code == 1


def test_errors_and_skips_are_carried_over(project):
    stimuli = stimulus("a", says("")), stimulus("b", supported_executors=["mock"])
    first = run(project, spec(*stimuli, executor=shell("echo x > x; echo oops >&2; exit 3")))
    result = project.cli("grade", "--run-dir", first.run_dir, "--no-require-pass")
    new = project.latest_run()
    failed, skipped = sorted(records(new), key=lambda one: one["stimulus"])
    assert (result.exit_code, failed["blame"], skipped["status"]) == (1, "agent", "skipped")
    assert "oops" in failed["error"]
    assert "+x" in (new / failed["trajectory"]["diffPath"]).read_text()


def test_a_lost_or_damaged_record_fails_the_new_run(project):
    first = run(project, spec(stimulus("s", says("hello"))), runs=3)
    file = first.run_dir / "results.jsonl"
    lines = file.read_text().splitlines()
    file.write_text(jsonl(lines[0], lines[1][:50]))
    result = project.cli("grade", "--run-dir", first.run_dir)
    new = project.latest_run()
    assert result.exit_code == 1
    assert "results.jsonl:2: not JSON" in result.output
    assert sorted(one["status"] for one in records(new)) == ["error", "error", "success"]
    assert not records(new, "run-summary")[0]["passed"]


def test_each_record_is_graded_by_its_own_spec(project):
    for name in ("one", "two"):
        project.write(f"{name}/eval.yaml", spec(stimulus("s", says(name), prompt=name), name=name))
    first = project.evaluate(".", quiet=True)
    assert project.cli("grade", "--run-dir", first.run_dir).exit_code == 0
    result = project.cli("grade", "--run-dir", first.run_dir, "-e", "two", "--output", "jsonl")
    assert [(one["evalName"], one["passed"]) for one in printed(result)] == [("two", True)]
    assert "leaves out 1 eval" in result.stderr


def added(name, text):
    return f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{text}\n"


def vally_trial(project, item_id, folder, patch, started="2026-01-01"):
    project.write(f"vally/{folder}/metadata.json", {"trialId": item_id, "startedAt": started})
    project.write(f"vally/{folder}/workspace.patch", patch)


def test_vallys_trial_folders_and_diffs(project):
    graders = grader("file-contains", path="a", value="new"), grader("diff-contains", value="new")
    project.write("eval.yaml", spec(stimulus("s", *graders)))
    vally_trial(project, "0", "demo/s/default-model/0", added("a", "old"))
    vally_trial(project, "0", "demo/s/default-model/0__attempt-1", added("a", "new"), "2026-01-02")
    project.write("vally/diffs/0001.diff", added("a", "new"))
    lines = jsonl(
        record(itemId="0"),
        record(itemId="1", trialIndex=1, trajectory={"diffPath": "diffs/0001.diff"}),
    )
    arguments = "grade", "-e", "eval.yaml", "--run-dir", "vally", "--output", "jsonl"
    assert project.cli(*arguments, stdin=lines).exit_code == 0
    project.write("vally/results.jsonl", lines)
    assert [outcomes(one) for one in printed(project.cli(*arguments))] == [["pass"] * 2] * 2


def test_what_vallys_patch_ignores_is_not_taken_for_absent(project):
    absent = [grader("file-not-exists", path=path) for path in ("**/*.{txt,log}", "b.txt")]
    project.write("eval.yaml", spec(stimulus("s", *absent)))
    vally_trial(project, "0", "demo/s/default-model/0", added(".gitignore", "*.log"))
    project.write("vally/results.jsonl", jsonl(record(itemId="0")))
    folder = "vally"
    for _ in range(2):
        result = project.cli("grade", "-e", "eval.yaml", "--run-dir", folder, "--output", "jsonl")
        assert outcomes(printed(result)[0]) == ["error", "pass"]
        folder = max((project.path / "trialrun-results").iterdir())


def test_a_record_cannot_reach_outside_its_folder(project):
    project.write("eval.yaml", spec(stimulus("s", says("hello"))))
    project.write("private/note.txt", "mine")
    escapes = {"diffPath": "../private/note.txt"}, {"artifactDir": str(project.path / "private")}
    project.write("old/results.jsonl", jsonl(*(record(trajectory=one) for one in escapes)))
    project.cli("grade", "-e", "eval.yaml", "--run-dir", "old", "--output-dir", "new")
    [new] = (project.path / "new").iterdir()
    assert sorted(one["status"] for one in records(new)) == ["error", "success"]
    assert b"mine" not in contents(new).values()


def test_an_experiments_variants_stay_apart(project):
    project.write("eval.yaml", spec(stimulus("s", says("hello"))))
    project.write("old/plan-snapshot.json", {})
    for variant in ("base", "tuned"):
        line = record(variant=variant, experiment={"variant": variant})
        project.write(f"old/{variant}/results.jsonl", jsonl(line))
    project.cli("grade", "-e", "eval.yaml", "--run-dir", "old", "--output-dir", "new")
    [new] = (project.path / "new").iterdir()
    found = json.loads((new / "tuned/results.jsonl").read_text())
    assert (found["experiment"], found["passed"]) == ({"variant": "tuned"}, True)


def test_the_new_folder_is_never_inside_the_old(project):
    first = run(project, spec(stimulus("s", says("hello"))))
    before = contents(first.run_dir)
    assert project.cli("grade", "--run-dir", ".", cwd=first.run_dir).exit_code == 0
    assert contents(first.run_dir) == before
    assert "takes one run" in project.cli("grade", "--run-dir", first.run_dir.parent).stderr


NOTER = """
from trialrun_core import GraderResult

class Noter:
    name = "noter"

    def grade(self, ctx):
        ctx.fact("com.example.note", ctx.config["note"])
        return GraderResult(passed=True)

def register_graders(registry):
    registry.register(Noter())
"""


def test_a_grader_records_its_fact_afresh(project):
    project.write("noter.py", NOTER)
    first = run(project, spec(stimulus("s", grader("noter", note=1))), grader_plugin="./noter.py")
    project.write("eval.yaml", spec(stimulus("s", grader("noter", note=2))))
    assert project.cli("grade", "--run-dir", first.run_dir).exit_code == 0
    new = project.latest_run()
    assert RunReader(new).facts(records(new)[0]["trialDir"])["com.example.note"].value == 2


def test_each_variant_is_rebuilt_in_its_own_environment(project):
    project.write("eval.yaml", spec(stimulus("s", says("hello"))))
    variants = {"bare": {}, "helped": {"environment": {"commands": ["touch hint"]}}}
    about = {"name": "x", "evals": ["eval.yaml"], "baseline": "bare"}
    project.write("x.yaml", {**about, "vary": ["/environment/commands"], "variants": variants})
    assert project.cli("experiment", "run", "x.yaml").exit_code == 0
    project.write("eval.yaml", spec(stimulus("s", grader("file-exists", path="hint"))))
    for _ in range(2):
        result = project.cli("grade", "--run-dir", project.latest_run(), "--output", "jsonl")
        found = {one["variant"]: outcomes(one) for one in printed(result)}
        assert found == {"bare": ["fail"], "helped": ["pass"]}
    assert project.cli("view", "--run", project.latest_run(), "--out", "site").exit_code == 0
