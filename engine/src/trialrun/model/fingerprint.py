"""The inputs of a trial, as they are stored with its result."""

from collections.abc import Mapping

from trialrun_core.models import Map, Model

STIMULUS = "stimulus"
"""The agent's part that covers the name of the stimulus."""
PROMPT = "prompt"
"""The agent's part that covers the prompt and the turns."""
DEPENDS_ON = "depends_on"
"""The agent's part that is there whenever the spec has that key."""
GRADER = "grader "
"""How each grader's part begins. Its name or type follows, and ` #2` for a second of that name."""
GRADER_ORDER = "the order of graders"
ARTIFACTS = "artifacts"
SCORING = ("threshold", "weights", "judge", "grading files", ARTIFACTS, GRADER_ORDER)
"""Parts that leave a grader's result as it is, unless its own part changes with them."""


class Fingerprint(Model):
    """A hash of each input of a trial, by name. It holds no path and no secret."""

    agent: Map[str]
    """All that can change what the agent does."""
    grading: Map[str]
    """All that can change the verdict on what it did. Graders are in the order of the spec."""
    unseen: tuple[str, ...] | None = None
    """What the agent may rest on beyond that. Such a trial is never reused."""


def changed_parts(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The names of those that were added, changed or removed."""
    return [name for name in {**now, **then} if then.get(name) != now.get(name)]


def shapes_workspace(part: str) -> bool:
    """Whether that part of the agent's has a say in what the workspace starts as."""
    return part in ("git", "commands") or part.startswith(("file ", "skill "))
