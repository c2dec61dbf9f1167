"""Choosing trials to label, and showing each without its grades."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from random import Random

from trialrun.record import StoredRun, StoredSlot
from trialrun_command_calibrate.sheet import STRATIFIED
from trialrun_command_calibrate.verdicts import Verdict
from trialrun_core import (
    AssistantMessage,
    ToolCall,
    ToolResult,
    Trajectory,
    TrialrunError,
    UserMessage,
)
from trialrun_reporting.text import one_line, printable

_LONGEST_CELL = 500


def choose(verdicts: Mapping[str, Verdict], size: int, seed: int) -> list[str]:
    """Half of them are the judge's passes, as far as there are enough of each."""
    random = Random(seed)
    passes, fails = (
        sorted(trial for trial, one in verdicts.items() if one.passed is side)
        for side in (True, False)
    )
    random.shuffle(passes)
    random.shuffle(fails)
    chosen = fails[: max(size // 2, size - len(passes))]
    chosen += passes[: size - len(chosen)]
    random.shuffle(chosen)  # The order must not give the verdicts away.
    return chosen


def row_for(run: StoredRun, slot: StoredSlot, folder: Path) -> tuple[str, ...]:
    """Also writes the page that it links to, since the run's report would show the verdict."""
    trajectory, trial_id = slot.trial().trajectory, slot.item_id or ""
    name = hashlib.sha256(f"{slot.attempt_id} {trial_id}".encode()).hexdigest()[:12]
    page = folder.absolute() / f"{name}.txt"
    parts = [("Trial", trial_id), *(_parts(run, trajectory) if trajectory else ())]
    text = "".join(f"==== {title} ====\n{body}\n\n" for title, body in parts if body)
    page.write_text(printable(text), encoding="utf-8-sig", errors="replace")
    texts = (" ".join(trajectory.stimulus.prompts), trajectory.output) if trajectory else ("", "")
    cells = (one_line(one, _LONGEST_CELL) for one in (slot.stimulus, *texts))
    return trial_id, "", *cells, page.as_uri(), STRATIFIED


def _parts(run: StoredRun, trajectory: Trajectory) -> Iterator[tuple[str, str]]:
    yield "Task", "\n\n".join(trajectory.stimulus.prompts)
    yield "Rubric", "\n".join(f"- {line}" for line in trajectory.stimulus.rubric or ())
    yield "Final output", trajectory.output or "(none)"
    diff = trajectory.diff
    if diff is None and trajectory.diff_path:
        diff = f"({trajectory.diff_path} is missing)"
        with suppress(OSError, TrialrunError):
            diff = run.files.file(trajectory.diff_path).read_text("utf-8", "replace")
    yield "Changes", diff or ""
    yield "Conversation", "\n\n".join(_conversation(trajectory))


def _conversation(trajectory: Trajectory) -> Iterator[str]:
    for data in (event.data for event in trajectory.events):
        if isinstance(data, UserMessage):
            yield f"User: {data.content}"
        elif isinstance(data, AssistantMessage):
            yield f"Agent: {data.content}"
        elif isinstance(data, ToolCall):
            yield f"Call of {data.tool_name}: {_text(data.arguments)}"
        elif isinstance(data, ToolResult):
            yield f"{'Result' if data.success else 'Error'}: {_text(data.result)}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
