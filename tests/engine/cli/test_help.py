import re
import runpy
import shlex
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts/cli_reference.py"))
CONTEXTS = list(SCRIPT["contexts"]())


@pytest.mark.parametrize("ctx", CONTEXTS, ids=lambda ctx: ctx.command_path)
def test_each_commands_help_has_an_example_that_parses(ctx):
    examples = re.findall(r"trialrun [^&>|\n]+", ctx.get_help().partition("Example")[2])
    assert any(one.startswith(ctx.command_path) for one in examples)
    by_path = {one.command_path: one.command for one in CONTEXTS}
    for example in map(shlex.split, examples):
        depth = max(n for n in (1, 2, 3) if " ".join(example[:n]) in by_path and example[n - 1 :])
        by_path[" ".join(example[:depth])].make_context(None, example[depth:])


def test_subcommands_and_plugin_commands_are_covered():
    wanted = {"trialrun experiment merge", "trialrun plugins new", "trialrun serve"}
    assert wanted <= {ctx.command_path for ctx in CONTEXTS}


def test_the_reference_is_current():
    current = SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["render"]()
    assert current, "run scripts/cli_reference.py"
