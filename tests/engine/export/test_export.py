import json
import subprocess

import pytest

from support.specs import grader, says, spec, stimulus

DUMP = """
import json

class Dump:
    name = "dump"

    async def export(self, ctx):
        ctx.warn("lossy", "it loses a little", ctx.spec.stimuli[0])
        (ctx.output_dir / "spec.json").write_text(json.dumps([ctx.spec.to_dict(), ctx.config]))
        for part in ("repository", "files", "assets", "skills", "grading"):
            ctx.stage(ctx.spec.stimuli[0], part, ctx.output_dir / part)
        return ANSWER

def register_exporters(registry):
    registry.register(Dump())
"""


def export(project, *flags, answer="['spec.json']"):
    project.write("dump.py", DUMP.replace("ANSWER", answer))
    return project.cli("export", "--exporter", "./dump.py", *flags)


def test_an_exporter_gets_the_resolved_spec_and_its_options(project):
    own = "class G:\n    name = 'own'\n    def grade(self, ctx): ...\n"
    project.write("evals/own.py", own + "def register_graders(registry): registry.register(G())")
    kept = stimulus("kept", grader("own"), grader("prompt"), prompt="${WHAT}", tags={"t": "a"})
    root = {"graders": [says("x")], "agent_environment": {"env": {"A": "b"}}, "executor": "gone"}
    project.write("evals/eval.yaml", spec(kept, stimulus("other"), **root))
    flags = "--tag", "t=a", "--param", "WHAT=go", "--grader-plugin", "./own.py", "--verbose"
    done = export(project, "-e", "evals/eval.yaml", *flags, "k=v=w")
    assert done.exit_code == 0, done.output
    assert "kept: it loses a little [lossy]" in done.stderr
    assert done.stdout == "Exported demo: 1 item in dump, with 1 warning\n  dump/spec.json\n"
    given, options = json.loads((project.path / "dump/spec.json").read_text())
    [one] = given["stimuli"]
    assert (one["prompt"], one["environment"]["env"], options) == ("go", {"A": "b"}, {"k": "v=w"})
    assert [entry["type"] for entry in one["graders"]] == ["output-contains", "own", "prompt"]


def test_parts_are_staged_as_a_trial_gets_them(project):
    project.write("repo/committed", "old")
    for line in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm one"):
        subprocess.run(["git", *line.split()], cwd=project.path / "repo", check=True)
    project.write("repo/committed", "new")
    project.write("skill/SKILL.md", "---\nname: skill\ndescription: d\n---\n")
    project.write("skill/hidden", "")
    project.write("fixture/a", "")
    environment = {
        "git": {"type": "worktree", "source": "repo"},
        "files": [
            {"src": "fixture", "dest": "f"},
            {"src": "fixture/a", "dest": "b", "dest_root": "assets"},
        ],
        "skills": ["skill"],
    }
    grading = {"files": [{"src": "skill/hidden", "dest": "h"}]}
    project.write("eval.yaml", spec(agent_environment=environment, grading_environment=grading))
    done = export(project, "-e", "eval.yaml", "--output-dir", "fixture/out")
    assert done.exit_code == 0, done.output
    out = project.path / "fixture/out"
    found = {str(one.relative_to(out)) for one in out.glob("*/**/*") if one.is_file()}
    wanted = "repository/committed files/f/a assets/b skills/skill/SKILL.md grading/h"
    assert (found, (out / "repository/committed").read_text()) == (set(wanted.split()), "old")


def test_several_evals_get_a_folder_each(project):
    for file, name in (("a", "One two"), ("b", "Three"), ("c", "three")):
        project.write(f"{file}.yaml", spec(name=name))
    assert export(project, "-e", "a.yaml", "-e", "b.yaml").exit_code == 0
    assert len(list(project.path.glob("dump/*/spec.json"))) == 2
    assert "would share the folder" in export(project, "-e", "b.yaml", "-e", "c.yaml").stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "name the specs"),
        (["-e", "eval.yaml", "-e", "./eval.yaml"], "given twice"),
        (["-e", "eval.yaml", "--tag", "a=b"], "no stimulus matches"),
        (["-e", "eval.yaml", "-e", "bad.yaml"], 'no grader "nonsense"'),
        (["-e", "eval.yaml", "loose"], "KEY=VALUE"),
        (["-e", "eval.yaml", "--exporter", "harbour"], 'did you mean "harbor"'),
        (
            ["-e", "eval.yaml", "--exporter", "harbor", "img=a"],
            "img: no such option; there are: image",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(project, flags, message):
    project.write("eval.yaml", spec())
    project.write("bad.yaml", spec(stimulus("s", grader("nonsense")), name="bad"))
    done = export(project, *flags)
    assert (done.exit_code, message in done.stderr) == (1, True), done.output
    assert not {"dump", "harbor"} & {one.name for one in project.path.iterdir()}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("[]", "wrote nothing"),
        ("None", "return a list of paths"),
        ("['missing']", "which is not there"),
        ("1 / 0", "failed: ZeroDivisionError"),
    ],
)
def test_an_exporters_fault_is_an_error(project, answer, message):
    project.write("eval.yaml", spec())
    done = export(project, "-e", "eval.yaml", answer=answer)
    assert (done.exit_code, message in done.stderr, "Traceback" in done.stderr) == (1, True, False)
