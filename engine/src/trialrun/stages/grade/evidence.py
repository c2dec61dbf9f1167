"""What graders may look at, and how far it can be trusted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from trialrun.base.globs import fixed_prefix, is_glob, matcher
from trialrun.model.losses import losses
from trialrun.model.metrics import last_answer, metrics_of
from trialrun_core import Event, Evidence, GraderResult, GraderSpec, Trajectory
from trialrun_core.spec import AgentScope
from trialrun_core.trajectory import TurnDiff

# Tools remake these by themselves, so a rebuilt workspace is as good without them.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")


@dataclass
class TrialEvidence:
    trajectory: Trajectory
    workspace: Path | None
    diff: str | None = None
    diff_error: str | None = None
    turn_diffs: Mapping[int, TurnDiff] = field(default_factory=dict)
    cut: frozenset[Evidence] = frozenset()
    unrestored: frozenset[Evidence] = frozenset()
    """Redacted, and the secrets are not to hand."""
    missing: tuple[str, ...] = ()
    """Paths in which a rebuilt workspace differs from the real one."""
    workspace_problem: str | None = None
    """Why it could not be rebuilt."""
    stored: Mapping[bytes, GraderResult] = field(default_factory=dict)
    """Earlier results, by `identity`."""

    @cached_property
    def lost(self) -> frozenset[Evidence]:
        return self.cut | losses(self.trajectory)

    def missing_for_commands(self) -> list[str]:
        return without_caches(self.missing)

    def missing_for_glob(self, pattern: str) -> list[str]:
        prefix, matches = fixed_prefix(pattern), matcher(pattern)

        def may_match(path: str) -> bool:
            if not path.endswith("/"):
                return matches(path)
            if path == "./" or prefix.startswith(path):
                return True
            if path.split("/")[-2] in (*_CACHES, ".git") and not pattern.endswith(("*", "pyc")):
                return path.split("/")[-2] in pattern
            return is_glob(pattern) and (path.startswith(prefix) or pattern.startswith("!"))

        return list(filter(may_match, self.missing))


def without_caches(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if not set(path.split("/")) & set(_CACHES)]


def identity(entry: GraderSpec) -> bytes:
    """What must be unchanged for a stored result to stand."""
    return entry.model_copy(update={"name": None, "required": None}).to_json()


def narrow(trajectory: Trajectory, entry: GraderSpec) -> Trajectory:
    """Apply the grader's `scope` and `turn`."""
    scope = entry.scope

    def kept(event: Event) -> bool:
        if entry.turn is not None and (event.turn or 0) != entry.turn:
            return False
        if isinstance(scope, AgentScope):
            return event.agent_id == scope.agent
        return scope is None or (event.agent_id is None) == (scope == "parent")

    events = tuple(filter(kept, trajectory.events))
    changes = {"events": events, "output": last_answer(events), "metrics": metrics_of(events)}
    return trajectory.model_copy(update=changes)
