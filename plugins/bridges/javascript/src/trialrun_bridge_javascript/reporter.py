"""Stands in for a JavaScript reporter."""

import os
import tempfile
import weakref
from typing import Any

from pydantic_core import to_json

from trialrun_bridge_javascript.host import Remote
from trialrun_bridge_javascript.node import Node
from trialrun_core import (
    Artifacts,
    Diagnostic,
    EvalSummary,
    PhaseDetail,
    RunContext,
    RunStatus,
    RunSummary,
    TrialEvent,
    TrialItem,
)

_RUN_FIELDS = {
    "runId": "run_id",
    "evals": "evals",
    "totalItems": "total_items",
    "workers": "workers",
    "source": "source",
    "graderNames": "grader_names",
    "tagFilter": "tag_filter",
    "tagExclude": "tag_exclude",
    "metadata": "metadata",
    "suite": "suite",
}


class Reporter:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        # What it has been told, on disk, for a Node that starts in the middle of the run.
        self._told = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._told.close)
        self._node: Node | None = None
        """The one that knows all of that."""

    def on_run_start(self, ctx: RunContext) -> None:
        fields = {key: getattr(ctx, name) for key, name in _RUN_FIELDS.items()}
        self._send("onRunStart", {key: one for key, one in fields.items() if one is not None})

    def on_trial_start(self, item: TrialItem) -> None:
        self._send("onTrialStart", item)

    def on_trial_phase(self, item_id: str, phase: str, detail: PhaseDetail | None) -> None:
        self._send("onTrialPhase", item_id, phase, detail)

    def on_trial_result(self, event: TrialEvent) -> None:
        self._send("onTrialResult", event.item, event.result)

    def on_diagnostics(self, diagnostics: list[Diagnostic]) -> None:
        self._send("onDiagnostics", diagnostics)

    def on_eval_complete(self, summary: EvalSummary) -> None:
        self._send("onEvalComplete", summary)

    def on_run_complete(self, summary: RunSummary, artifacts: Artifacts, status: RunStatus) -> None:
        self._send("onRunComplete", summary, artifacts, status)

    def _send(self, method: str, *arguments: Any) -> None:
        if not self._remote.has(method):
            return
        event = to_json([method, *arguments], exclude_none=True, inf_nan_mode="null")
        self._remote.host.persist(lambda node: self._deliver(node, event))

    def _deliver(self, node: Node, event: bytes) -> None:
        if node is not self._node:
            self._catch_up(node)
        self._remote.ask(node, "report", event).result()
        self._told.seek(0, os.SEEK_END)
        self._told.write(event + b"\n")

    def _catch_up(self, node: Node) -> None:
        self._told.seek(0)
        for event in self._told:
            self._remote.ask(node, "replay", event.rstrip()).result()
        self._node = node
