"""Looking over a fresh workspace as an agent could: its files, and any answers within reach."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from trialrun.base.calling import blocking
from trialrun.base.globs import walk_files
from trialrun.base.patches import PatchFile, parse_patch
from trialrun.base.process.scope import Scope
from trialrun.model.work import Answers
from trialrun.stages.state import TrialState
from trialrun.stages.workspace.container import copy_of
from trialrun_core.models import Map, Model

SURVEY = "survey.json"
_INSTALLED = {"node_modules", "site-packages", "__pycache__", ".venv", "venv"}
_FILE_BYTES, _KEPT_BYTES = 1 << 20, 8 << 20
_GIT_SECONDS = 30.0


class Survey(Model):
    files: Map[str | None]
    leaks: tuple[str, ...]


async def survey_of(trial: TrialState, answers: Answers) -> Survey:
    if (live := trial.container("task")) is None:
        return await take_survey(trial.folder.workspace, answers, trial.scope("setup"))
    if live.workdir == "/":
        trial.warn("the working folder is /, which is too much to search for answers")
        return Survey(files={}, leaks=())
    copy = await copy_of(live, trial.folder)
    # Git runs in the container, where the working folder goes by the workspace's name.
    return await take_survey(copy, answers, trial.scope("setup"), trial.folder.workspace)


async def take_survey(
    workspace: Path, answers: Answers, scope: Scope, cwd: Path | None = None
) -> Survey:
    fixes = [one for one in parse_patch(answers.patch or "") if one.added]
    files, leaks, repositories = await blocking(_read, workspace, answers, fixes)
    for repository in repositories:
        history = _History(scope, cwd or workspace, repository)
        leaks += [] if leaks else await history.copies(answers.marks)
        leaks += await history.solutions(fixes, files)
    return Survey(files=files, leaks=tuple(leaks))


def _read(
    workspace: Path, answers: Answers, fixes: list[PatchFile]
) -> tuple[dict[str, str | None], list[str], list[str]]:
    repositories: list[str] = []

    def enter(folder: str) -> bool:
        name = PurePosixPath(folder).name
        if name == ".git":
            repositories.append(folder.removesuffix(".git/"))
        return name != ".git" and name not in _INSTALLED

    files: dict[str, str | None] = {}
    leaks, room = [], _KEPT_BYTES
    limit = max([_FILE_BYTES, *(2 * len(one[0].encode()) for one in answers.marks.values())])
    wanted = {what: tuple(map(_tidy, marks)) for what, marks in answers.marks.items()}
    paths = filter(str.isprintable, walk_files(workspace, enter))
    for path in sorted(paths, key=lambda path: (path.count("/"), path)):
        text = _text(workspace / path, limit)
        files[path] = text if text is None or len(text) <= room else None
        room -= len(files[path] or "")
        if PurePosixPath(path).name == ".git":  # A worktree's or a submodule's.
            repositories.append(path.removesuffix(".git"))
            del files[path]
        text = _tidy(text or "")
        leaks += [f"{path} holds {what}" for what, marks in wanted.items() if _holds(text, marks)]
        leaks += [
            f"{path} holds the solved {fix.path}"
            for fix in fixes
            if fix.change == "modified" and _is_copy(path, fix.path) and _has(fix, text)
        ]
    return files, leaks, repositories


def _text(file: Path, limit: int) -> str | None:
    try:
        return file.read_bytes().decode("utf-8-sig") if os.path.getsize(file) <= limit else None
    except (OSError, UnicodeDecodeError):
        return None


def _tidy(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _holds(text: str, marks: tuple[str, ...]) -> bool:
    return all(mark and mark in text for mark in marks)


def _is_copy(path: str, original: str) -> bool:
    name, own = PurePosixPath(path), PurePosixPath(original)
    return path != original and own.stem in name.name and own.suffix in name.name


def _has(fix: PatchFile, text: str) -> bool:
    """Whether the text has each hunk as the patch leaves it."""
    hunks: list[list[str]] = []
    for line in fix.lines:
        if line.kind == "hunk":
            hunks.append([])
        elif line.kind in ("add", "same"):
            hunks[-1].append(line.text)
    return all(_tidy("\n".join(hunk)) in text for hunk in hunks)


class _History:
    """Git runs as the agent's would, confined alike."""

    def __init__(self, scope: Scope, workspace: Path, repository: str) -> None:
        self._scope, self._folder, self._prefix = scope, workspace / repository, repository

    async def _git(self, *arguments: str) -> str:
        # The shell turns a missing git, which leaves the agent no history either, into no output.
        command = ["sh", "-c", 'git "$@"', "git", *arguments]
        done = await self._scope.run(command, cwd=self._folder, timeout=_GIT_SECONDS)
        return done.stdout if done.exit_code == 0 else ""

    async def _versions(self, line: str, path: str = ".") -> list[str]:
        """Commits that added or removed the line."""
        options = "--all", "--reflog", "--format=%h", "-n20", f"-S{line.strip()[:200]}"
        return (await self._git("log", *options, "--", path)).split()

    async def copies(self, answers: Mapping[str, tuple[str, ...]]) -> list[str]:
        found = []
        for what, marks in answers.items():
            if not (answer := _tidy(marks[0])):
                continue
            # In a patch, an added line with its mark is found in no source file.
            added = [line for line in answer.split("\n") if line[:1] == "+" and line[:3] != "+++"]
            line = max(added or answer.split("\n"), key=len).strip()[:200]
            for commit in await self._versions(line):
                names = await self._git("grep", "-lFz", "-e", line, commit)
                for name in names.split("\0")[:-1][:20]:
                    if _holds(_tidy(await self._git("show", name)), (answer, *marks[1:])):
                        found.append(f"the git history holds {what}: git show {name}")
        return found

    async def solutions(self, fixes: list[PatchFile], files: Mapping[str, str | None]) -> list[str]:
        found = []
        for fix in (one for one in fixes if one.path.startswith(self._prefix)):
            path, now = fix.path.removeprefix(self._prefix), _tidy(files.get(fix.path) or "")
            added = (one.text.strip() for one in fix.lines if one.kind == "add")
            line = max((text for text in added if text not in now), key=len, default="")
            for commit in await self._versions(line, path) if line else ():
                if _has(fix, _tidy(await self._git("show", f"{commit}:{path}"))):
                    where = f"git show {commit}:{path}"
                    found.append(f"the git history holds the solved {fix.path}: {where}")
                    break
        return found
