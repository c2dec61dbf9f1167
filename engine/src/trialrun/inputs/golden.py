"""A stimulus's golden inputs, read and checked. `lint` uses this too."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.text import parse_json
from trialrun.inputs.atif.schema import parse
from trialrun.inputs.spec.golden import golden_scripts, read_golden_file, read_golden_patch
from trialrun.model.work import Golden
from trialrun_core import GraderInfo, GraderSpec, Stimulus, TrialrunError
from trialrun_core.spec import GoldenJson

MAX_TRAJECTORY_BYTES = 20_000_000
MAX_METRICS_BYTES = 1_000_000
_CONDUCT = {"output", "events", "metrics"}


def has_golden(stimulus: Stimulus) -> bool:
    written = (value for key, value in stimulus if key.startswith("golden_"))
    return any((*written, *golden_scripts(stimulus)))


def read_golden(stimulus: Stimulus, folder: Path) -> Golden:
    """Raises `TrialrunError`, naming the key at fault."""
    found = []
    for key, read in READERS.items():
        try:
            found.append(read(stimulus, folder))
        except (TrialrunError, OSError) as error:
            raise TrialrunError(f"{key}: {error}") from None
    patch, trajectory, metrics = found
    return Golden(
        patch=patch,
        trajectory=trajectory,
        metrics=metrics,
        command=stimulus.golden_command,
        scripts=bool(golden_scripts(stimulus)),
    )


def _trajectory(stimulus: Stimulus, folder: Path) -> dict[str, Any] | None:
    document = _json(stimulus.golden_trajectory, folder, MAX_TRAJECTORY_BYTES)
    if document is not None:
        parse(document)
    return document


def _metrics(stimulus: Stimulus, folder: Path) -> dict[str, Any] | None:
    return _json(stimulus.golden_custom_metrics, folder, MAX_METRICS_BYTES)


def _json(source: GoldenJson | None, folder: Path, limit: int) -> dict[str, Any] | None:
    if source is None:
        return None
    data = read_golden_file(folder, source.path, limit) if source.path else to_json(source.inline)
    if len(data) > limit:
        raise TrialrunError(f"it is over the limit of {limit:,} bytes")
    try:
        document = parse_json(data.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise TrialrunError(f"{source.path} is not UTF-8 JSON: {error}") from None
    if not isinstance(document, dict):
        raise TrialrunError(f"{source.path} must hold a JSON object")
    return document


READERS: dict[str, Callable[[Stimulus, Path], Any]] = {
    "golden_patch": read_golden_patch,
    "golden_trajectory": _trajectory,
    "golden_custom_metrics": _metrics,
}


def refusal(entry: GraderSpec, info: GraderInfo, golden: Golden, *, baseline: bool) -> str | None:
    """Why this grader's result would say nothing about it."""
    if baseline and entry.turn is not None:
        return 'has a "turn", and without golden input there are no turns'
    if baseline and entry.scope is not None and not info.asserts_absence:
        return 'has a "scope", and without golden input there are no events'
    if baseline:
        return None
    if entry.turn is not None and "diff" in (info.reads or ()):
        return "reads one turn's diff, and the golden patch is not split by turn"
    if golden.trajectory is None:
        if entry.turn is not None or (info.reads and info.reads <= _CONDUCT):
            return "reads what the agent said or did; add a golden_trajectory"
    elif entry.turn is not None and all(s["source"] != "user" for s in golden.trajectory["steps"]):
        return 'has a "turn", and the golden_trajectory has no user step'
    return None
