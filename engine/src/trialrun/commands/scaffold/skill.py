"""Starter tests for a skill."""

import json
import os
import shlex
from pathlib import Path

from trialrun.inputs.project.skills import SKILL_FILE, read_skill
from trialrun_core import TrialrunError

_CASE = {
    "id": 1,
    "prompt": "Replace this with a task that the skill should help with.",
    "expected_output": "Describe a good result here, for the judge.",
    "files": [],
    "expectations": [],
    "assertions": [{"type": "content_contains", "value": "a text that a good result has"}],
}
_QUERIES = [
    {"query": "Replace this with a request that should load the skill.", "should_trigger": True},
    {"query": "Replace this with a similar one that should not.", "should_trigger": False},
]


def write_skill_starter(folder: Path, *, force: bool) -> str:
    """Returns what to tell the user. A SKILL.md is never replaced."""
    if folder.name == SKILL_FILE:
        folder = folder.parent
    whole = Path(os.path.abspath(folder))
    is_new = not (folder / SKILL_FILE).exists()
    name = whole.name if is_new else read_skill(whole).name
    starters = {
        folder / "evals/evals.json": {"skill_name": name, "evals": [_CASE]},
        folder / "evals/trigger-evals.json": _QUERIES,
    }
    texts = {
        path: json.dumps(data, indent=2, ensure_ascii=False) + "\n"
        for path, data in starters.items()
        if force or not path.exists()
    }
    if not texts:
        raise TrialrunError(f"{folder / 'evals'} has both files; pass --force to replace them")
    if is_new:
        about = "Say what the skill does, and when to use it."
        texts[folder / SKILL_FILE] = f"---\nname: {json.dumps(name)}\ndescription: {about}\n---\n"
    (folder / "evals").mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return (
        f"Wrote {', '.join(map(str, texts))}.\n"
        'Fill them in. Sentences under "expectations" are checked by a judge. Then run:\n'
        f"  trialrun skill test {shlex.quote(str(folder))} --executor NAME"
    )
