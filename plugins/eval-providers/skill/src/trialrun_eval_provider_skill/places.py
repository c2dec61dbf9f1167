"""The names of a skill's eval files, and which skill a file is about."""

import re
from pathlib import Path
from typing import Any

from trialrun_core import Skill, TrialrunError
from trialrun_core.eval_provider import EvalProviderContext

CASES_FILE = "evals.json"
_TRIGGER_FILE = re.compile(r"(triggers?([-_](evals?|queries))?|eval[-_]queries)\.json")


def is_known_name(name: str) -> bool:
    """Whether a file in `evals/` with this name holds cases or trigger queries."""
    return name == CASES_FILE or _TRIGGER_FILE.fullmatch(name) is not None


def root_of(file: Path) -> Path:
    """The folder that holds `evals/`, from which a case's paths start."""
    return next((one.parent for one in file.parents[:2] if one.name == "evals"), file.parent)


def skill_of(ctx: EvalProviderContext, written: Any) -> Skill:
    root = root_of(ctx.path)
    skills = ctx.find_skills(root)
    if not skills:
        raise TrialrunError(
            f"{ctx.path}: there is no SKILL.md in or under {root}; put evals/ in the skill's folder"
        )
    names = written, ctx.path.parent.name
    for name in names if len(skills) > 1 else ():
        if named := [one for one in skills if name in (one.name, one.path.name)]:
            skills = named
            break
    if len(skills) > 1:
        listed = ", ".join(one.name for one in skills)
        raise TrialrunError(f'{ctx.path}: set "skill_name" to the one that it tests: {listed}')
    return skills[0]
