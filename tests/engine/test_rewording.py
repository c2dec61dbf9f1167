"""The hook `reword_evidence`."""

import pytest

PLUGIN = """
from trialrun_core import GraderResult, hookimpl

class Unused:
    name = "unused"
    def grade(self, ctx): return GraderResult(passed=True)

def register_graders(registry): registry.register(Unused())

@hookimpl
def reword_evidence(entry, result): return {}
"""


@pytest.mark.parametrize(
    ("answer", "words", "warns"),
    [
        ("f'{entry.type}: {result.passed}'", "output-contains: True", False),
        ("None", "The output contains 'hi'.", False),
        ("1 / 0", "The output contains 'hi'.", True),
        ("7", "The output contains 'hi'.", True),
    ],
)
def test_it_changes_only_the_words(project, capsys, answer, words, warns):
    project.write("words.py", PLUGIN.format(answer))
    graders = [{"type": "output-contains", "config": {"substring": "hi"}}]
    stimulus = {"name": "s", "prompt": "hi", "graders": graders}
    project.write("eval.yaml", {"name": "a", "stimuli": [stimulus]})
    result = project.evaluate("eval.yaml", executor="mock", grader_plugin="./words.py")
    (trial,) = result.trials()
    assert (result.passed, trial.grade.details[0].evidence) == (True, words)
    assert ("reword_evidence failed" in capsys.readouterr().err) == warns
