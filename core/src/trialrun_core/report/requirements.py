"""The facts that a report can ask for. Every value is plain JSON, keyed as in the result files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from trialrun_core.facts import check_fact_name
from trialrun_core.results import Fact

Owner = Literal["run", "attempt"]
Extent = Literal["complete", "partial"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Read:
    """A fact as a report reads it: its value, or why there is none."""

    state: Literal["read", "unavailable", "unsupported", "invalid"]
    """Report code never sees `invalid`: a consumer of damaged input is not called."""
    value: Any = None
    """The reader's own copy. None unless the state is `read`."""
    collection: Extent = "complete"
    """Whether the run stored all of it."""
    decoding: Extent = "complete"
    """Whether this version of Trialrun understood all that was stored."""
    issues: tuple[str, ...] = ()

    @property
    def complete(self) -> bool:
        return self.state == "read" and self.collection == self.decoding == "complete"


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class FactRequirement:
    """Use a built-in one, or `define_json_fact`. Two are the same only if they are one object."""

    id: str
    owner: Owner
    name: str
    parse: Callable[[Fact], Any] | None = None


def check_id(kind: str, id: object) -> None:
    if not (isinstance(id, str) and id.strip() and id.isprintable()):
        raise ValueError(f"a {kind}'s id must be one line of text, not {id!r}")


def define_json_fact(
    id: str, owner: Owner, name: str, parse: Callable[[Fact], Any]
) -> FactRequirement:
    """Ask for what `ctx.fact(name, value)` stored.

    `parse` gets a document with `observed_at` and `value`, once for each owner, and returns JSON.
    """
    check_id("fact", id)
    check_fact_name(name)
    if owner not in ("run", "attempt"):
        raise ValueError(f'fact "{id}": owner must be "run" or "attempt", not {owner!r}')
    if not callable(parse):
        raise TypeError(f'fact "{id}": parse must be a function of the document')
    return FactRequirement(id=id, owner=owner, name=name, parse=parse)


def _built_in(name: str, owner: Owner = "attempt") -> FactRequirement:
    return FactRequirement(id=f"trialrun.{name}", owner=owner, name=f"trialrun.{name}")


result = _built_in("result")
"""How it counts: `passed`, `failed`, `timed out`, `errored`, `ungraded` or `skipped`."""

verdict = _built_in("verdict")
"""`passed`, `failed`, `skipped`, or `errored`, as a timeout is. Unavailable if not graded."""

outcome = _built_in("outcome")
"""How it ended: `{status, attempts, blame?, error?, failure?, skipReason?, reused?, ...}`."""

origin = _built_in("origin")
"""`{workId, reused}`. Every run that holds the same work of an agent gives it the same id."""

assertions = _built_in("assertions")
"""`{passed, score, threshold?, details}`, with a grader's result in each of `details`."""

usage = _built_in("usage")
"""The agent's `{inputTokens, outputTokens, totalTokens, callCount, costUsd?, ...}`."""

overhead = _built_in("overhead")
"""Usage beside the agent's last attempt: `{judge?, retries?}`, each shaped like `usage`."""

timing = _built_in("timing")
"""Milliseconds: `{durationMs, phases: {setup?, agent?, grading?}}`."""

metrics = _built_in("metrics")
"""What the agent did, counted: `{turnCount?, toolCallCount?, errorCount?, wallTimeMs?}`."""

exchange = _built_in("exchange")
"""The task and the final answer: `{prompt, output, rubric?}`."""

conversation = _built_in("conversation")
"""The trial's events, each `{type, data, timestamp?, turn?, agentId?}`."""

diagnostics = _built_in("diagnostics")
"""The `error`, `system` and `cost_unavailable` events, and the trial's own errors as events."""

commands = _built_in("commands")
"""What ran, each `{phase, command, success?, exitCode?, durationMs?}`."""

diff = _built_in("diff")
"""`{patch, files: [{path, change, added, removed}], leftOut}`."""

sources = _built_in("sources")
"""`{file, text, firstLine, stimulusLines?}`: the spec, or this stimulus's part of a long one."""

check_result = _built_in("check-result", "run")
"""What a gate, an audit or a skill test found: its JSON file. Unavailable for any other run."""

run_provenance = _built_in("run-provenance", "run")
"""`{runId?, progress, work, label?, startedAt?, commit?, argv?, threshold?, passed?, ...}`."""
