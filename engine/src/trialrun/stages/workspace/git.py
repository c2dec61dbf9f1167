"""Git environments. Each is a repository of the trial's own, and so is each submodule."""

import os
import shutil
from pathlib import Path

from trialrun.base.git import LIST_INDEX, submodules_in
from trialrun.base.process.scope import Scope
from trialrun.stages.workspace.trial_folder import Source, TrialFolder
from trialrun_core import SetupError
from trialrun_core.environment import GitClone, GitWorktree

_TIMEOUT_SECONDS = 300.0
_MOST_OUTPUT = 1 << 30
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_DEFAULT_REF_FORMAT": "files"}
_NO_PUSH = "config", "remote.origin.pushurl", "pushing-is-off-in-a-trial"
_SHARED_REFS = "refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"


class Checkout:
    def __init__(
        self, source: GitWorktree | GitClone, spec_dir: Path, folder: TrialFolder, scope: Scope
    ) -> None:
        self._source, self._spec_dir, self._folder, self._scope = source, spec_dir, folder, scope
        self._seconds = source.timeout.seconds if source.timeout else _TIMEOUT_SECONDS
        self._missing: dict[Path, str] = {}
        """Submodules that could not be brought along, and why."""

    async def make(self) -> None:
        source, workspace = self._source, self._folder.workspace
        if isinstance(source, GitWorktree):
            repository = Path(os.path.normpath(self._spec_dir / source.source))
            await self._from_local(repository, source.ref, workspace)
        else:
            await self._clone(source, workspace)

    def check_submodules(self) -> None:
        """Call it last in the setup, since `files` or a command may supply one."""
        for folder, why in self._missing.items():
            if folder.is_dir() and not os.listdir(folder):
                name = folder.relative_to(self._folder.workspace)
                raise SetupError(
                    f'the submodule "{name}" would be empty: {why}. '
                    "If the task does not need it, remove its folder in a setup command"
                )

    async def _git(self, folder: Path, *arguments: str, seconds: float = 0) -> str:
        seconds = max(seconds, self._seconds)
        command = ["git", "-C", str(folder), *arguments]
        done = await self._scope.run(command, env=_ENV, timeout=seconds, max_output=_MOST_OUTPUT)
        if done.exit_code:
            why = f"it ran for over {seconds:g}s" if done.timed_out else done.stderr.strip()
            raise SetupError(f"{' '.join(command)} failed: {why[-2000:]}")
        return done.stdout.removesuffix("\n")

    async def _read_source(self, source: Path, ref: str) -> Source:
        """Once for a run, so that a commit made meanwhile does not change what later trials get."""
        known = self._folder.sources
        if (source, ref) in known:
            return known[source, ref]
        # In two steps, since a suffix would become part of a ref such as ":/message".
        try:
            named = await self._git(source, "rev-parse", "--verify", "--end-of-options", ref)
        except SetupError as error:
            raise SetupError(f'cannot find "{ref}" in the worktree\'s source: {error}') from None
        questions = "--show-object-format", "--git-common-dir", "--show-cdup"
        found = await self._git(source, "rev-parse", *questions, "--verify", f"{named}^{{commit}}")
        hashes, common, *up, commit = found.split("\n")
        listing = "for-each-ref", "--format=%(objectname) %(refname)", *_SHARED_REFS
        config = await self._git(source, "config", "--local", "--list", "-z")
        settings = (setting.partition("\n") for setting in config.split("\0"))
        read = Source(
            top=source.resolve().joinpath(*up),
            repository=(source / common).resolve(),
            hashes=hashes,
            commit=commit,
            refs=await self._git(source, *listing),
            user={key: value for key, _, value in settings if key in ("user.name", "user.email")},
        )
        return known.setdefault((source, ref), read)

    async def _from_local(self, path_of_source: Path, ref: str, target: Path) -> None:
        source = await self._read_source(path_of_source, ref)
        top, commit = source.top, source.commit
        await self._git(target, "init", "--quiet", f"--object-format={source.hashes}")
        if self._scope.trial_is_confined:
            # A sandbox hides the source's objects. Given a ref to store, git also brings the tags.
            wanted = str(source.repository), f"{commit}:refs/source"
            await self._git(target, "fetch", "--quiet", "--update-shallow", *wanted)
        else:
            await self._borrow(source, target)
        await self._git(target, "checkout", "--quiet", "--force", "--detach", commit)

        if source.submodules is None:
            source.submodules = await self._submodules(target)
        for path, pinned in source.submodules.items():
            hint = f"run `git submodule update --init --recursive` in {os.path.normpath(top)}"
            if not (top / path / ".git").exists():
                self._missing[target / path] = f"it is not checked out in the source; {hint}"
                continue
            try:
                await self._git(top / path, "cat-file", "-e", pinned)
            except SetupError:
                self._missing[target / path] = f"the source's copy lacks {pinned}; fetch it there"
                continue
            await self._from_local(top / path, pinned, target / path)
            await self._git(target, "config", "--add", "submodule.active", f":(literal){path}")

    async def _borrow(self, source: Source, target: Path) -> None:
        """Read the source's objects where they are, and copy its refs and the user's name."""
        own, repository = target / ".git", source.repository
        (own / "objects/info/alternates").write_bytes(os.fsencode(f"{repository}/objects\n"))
        if (repository / "shallow").exists():
            shutil.copyfile(repository / "shallow", own / "shallow")
        if source.refs:
            (own / "packed-refs").write_text(f"{source.refs}\n", "utf-8")
        for key, value in source.user.items():
            await self._git(target, "config", "--", key, value)

    async def _clone(self, source: GitClone, target: Path) -> None:
        await self._git(target, "init", "--quiet")
        await self._git(target, "remote", "add", "origin", source.url)
        if source.sparse:
            await self._git(target, "sparse-checkout", "set", "--cone", "--", *source.sparse)
        depth = [f"--depth={int(source.shallow)}"] if source.shallow else []
        fetch = ("fetch", "--quiet", "--no-tags", *depth, "origin", source.ref or "HEAD")
        await self._git(target, *fetch, seconds=_TIMEOUT_SECONDS)
        await self._git(target, "checkout", "--quiet", "--detach", "FETCH_HEAD")

        is_local = source.url.startswith("file:")
        # Git keeps a repository from elsewhere from naming this machine's as submodules.
        allowed = ("-c", "protocol.file.allow=always") if is_local else ()
        submodules = await self._submodules(target)
        for path in submodules:
            self._missing[target / path] = "its `update` setting in .gitmodules is `none`"
            update = "submodule", "update", "--quiet", "--init", "--recursive", "--", path
            try:
                await self._git(target, *allowed, *update, seconds=_TIMEOUT_SECONDS)
            except SetupError as error:
                if os.listdir(target / path):  # Half of it is there, such as all but a nested one.
                    raise
                self._missing[target / path] = str(error)
        if is_local and not self._scope.trial_is_confined:
            await self._replace_origin(source.url, target)
        elif not is_local:
            await self._git(target, *_NO_PUSH)
        if submodules:
            await self._git(target, "submodule", "foreach", "--recursive", "git", *_NO_PUSH)

    async def _replace_origin(self, url: str, target: Path) -> None:
        """A push would change the user's repository, so it goes to a copy."""
        from urllib.parse import unquote, urlsplit

        origin = self._folder.scratch("setup") / "origin.git"
        copy = "--bare", "--shared", "--origin=origin", unquote(urlsplit(url).path), str(origin)
        await self._git(target, "clone", "--quiet", *copy)
        await self._git(origin, "--git-dir=.", "config", "--remove-section", "remote.origin")
        await self._git(target, "remote", "set-url", "origin", origin.as_uri())

    async def _submodules(self, target: Path) -> dict[str, str]:
        found = submodules_in(await self._git(target, *LIST_INDEX))
        # A sparse checkout has no folder for one that it leaves out.
        return {path: commit for path, commit in found.items() if (target / path).is_dir()}
