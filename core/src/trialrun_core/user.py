"""A simulated user, who answers the agent once the stimulus's own prompts are sent."""

from typing import Self

from pydantic import model_validator

from trialrun_core.fields import Positive, Text
from trialrun_core.models import SpecModel
from trialrun_core.values import Pattern

NO_ANSWER = "The user gave no answer. Use your own judgement."
"""What to tell an agent whose question `ctx.ask_user` did not answer."""


class UserReply(SpecModel):
    """What the user says if the agent's words match `when`."""

    when: Pattern
    say: Text


class SimulatedUser(SpecModel):
    """Someone who answers the agent: by rules, or as a model that plays a persona."""

    replies: tuple[UserReply, ...] | None = None
    persona: Text | None = None
    model: Text | None = None
    """The model that plays the persona, by default the judge's."""
    max_turns: Positive = 10
    """The most times that the user answers."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.replies is None) == (self.persona is None):
            raise ValueError('give exactly one of "replies" and "persona"')
        if self.replies == ():
            raise ValueError('"replies" is empty; add one such as {when: "colou?r", say: Blue}')
        if self.model and not self.persona:
            raise ValueError('"model" plays a "persona", and "replies" need none; remove it')
        return self
