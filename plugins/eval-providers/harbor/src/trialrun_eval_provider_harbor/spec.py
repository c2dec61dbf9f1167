"""One spec for all the tasks. A task that cannot run stays in it, with its problems."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trialrun_core import Diagnostic, Location, Stimulus
from trialrun_core.eval_provider import Keys, ProvidedSpec
from trialrun_eval_provider_harbor.checks import doubts, refusals
from trialrun_eval_provider_harbor.stimulus import UNLIMITED, stimulus_of
from trialrun_grader_harbor.task import SETTINGS, InvalidTask, Task, invalid

_NAME_TAG = "task"


def spec_of(path: Path, folders: Sequence[Path], reward_key: str | None) -> ProvidedSpec:
    """`path` stands for the spec, so its relative paths start at the folder above that."""
    stimuli, problems = [], {}
    for folder in folders:
        stimulus, problems[folder.name] = _read(folder, path.parent, reward_key, len(folders) > 1)
        stimuli.append(stimulus)
    data = {
        "name": folders[0].name if path.name == SETTINGS else path.name,
        "filePath": str(path),
        "scoring": {"timeout": UNLIMITED},  # The grader keeps each task's own limits.
        "depends_on": [],  # A container sees nothing of this machine that is not hashed.
        "stimuli": stimuli,
    }

    def origin(keys: Keys) -> tuple[Keys, Location]:
        is_task = keys[:1] == ("stimuli",) and len(keys) > 1
        return (), Location(file=str(folders[int(keys[1])] / SETTINGS if is_task else path))

    return ProvidedSpec(data, origin, problems)


def _read(
    folder: Path, base: Path, reward_key: str | None, has_others: bool
) -> tuple[dict[str, Any], list[Diagnostic]]:
    name = folder.name
    stimulus: dict[str, Any] = {"name": name, "prompt": "This task cannot run."}
    tags: dict[str, Any] = {}
    found: list[Diagnostic] = []
    hint = f"to run the others, pass --tag '{_NAME_TAG}!={name}'" if has_others else None
    try:
        task = Task(folder)
        about = task.settings.task
        tags = dict(_tags({"keywords": about and about.keywords, **task.settings.metadata}))
        found += [_said(one, "error", "task-unsupported", hint) for one in refusals(task)]
        if not found:
            made = stimulus_of(task, lambda path: os.path.relpath(path, base), reward_key)
            # Left to the engine, a bad value would stop the other tasks.
            Stimulus.model_validate({**made, "environment": made["agent_environment"]})
            stimulus = made
            found += [_said(one, "warning", "task-doubtful", None) for one in doubts(task)]
    except InvalidTask as error:
        found.append(_said(error, "error", "task-invalid", hint))
    except ValidationError as error:
        found.append(_said(invalid(folder / SETTINGS, error), "error", "task-invalid", hint))
    except OSError as error:
        unread = InvalidTask(Path(error.filename or folder), f"cannot read it: {error.strerror}")
        found.append(_said(unread, "error", "task-invalid", hint))
    return {**stimulus, "tags": {**tags, _NAME_TAG: name}}, found


def _said(problem: InvalidTask, severity: Any, code: str, hint: str | None) -> Diagnostic:
    return Diagnostic(
        severity=severity,
        code=code,
        message=problem.message,
        path=problem.key,
        suggestion=hint,
        location=Location(file=str(problem.file)),
    )


def _tags(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str | list[str]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _tags(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            if words := [_word(one) for one in value if not isinstance(one, dict | list)]:
                yield prefix + key, words
        elif value is not None:
            yield prefix + key, _word(value)


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
