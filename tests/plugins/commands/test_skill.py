import json
import subprocess
from pathlib import Path

import pytest

from support.agents import open_bench, skill_md
from support.judges import block, grade_answer, submit
from support.model_server import Hang, ModelServer, Reply
from support.specs import grader, says, stimulus
from trialrun import open_run
from trialrun_command_skill.graders import fair_part
from trialrun_core import GraderSpec, Skill

# It loads a skill that the prompt names, and then says the skill's last line.
AGENT = r"""
prompt=$(cat)
echo "$prompt|$TRIALRUN_SKILLS" >> "$LOG"
case $prompt in *crash*) [ -n "$MENDED" ] || exit 3;; *list*) find . -type f | sort; cat SKILL.md;; esac
echo '{"type":"token_usage","data":{"inputTokens":100,"outputTokens":0}}' >> "$TRIALRUN_EVENTS"
echo plain
for skill in $(echo "$TRIALRUN_SKILLS" | tr : ' '); do
  case $prompt in *"use ${skill##*/}"*)
    echo '{"type":"token_usage","data":{"inputTokens":50,"outputTokens":0}}' >> "$TRIALRUN_EVENTS"
    echo "{\"type\":\"skill_activation\",\"data\":{\"name\":\"${skill##*/}\"}}" >> "$TRIALRUN_EVENTS"
    tail -1 "$skill/SKILL.md";;
  esac
done
"""
EXAMPLE = Path(__file__).parents[3] / "examples/skill-test"


def case(text, prompt="use notes", kind="content_contains", **more):
    return {"prompt": prompt, "assertions": [{"text": text, "type": kind, "value": text}], **more}


def query(text, should):
    return {"query": text, "should_trigger": should}


class Skills:
    def __init__(self, project):
        self.project, self.log = project, project.path.parent / "log"
        executor = {"name": "command", "config": {"command": ["sh", "./agent.sh"]}}
        project.write(".trialrun.yaml", {"defaults": {"executor": executor, "runs": 1}})
        project.write("agent.sh", AGENT)

    def add(self, *cases, queries=(), folder="notes", body="magic"):
        name = folder.rpartition("/")[2]
        self.project.write(f"{folder}/SKILL.md", skill_md(name, "A skill.", body))
        if cases:
            self.project.write(f"{folder}/evals/evals.json", {"depends_on": [], "evals": cases})
        if queries:
            self.project.write(f"{folder}/evals/triggers.json", list(queries))

    def cli(self, *arguments, **env):
        self.log.write_text("")
        return self.project.cli(*arguments, env={"LOG": str(self.log), **env})

    def test(self, *flags, path="notes", code=0):
        done = self.cli("skill", "test", path, "--json", *flags)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout)

    @property
    def calls(self):
        """Each as its prompt, and the names of its skills."""
        rows = (line.split("|") for line in self.log.read_text().splitlines())
        return sorted((a, sorted(Path(s).name for s in b.split(":") if s)) for a, b in rows)

    def outputs(self):
        evals = open_run(self.project.latest_run()).evals
        return {one.variant: next(one.trials()).trajectory.output for one in evals}


@pytest.fixture
def skills(project):
    return Skills(project)


def test_the_example_has_a_skill_that_helps_and_one_that_does_not(project):
    done = project.cli("skill", "test", EXAMPLE, "--runs", "3")
    assert done.exit_code == 0, done.output
    for line in (
        "commit-messages against no skill: better",
        "be-careful against no skill: underpowered",
        "It adds, for each trial: tokens +",
        "Trigger rate: 100% (3 of 3 trials)",
        "so they test nothing:\n  case-1: It names the bug",
    ):
        assert line in done.stdout
    run = project.latest_run()
    assert "commit-messages against no skill: better" in (run / "report.md").read_text()
    assert len(json.loads((run / "skill-test.json").read_text())["skills"]) == 2


def test_a_harmful_skill_fails_and_its_idle_checks_are_named(skills):
    harmed = case("magic", kind="content_not_contains")
    skills.add(harmed, case("plain", name="easy"), case("never", name="hard"))
    found = skills.test("--runs", "5", code=1)
    assert (found["verdict"], found["triggerRate"], found["falseTriggerRate"]) == ("worse", None, None)  # fmt: skip
    assert found["added"]["totalTokens"]["difference"] == pytest.approx(50)
    assert [(one["stimulus"], one["text"]) for one in found["alwaysPass"]] == [("easy", "plain")]
    assert [(one["stimulus"], one["text"]) for one in found["alwaysFail"]] == [("hard", "never")]


def test_a_skill_that_changes_nothing_is_not_better(skills):
    skills.add()
    loads = grader("skill-invocation", required=["notes"])
    spec = {
        "name": "own",
        "agent_environment": {"skills": [".."]},
        "scoring": {"weights": {"skill-invocation": 0.5, "output-contains": 0.5}, "threshold": 0.9},
        "graders": [loads],
        "stimuli": [stimulus("a", says("plain"), prompt="use notes"), stimulus("b", prompt="use notes")],
    }  # fmt: skip
    skills.project.write("notes/evals/eval.yaml", spec)
    found = skills.test("--runs", "5")
    assert (found["passRate"]["baseline"], found["passRate"]["treatment"]) == (1, 1)
    assert (found["verdict"], found["triggerRate"]) == ("underpowered", 1)
    assert [one["text"] for one in found["leftOut"]] == ["skill-invocation"]
    assert found["warnings"] == []


@pytest.mark.parametrize(("wanted", "warned"), [("plain", True), ("magic", False)])
def test_compare_warns_if_only_the_skills_grader_moved(skills, wanted, warned):
    skills.add()
    task = stimulus("a", says(wanted), grader("skill-invocation", required=["notes"]), prompt="use notes")  # fmt: skip
    skills.project.write("eval.yaml", {"name": "e", "defaults": {"runs": 5}, "stimuli": [task]})
    variants = {"off": {}, "on": {"environment": {"skills": ["notes"]}}}
    experiment = {"name": "x", "evals": ["eval.yaml"], "vary": ["/environment/skills"]}
    skills.project.write("x.yaml", {**experiment, "baseline": "off", "variants": variants})
    said = skills.cli("experiment", "run", "x.yaml", "--compare").stdout
    assert "on against off: better" in said
    assert ("warning: only skill-invocation" in said) is warned


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        (grader("skill-invocation", required=["notes", "other"]), {"required": ["other"]}),
        (grader("skill-invocation", disallowed=["notes"]), {"disallowed": ["notes"]}),
        (grader("tool-calls", required=["^Skill$", {"kind": "skill"}, "bash"]), {"required": ["bash"]}),
        (grader("tool-calls", required=[{"name": ".", "command": r"notes/run\.py"}]), None),
        (grader("run-command", command="python notes/run.py"), None),
        (grader("file-exists", path="notes/made.md"), {"path": "notes/made.md"}),
        (grader("output-not-contains", substring="notes/run.py"), {"substring": "notes/run.py"}),
    ],
)  # fmt: skip
def test_what_cannot_pass_without_the_skill(project, entry, kept):
    skill = Skill(name="notes", description="", path=project.write("notes/run.py", "").parent)
    found = fair_part(GraderSpec(**entry), skill)
    assert (found and found.to_dict()["config"]) == kept


def test_an_error_is_not_a_miss_and_resume_finishes_the_test(skills):
    queries = query("use notes", True), query("crash, use notes", True), query("hi", False)
    skills.add(queries=queries)
    found = skills.test(code=1)
    assert (found["verdict"], found["triggerRate"], found["falseTriggerRate"]) == (None, 1, 0)
    assert [one["stimulus"] for one in found["errors"]] == ["crash, use notes"]

    done = skills.cli("resume", skills.project.latest_run(), "--errors", MENDED="1")
    assert (done.exit_code, json.loads(done.stdout)["errors"]) == (0, [])
    assert skills.calls == [("crash, use notes", ["notes"])]


def test_a_query_that_is_mostly_wrong_fails_and_is_shown(skills):
    skills.add(queries=[query("use notes", True), query("hi", True), query("use notes!", False)])
    done = skills.cli("skill", "test", "notes")
    assert done.exit_code == 1
    assert "Trigger rate: 50% (1 of 2 trials)" in done.stdout
    assert "missed 1/1: hi\n  loaded wrongly 1/1: use notes!" in done.stdout
    assert skills.test("--no-require-pass")["falseTriggerRate"] == 1


def test_other_skills_stand_beside_it(skills):
    skills.add(case("magic"), queries=[query("use rival", False)], folder="skills/notes")
    skills.add(folder="skills/rival")
    skills.add(folder="given/helper")
    skills.add(folder="given/notes")
    assert skills.test("--skill-dir", "given", path=".")["falseTriggerRate"] == 0
    assert skills.calls == [
        ("use notes", ["helper"]),
        ("use notes", ["helper", "notes"]),
        ("use rival", ["helper", "notes", "rival"]),
    ]


def test_a_repositorys_evals_are_found_from_the_skill(skills):
    skills.add(folder="skills/notes")
    skills.add(folder="skills/rival")
    skills.project.write("evals/evals.json", {"skill_name": "notes", "evals": [case("magic")]})
    skills.project.write("evals/rival/evals.json", [case("never")])
    assert skills.test(path="skills/notes")["passRate"]["treatment"] == 1
    assert [one["passRate"]["treatment"] for one in skills.test(path=".")] == [1, 0]


def test_a_skill_in_an_agents_own_folder_is_found(skills):
    skills.add(case("magic"), folder=".claude/skills/notes")
    assert skills.test(path=".")["skill"] == "notes"


@pytest.mark.real
@pytest.mark.parametrize("backend", ["bubblewrap", "dask"])
def test_it_runs_on_other_backends(skills, backend):
    skills.add(case("magic"), queries=[query("use notes", True)])
    found = skills.test("--backend", backend, "--workers", "1")
    assert (found["passRate"]["difference"], found["triggerRate"]) == (1, 1)


def test_an_edit_does_not_pay_for_the_baseline_again(skills):
    skills.add(case("magic", "list, use notes", files=["SKILL.md", "in.txt"]))
    skills.project.write("notes/in.txt", "input")
    skills.test()
    outputs = skills.outputs()
    assert outputs["without-skill"].split() == ["./in.txt", "plain"]
    assert "./SKILL.md" in outputs["with-skill"] and "evals" not in outputs["with-skill"]

    skills.add(body="edited")
    assert skills.test("--reuse", "trialrun-results")["passRate"]["treatment"] == 0
    assert skills.calls == [("list, use notes", ["notes"])]


@pytest.mark.parametrize("folder", ["skills/notes", "."])
def test_against_an_earlier_commit(skills, folder):
    def git(*arguments):
        who = "-c", "user.name=A", "-c", "user.email=a@example.com"
        command = ["git", *who, *arguments]
        return subprocess.check_output(command, cwd=skills.project.path, text=True)

    def write(body):
        skills.project.write(f"{folder}/SKILL.md", skill_md("notes", "A skill.", body))

    cases = [case("new words", "list", files=["SKILL.md"])]
    skills.project.write(f"{folder}/evals/evals.json", cases)
    skills.project.write("shared/terms.md", "terms")
    skills.project.write(".gitignore", "trialrun-results")
    link = skills.project.path / folder / "terms.md"
    link.symlink_to("shared/terms.md" if folder == "." else "../../shared/terms.md")
    write("old words")
    for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "First")):
        git(*step)
    write("new words")

    found = skills.test("--against", "HEAD", path=folder)
    assert (found["against"], found["passRate"]["difference"]) == ("HEAD", 1)
    before = skills.outputs()[f"at-{git('rev-parse', 'HEAD')[:7]}"]
    assert "old words" in before and "terms.md" in before and "evals" not in before
    assert git("status", "--porcelain").split() == ["M", str(Path(folder, "SKILL.md"))]
    assert 'no commit "gone"' in skills.cli("skill", "test", folder, "--against", "gone").stderr


def test_a_judged_case_is_planned_run_and_graded_again(skills):
    skills.add({"prompt": "use notes", "expectations": ["It is done", "It is " + "very " * 20]})
    with ModelServer() as judge:
        settings = json.loads((skills.project.path / ".trialrun.yaml").read_text())["defaults"]
        settings |= {"judge_provider": block(judge), "judge_model": "j"}
        skills.project.write(".trialrun.yaml", {"defaults": settings})
        judge.script("", submit(**grade_answer(1, {"It is done": 1, "It is " + "very " * 20: 0})))
        planned = skills.cli("skill", "test", "notes", "--dry-run", "--runs", "4").stdout
        assert "Would run 8 trials and make 8 judge calls." in planned
        found = skills.test()
        assert found["alwaysFail"][0]["text"].count("very") == 20
        done = skills.cli("grade", "--run-dir", skills.project.latest_run())
    assert (skills.calls, len(judge.requests)) == ([], 4), done.output
    assert len(open_run(skills.project.latest_run()).evals) == 2


def test_what_is_refused_before_any_trial(skills):
    skills.add(case("magic"), queries=[query("use notes", True)])
    blind = "class Blind:\n    name, reports_skill_loads = 'blind', False\n    def execute(self, ctx): ...\n"
    skills.project.write("blind.py", f"{blind}def register_executors(registry): registry.register(Blind())")  # fmt: skip
    done = skills.cli("skill", "test", "notes", "--executor-plugin", "blind.py", "--executor", "blind")  # fmt: skip
    assert (done.exit_code, "cannot tell when a skill loads" in done.stderr) == (1, True)

    (skills.project.path / ".trialrun.yaml").unlink()
    done = skills.cli("skill", "test", "notes")
    assert (done.exit_code, "defaults: {executor: NAME}" in done.stderr) == (1, True)
    assert not (skills.project.path / "trialrun-results").exists()


def test_a_budget_stops_it_with_no_verdict(skills):
    skills.add(case("magic"))
    found = skills.test("--runs", "9", "--workers", "1", "--max-total-tokens", "200", code=1)
    assert [names for _, names in skills.calls] == [[], ["notes"]]
    assert found["verdict"] == "incomplete"


def test_starter_files_can_be_planned_and_are_never_replaced(project):
    assert project.cli("init", "--skill", "fresh").exit_code == 0
    done = project.cli("skill", "test", "fresh", "--executor", "mock", "--dry-run")
    assert (done.exit_code, "Would run 12 trials" in done.stdout) == (0, True)
    assert "pass --force" in project.cli("init", "--skill", "fresh").stderr


@pytest.mark.real
@pytest.mark.parametrize("agent", ["claude", "codex", "copilot_sdk"])
def test_a_real_agent_gives_the_scripted_rates(agent, tmp_path):
    with open_bench(agent, tmp_path) as bench:
        profile, model, about = bench.profile, bench.model, "Knows the secret greeting."

        def load(request):
            if about not in request.text:
                return Reply("I do not know.")
            return Reply(profile.skill("greeting", request))

        def answer(request):
            return Reply("Ahoy" if "Say ahoy-hoy" in request.text else "It did not load.")

        model.script("Greet me", load, answer)
        model.script("Query one", load, Hang())
        model.script("Query two", Reply("I need no skill."))
        model.script("Query three", Reply(profile.shell("true")), load, Hang())
        model.script("Query four", *[Reply(profile.shell("true"))] * 5, Hang())
        model.script("Query five", Reply("I need no skill."))
        words = {"one": True, "two": True, "three": False, "four": False, "five": False}
        queries = [query(f"Query {word}", should) for word, should in words.items()]
        executor = {"name": profile.executor, "config": profile.config(model.url)}
        defaults = {"executor": executor, "model": profile.model, "runs": 1, "timeout": "200s"}
        bench.write(".trialrun.yaml", json.dumps({"defaults": defaults}))
        bench.write("greeting/SKILL.md", skill_md("greeting", about, "Say ahoy-hoy."))
        bench.write("greeting/evals/evals.json", json.dumps([case("Ahoy", "Greet me")]))
        bench.write("greeting/evals/trigger-evals.json", json.dumps(queries))
        done = bench.cli("skill", "test", "greeting", "--workers", "2")

    (file,) = bench.project.glob("trialrun-results/*/skill-test.json")
    (found,) = json.loads(file.read_text())["skills"]
    assert (done.returncode, found["errors"]) == (1, []), done.stdout
    assert (found["triggerRate"], found["falseTriggerRate"]) == (1 / 2, 1 / 3)
    assert (found["passRate"]["baseline"], found["passRate"]["treatment"]) == (0, 1)
    assert found["added"]["totalTokens"]["difference"] == pytest.approx(110)
