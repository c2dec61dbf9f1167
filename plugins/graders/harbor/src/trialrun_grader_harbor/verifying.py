"""Running one round's tests, in the agent's container or in a new one."""

import asyncio
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trialrun_core import CommandResult, GraderContext, GraderError
from trialrun_core.container import LiveContainer
from trialrun_grader_harbor.artifacts import Collection
from trialrun_grader_harbor.rewards import FILES, Rewards, read_rewards
from trialrun_grader_harbor.task import AGENT_LOGS, ARTIFACTS, VERIFIER_LOGS, Task

_ROOT = "0"
_SCRIPT, _OUTPUT = "/tests/test.sh", "test-stdout.txt"
_SHOWN_BYTES = 2000
_CHORE_SECONDS = 300.0

# The agent may have left a link or a file where a folder belongs.
_FUNCTIONS = """set -e
folder() { for d; do [ -d "$d" ] && [ ! -L "$d" ] || { rm -f "$d"; mkdir -m 777 "$d"; }; done; }
empty() { for d; do rm -rf "$d"/* "$d"/.[!.]* "$d"/..?*; done; }
"""
_LOGS = f"folder /logs {AGENT_LOGS} {VERIFIER_LOGS} {ARTIFACTS}\n"
_UNPLANT = f"{_LOGS}cd {VERIFIER_LOGS}; chmod 777 .; rm -rf {' '.join(FILES)} {_OUTPUT}\n"
_TRAJECTORY = f"{AGENT_LOGS}/trajectory.json"
_NO_TESTS = "[ -L /tests ] && rm /tests; empty /tests\n"


class Verdict(NamedTuple):
    rewards: Rewards | None
    problem: str
    """Why there are none."""
    output: str


class Verification:
    def __init__(self, ctx: GraderContext, task: Task, index: int) -> None:
        self._index, part = index, task.rounds[index]
        if (container := ctx.container) is None:
            raise GraderError("a task's tests need a stimulus that has environment.container")
        self._ctx, self._container, self._task, self._part = ctx, container, task, part
        self._is_step, self._is_last = bool(task.settings.steps), part is task.rounds[-1]
        self._kept = ctx.artifact_dir / (f"steps/{part.step.name}" if self._is_step else "")
        # Apart from the artifacts, where the agent's files could stand in for a reward.
        self._logs = Path(tempfile.mkdtemp(dir=ctx.scratch), "logs")

    async def run(self) -> Verdict:
        rewards, problem = None, ""
        try:
            await self._verify()
            rewards = read_rewards(self._logs)
        except (GraderError, OSError) as error:
            problem = str(error)
        output = _end_of(self._logs / _OUTPUT)
        with suppress(OSError):
            kept = self._kept / VERIFIER_LOGS[1:]
            await asyncio.to_thread(shutil.copytree, self._logs, kept, dirs_exist_ok=True)
        return Verdict(rewards, problem, output)

    async def _verify(self) -> None:
        part, own = self._part, self._container
        # A solution may have written a trajectory to stand for an agent's.
        unless = f"[ -f {_TRAJECTORY} ] || " * (self._ctx.trajectory.metadata.executor == "oracle")
        script = f"{_UNPLANT}{unless}{{ rm -rf {_TRAJECTORY}; cat > {_TRAJECTORY}; }}\n"
        listed = await _chore(own, f"{script}ls -A {ARTIFACTS}", json.dumps(self._ctx.atif()))
        collection = Collection(self._ctx, own, self._kept)
        await collection.gather(part, sidecars=False, has_own=bool(listed.stdout))

        if part.separate is None:
            await collection.gather(part, sidecars=True)
            if self._is_step:
                await _chore(own, f"{_UNPLANT}{_NO_TESTS}empty {VERIFIER_LOGS}")
            elif part.hooks:  # They may have run the agent's programs.
                await _chore(own, _UNPLANT)
            await self._test(own)
        else:
            steps = self._ctx.stimulus.steps
            container = steps[self._index].grading_container if steps else None
            async with own.separate(container, stop=self._is_last) as other:
                await collection.gather(part, sidecars=True)
                await self._furnish(other, collection)
                await self._test(other)
        if not self._is_last:
            tests = _NO_TESTS * (part.separate is None)
            await _chore(own, f"{_LOGS}{tests}empty {AGENT_LOGS} {VERIFIER_LOGS} {ARTIFACTS}")

    async def _furnish(self, other: LiveContainer, collection: Collection) -> None:
        image = self._part.separate
        if image and image.loose_files:
            await other.put(image.folder, other.workdir)
        for place, one in collection.found.items():
            dest = os.path.normpath(os.path.join(other.workdir, one.source))
            if place.is_dir():
                await _chore(other, 'mkdir -p "$1"; empty "$1"; chmod 777 "$1"', "", dest)
            await other.put(place, dest, owned=True)
        await _chore(other, _UNPLANT)

    async def _test(self, container: LiveContainer) -> None:
        tests, verifier = self._part.tests, self._part.step.verifier
        for folder in tests:
            only = await asyncio.to_thread(self._task.copied, folder)
            if only != []:
                await container.put(folder, "/tests", only=only)
        modes = [(one / "test.sh").stat().st_mode for one in tests if (one / "test.sh").exists()]
        if not (modes and all(mode & 0o111 == 0o111 for mode in modes)):
            await _chore(container, f"chmod a+x {_SCRIPT}")
        done = await container.run(
            ["bash", "-c", f"({_SCRIPT}) > {VERIFIER_LOGS}/{_OUTPUT} 2>&1"],
            user=verifier.user or "",
            env=verifier.env,
            timeout=verifier.timeout_sec,
        )
        await container.get(VERIFIER_LOGS, self._logs)
        if done.timed_out:
            limit = f"{verifier.timeout_sec:g}s"
            raise GraderError(f"the tests ran for over {limit}, the task's verifier.timeout_sec")
        if not (self._logs / _OUTPUT).exists() and (said := (done.stderr or done.stdout).strip()):
            raise GraderError(f"bash could not start the tests: {said[-_SHOWN_BYTES:]}")


async def _chore(
    container: LiveContainer, script: str, text: str = "", *words: str
) -> CommandResult:
    argv = ["sh", "-c", _FUNCTIONS + script, "sh", *words]
    done = await container.run(argv, user=_ROOT, stdin=text.encode(), timeout=_CHORE_SECONDS)
    if done.exit_code:
        said = (done.stderr or done.stdout).strip()[-_SHOWN_BYTES:]
        raise GraderError(f"cannot prepare the container for the tests: {said}")
    return done


def _end_of(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        cut = stream.seek(max(file.stat().st_size - _SHOWN_BYTES, 0))
        text = stream.read().decode(errors="replace")
    # Half a secret would not be redacted, so the text starts after a line break or a space.
    return ("…" + "".join(text.split(None, 1)[1:]) if cut else text).strip()
