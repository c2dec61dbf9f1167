"""A case as a stimulus."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun_core import Skill, TrialrunError
from trialrun_core.eval_provider import EvalProviderContext
from trialrun_eval_provider_skill.checks import CHECK_KEYS, Checks
from trialrun_eval_provider_skill.entries import Entry, unread_keys
from trialrun_eval_provider_skill.places import is_known_name
from trialrun_eval_provider_skill.triggers import invocation_grader, should_trigger

_REFERENCE = (
    "The author describes a good result as follows. It is a reference, and not the agent's work."
)
_MEETS_REFERENCE = "The agent's work agrees with the author's description of a good result"


def case_stimulus(
    ctx: EvalProviderContext, entry: Entry, skill: Skill, root: Path
) -> dict[str, Any]:
    def warn(message: str) -> None:
        ctx.warn("check-not-run", message, entry.path)

    fields, checks = entry.fields, Checks(warn)
    checks.read(fields)
    key = "expected_output" if fields.get("expected_output") else "expected"
    if keys := unread_keys(fields, (*CHECK_KEYS, key, "files")):
        warn(f"{keys} is not read, so nothing in it is checked")
    reference = fields.get(key)
    if reference and not isinstance(reference, str):
        reference = json.dumps(reference, ensure_ascii=False, indent=1)
    if reference and not (checks.graders or any(checks.rubric.values())):
        checks.rubric[_MEETS_REFERENCE] = True

    graders = checks.graders
    if deciding := [line for line, must in checks.rubric.items() if must]:
        config = {
            "scoring": "binary",
            "evidence": ["trajectory", "diff"],
            "must_pass": "all" if len(deciding) == len(checks.rubric) else deciding,
            "prompt": f"{_REFERENCE}\n\n{reference}" if reference else None,
        }
        graders.append({"type": "prompt", "name": "expectations", "config": config})
    elif checks.rubric:
        warn(f"no judge is called for advisory checks alone: {'; '.join(checks.rubric)}")
    if (should := should_trigger(entry, skill)) is not None:
        graders.append(invocation_grader(skill, should))
    if not graders:
        warn('nothing is checked in this case; add "expectations" or "expected_output"')

    files = [
        {"src": os.path.relpath(source, ctx.path.parent), "dest": os.path.relpath(source, root)}
        for source in dict.fromkeys(_files(ctx, entry, skill, root))
    ]
    return {
        "prompt": entry.prompt,
        "tags": {"kind": "case"},
        "agent_environment": {"files": files} if files else None,
        "rubric": list(checks.rubric) if deciding else None,
        "graders": graders,
    }


def _files(ctx: EvalProviderContext, entry: Entry, skill: Skill, root: Path) -> Iterator[Path]:
    listed = entry.fields.get("files") or []
    for item in listed if isinstance(listed, list) else [listed]:
        written = item.get("path") if isinstance(item, Mapping) else item
        where = f"{ctx.path}: {entry.path}.files"
        if not (isinstance(written, str) and written.strip()) or "\0" in written:
            raise TrialrunError(f'{where}: expected paths, or maps with a "path"')
        source = Path(os.path.normpath(root / written.replace("\\", "/")))
        # The skill may be a stranger's, and a staged file is shown to a model.
        if not (source.is_relative_to(root) and source.resolve().is_relative_to(root.resolve())):
            raise TrialrunError(f'{where}: "{written}" is outside {root}; put a copy in it')
        if not source.exists():
            raise TrialrunError(f"{where}: there is no {source}; paths start at {root}")
        yield from _parts(source, ctx.path, skill.path / "SKILL.md")


def _parts(path: Path, file: Path, skill_file: Path) -> Iterator[Path]:
    """A folder that holds the answers or the skill goes in pieces, so each can be left out."""
    if path == file or (path.parent == file.parent and is_known_name(path.name)):
        return
    if path in file.parents or path in skill_file.parents:
        for inner in sorted(path.iterdir()):
            is_spec = inner.name.endswith(("eval.yaml", "eval.yml")) and path in file.parents
            if not (is_spec or inner.is_symlink() or inner.name.startswith((".git", "trialrun-"))):
                yield from _parts(inner, file, skill_file)
    else:
        yield path
