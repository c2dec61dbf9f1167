"""`run.json`: what a run set out to do, and how far it got."""

from typing import Literal

from trialrun_core import PlannedEval
from trialrun_core.models import EMPTY, JsonMap, Map, Model

FORMAT_VERSION = 1
MANIFEST = "run.json"
PARTIAL_GRADES = "partial-grades"
"""Among the runs, but not searched: what it holds must not be taken for the latest run."""
RESULTS = "results.jsonl"
PLAN_SNAPSHOT = "plan-snapshot.json"
SHARD_MANIFEST = "shard-manifest.json"
SUPERSEDED = "superseded.jsonl"
FACTS = "facts.json"
PATCH = "workspace.patch"
EXECUTOR_ARTIFACTS = "executor-artifacts"
SPEND = "spend.ndjson"  # Teams' scripts take a run's last *.jsonl for its results.
SOURCES = "sources"
LEFTOVERS = "left-out.tar"
CHECKPOINT = "trajectory.json"
AUDIT, AUDIT_TRIALS = "audit.json", "audit-trials"
SKILL_TEST = "skill-test.json"
GATE, GATE_MARKDOWN, GATE_JUNIT = "gate.json", "gate.md", "gate.junit.xml"
GATE_BASELINE, GATE_CONFIRMING = "gate-baseline", "gate-confirming"
NESTED_RUNS = (GATE_BASELINE, GATE_CONFIRMING, AUDIT_TRIALS)
FROM_INDEX = ".from-index"
"""Marks a folder that `serve` wrote from its index, which keeps no patches."""
AUDIT_RESULTS = "trialrun-audit-results"


class ManifestSlot(Model):
    """A planned trial."""

    id: str
    eval: int
    """An index into `Manifest.evals`."""
    stimulus: str
    trial_index: int


class ManifestEval(PlannedEval):
    source: str | None = None
    """A copy of the spec, relative to the run folder."""


class Invocation(Model):
    argv: tuple[str, ...] = ()
    cwd: str = ""
    options: JsonMap = EMPTY
    """What `resume` plans the run from again."""
    secrets: Map[str] = EMPTY
    """A check of each value that was redacted from the options."""


class GradedFrom(Model):
    """The run whose trials were graded again."""

    folder: str
    """Its name, and no path."""
    run_id: str | None = None
    partial: bool = False
    """Only some trials, by one grader."""


class Manifest(Model):
    """What a run folder says of its run: how it was started, what was planned, and its status."""

    format_version: int = FORMAT_VERSION
    run_id: str
    kind: str = "eval"
    """The command that wrote it: `eval`, `gate`, `experiment`, `merge` or `grade`."""
    trialrun_version: str
    started_at: str
    ended_at: str | None = None
    status: Literal["running", "completed", "failed", "cancelled"] = "running"
    stop_reason: str | None = None
    """Why it did not complete."""
    invocation: Invocation
    commit: str | None = None
    """What the project's repository had checked out at the start."""
    branch: str | None = None
    graded_from: GradedFrom | None = None
    inputs: Map[str] = EMPTY
    """The SHA-256 of each spec, fixture, skill and local plugin, by path."""
    agents_digest: str | None = None
    """Of the agents' fingerprints at the start, so that a resume can tell if they changed."""
    changed_meanwhile: tuple[str, ...] | None = None
    """Inputs that changed while it ran. Its fingerprints may then be wrong, so it is not reused."""
    hides_skill_evals: bool = False
    """Whether skills were staged without their `evals/`. Resume and re-grading do the same."""
    result_files: tuple[str, ...] = (RESULTS,)
    evals: tuple[ManifestEval, ...] = ()
    slots: tuple[ManifestSlot, ...] = ()
    temp_dir: str | None = None
    """Where the workspaces are, so that `resume` can clear up after a kill."""
