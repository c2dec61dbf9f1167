"""Offering skills by name, and the tool `skill`, which loads one."""

import os
from collections.abc import Sequence

from pydantic import AliasChoices, BaseModel, Field

from trialrun_core import ExecutorContext, Skill, SkillActivation
from trialrun_executor_api.confined import open_inside, read_all
from trialrun_executor_api.tool import Output, Refusal, Tool, built_in


class LoadSkill(BaseModel):
    """Load the instructions of one of the skills on offer."""

    skill: str = Field(validation_alias=AliasChoices("skill", "name"), description="Its name.")


def offer_skills(skills: Sequence[Skill]) -> str:
    """For the system prompt."""
    if not skills:
        return ""
    lines = "\n".join(f"- {skill.name}: {' '.join(skill.description.split())}" for skill in skills)
    return f"\n\nIf one of these skills fits the task, first load it with the tool skill:\n{lines}"


def skill_tool(ctx: ExecutorContext) -> Tool:
    skills = {skill.name: skill for skill in ctx.skills}

    async def load(call: LoadSkill) -> Output:
        skill = skills.get(call.skill)
        if skill is None:
            raise Refusal(f"There is no such skill. Use one of: {', '.join(skills)}.")
        path = str(skill.path / "SKILL.md")
        root = (skill.path if ctx.container else ctx.workspace).resolve()
        with open_inside(root, path, os.O_RDONLY) as opened:  # The agent may have replaced it.
            text = read_all(opened).decode("utf-8-sig", "replace")
        ctx.emit(SkillActivation(name=skill.name, path=path, content=text))
        return Output(f"The skill's files are in {skill.path}\n\n{text}")

    return built_in("skill", "skill", LoadSkill, load)
