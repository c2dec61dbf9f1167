"""Every command that makes trials shares the driver, and so its reporters and budgets."""

import dataclasses
import json

import pytest

from support.specs import grader, run, shell, spec, stimulus
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import plan_eval

REPORTER = """
import json

class Spy:
    def on_run_start(self, ctx):
        self.seen = [ctx.total_items, ctx.run_dir.is_dir()]

    def on_trial_result(self, event):
        self.seen.append([event.item.stimulus.name, event.result.passed])

    def on_run_complete(self, summary, artifacts, status):
        with open("seen.json", "w") as file:
            json.dump([*self.seen, summary.passed, status], file)

def register_reporters(registry):
    registry.register(Spy())
"""
MADE = grader("file-exists", path="made") | {"required": True}
SPEC = spec(stimulus("s", MADE, golden_command="touch made"), executor=shell("touch made"))


@pytest.mark.parametrize(
    "command",
    ["eval", "oracle", "oracle --no-golden-input", "grade --run-dir RUN", "grade --workspace ."],
)
def test_a_reporter_plugin_hears_the_same_from_each_command(project, command):
    folder = run(project, SPEC).run_dir
    project.write("spy.py", REPORTER)
    project.write("made", "")
    stdin = (folder / "results.jsonl").read_text() if "--workspace" in command else None
    arguments = command.replace("RUN", str(folder)).split()
    result = project.cli(
        *arguments, "-e", "eval.yaml", "--reporter-plugin", "./spy.py", stdin=stdin
    )
    assert result.exit_code == 0, result.output
    seen = json.loads((project.path / "seen.json").read_text())
    assert seen == [1, True, ["s", True], True, "completed"]
    if "oracle" in command:  # A golden answer must not count as an agent's pass.
        assert list(folder.parent.iterdir()) == [folder]


def test_a_plan_is_frozen_data(project):
    options = EvalOptions.of(eval_spec=project.write("eval.yaml", SPEC))
    plan = plan_eval(options, project.path)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.slots = ()
    values = [getattr(plan, field.name) for field in dataclasses.fields(plan)]
    assert not [value for value in values if callable(value) or isinstance(value, list)]
