"""What a task asks for that cannot be honoured, and what in it looks like a mistake."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialrun_grader_harbor.settings import Environment, Table
from trialrun_grader_harbor.task import SETTINGS, InvalidTask, Task


def refusals(task: Task) -> Iterator[InvalidTask]:
    file = task.folder / SETTINGS
    for key, table in _tables(task.settings):
        if getattr(table, "network_mode", None) == "allowlist":
            yield InvalidTask(file, "a list of hosts cannot be enforced", f"{key}network_mode")
        elif getattr(table, "allowed_hosts", None):
            yield InvalidTask(file, "a list of hosts cannot be enforced", f"{key}allowed_hosts")
        if isinstance(table, Environment) and table.os.lower() != "linux":
            yield InvalidTask(file, f'only Linux containers run, and not "{table.os}"', f"{key}os")
        if isinstance(table, Environment) and table.tpu:
            yield InvalidTask(file, "no container can be given a TPU", f"{key}tpu")

    network = task.settings.environment.network
    for index, part in enumerate(task.rounds):
        phases = {"agent": part.step.agent, "verifier": part.step.verifier}
        for name, phase in phases.items():
            is_apart = name == "verifier" and part.separate
            if phase.network_mode not in (None, network, "allowlist") and not is_apart:
                own = task.settings.steps and getattr(task.settings.steps[index], name).network_mode
                key = f"steps[{index}]." * bool(own) + f"{name}.network_mode"
                message = f"differs from the environment's ({network}), which holds for every phase"
                yield InvalidTask(file, message, key)

    if (history := task.rounds[0].folder / "trajectory.json").exists():
        yield InvalidTask(history, "no agent can be given an earlier conversation")
    for script in _scripts_to_run(task):
        task.check_inside(script)
        yield from _saved_for_windows(script)


def doubts(task: Task) -> Iterator[InvalidTask]:
    for key, table in _tables(task.settings):
        for name in table.model_extra or ():
            yield InvalidTask(task.folder / SETTINGS, "this unknown key is ignored", key + name)
    # Without these an agent's trial may still be sound.
    rounds = task.rounds
    folders = {task.folder / "solution", *(one.folder / "solution" for one in rounds)}
    for folder in sorted(folders | {folder for one in rounds for folder in one.tests}):
        for script in sorted(folder.glob("*.sh")):
            yield from _saved_for_windows(script)


def _scripts_to_run(task: Task) -> list[Path]:
    tests = (folder / "test.sh" for one in task.rounds for folder in one.tests)
    setups = (one.folder / "workdir/setup.sh" for one in task.rounds if task.settings.steps)
    return [*dict.fromkeys((*tests, *setups))]


def _saved_for_windows(script: Path) -> Iterator[InvalidTask]:
    if script.is_file():
        with script.open("rb") as stream:
            line = stream.readline(4096)
        if line.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield InvalidTask(script, "bash cannot read its byte order mark; save it without one")
        elif line.endswith(b"\r\n"):
            yield InvalidTask(script, "bash cannot read its CRLF line endings; save it with LF")


def _tables(value: Any, key: str = "") -> Iterator[tuple[str, Table]]:
    """Each with the start of its keys' names."""
    if isinstance(value, Table):
        yield key, value
        for name in type(value).model_fields:
            yield from _tables(getattr(value, name), f"{key}{name}.")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _tables(item, f"{key[:-1]}[{index}].")
