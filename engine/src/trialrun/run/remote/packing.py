"""Gathering a run's files and settings once, and sending them to each worker."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trialrun.base.calling import blocking
from trialrun.base.git import LIST_INDEX, git_environment, submodules_in
from trialrun.base.process.janitor import TEMP_PREFIX
from trialrun.base.process.view import View
from trialrun.plan.model import Plan
from trialrun.plan.services import provider_of
from trialrun.run.remote.cargo import Cargo
from trialrun.run.remote.kit import KIND_NAMED, Kit, check_versions, installed_versions
from trialrun.run.remote.link import NO_TRIAL, Link
from trialrun.run.remote.places import INPUTS, REPOSITORIES, Places, local_repository
from trialrun.run.remote.transfer import send, walk
from trialrun.stages import judging
from trialrun.stages.judging.settings import settings_of
from trialrun.stages.workspace import files
from trialrun_core import TrialrunError
from trialrun_core.loader import kinds

_IN_TRIALS = (kinds.EXECUTOR, kinds.GRADER, kinds.PROVIDER, kinds.COMMAND)


class Packer:
    def __init__(self, plan: Plan, view: View) -> None:
        assert plan.backend
        self._plan, self._view, self._backend = plan, view, plan.backend
        self._planned = [one for each in plan.evals for one in each.stimuli if not one.skip_reason]
        plugins, inner = plan.configurer.plugins, plan.backend.inner
        self._given = [
            one
            for one in plugins.given
            if one.kind in _IN_TRIALS or (inner and inner.item in one.items)
        ]
        self._used = sorted(set(self._plugins_used()))
        self._versions = installed_versions()
        self._lock = asyncio.Lock()
        self._cargo: Cargo | None = None
        self._copies: Path | None = None

    def check(self, versions: Mapping[str, str]) -> None:
        """Raises `TrialrunError` if a worker with these packages would give other results."""
        installed = self._plan.configurer.plugins.installed
        own = {(one.kind.name, item.name) for one in self._given if one.path for item in one.items}
        named = {
            *self._used,
            *((kinds.PROVIDER.name, judging.provider_name(j)) for j in self._judges()),
        }
        entries = [e for kind, name in named - own for e in installed.named(KIND_NAMED[kind], name)]
        check_versions(self._versions, versions, {entry.package for entry in entries})

    async def send(self, link: Link, places: Places, upload: Sequence[Path]) -> None:
        async with self._lock:
            cargo = self._cargo = self._cargo or await blocking(self._gather)
        for path in upload:
            cargo.add(path)
        for name in cargo.paths():
            await send(link, NO_TRIAL, name, INPUTS + name)
        for name in list(cargo.on_the_way):
            target = places.of(os.readlink(name)) if os.path.islink(name) else None
            await send(link, NO_TRIAL, name, INPUTS + name, target=target)
        for name in walk(top := str(self._copies)) if self._copies else ():
            await send(link, NO_TRIAL, name, REPOSITORIES + name.removeprefix(top))

    def kit(self, places: Places, env: Mapping[str, str]) -> Kit:
        secrets, backend = self._plan.project.config.secrets, self._backend
        return Kit(
            given=tuple(
                (one.kind.name, places.of(one.path) if one.path else one.specifier)
                for one in self._given
            ),
            used=tuple(self._used),
            judges=tuple(self._judges()),
            backend=backend.inner.item.name if backend.inner else backend.info.worker_backend,
            backend_args=tuple(backend.info.worker_args),
            view=places.view(self._view),
            secret_names=secrets.names,
            not_secrets=secrets.allow,
            env=env,
        )

    def close(self) -> None:
        if self._copies:
            files.remove(self._copies)

    def _plugins_used(self) -> Iterator[tuple[str, str]]:
        for work in (one.work for one in self._planned):
            if self._plan.runs_agents:
                yield kinds.EXECUTOR.name, work.executor.name
                executor, configure = work.executor, self._plan.configurer.get
                agent = configure(kinds.EXECUTOR, executor.name, executor.config)
                if provider := provider_of(agent, work.item.model):
                    yield kinds.PROVIDER.name, provider
            if not work.item.run.skip_grade:
                yield from ((kinds.GRADER.name, one.type) for one in work.item.stimulus.graders)
        if self._backend.inner:
            yield kinds.BACKEND.name, self._backend.inner.item.name

    def _judges(self) -> list[judging.JudgeSettings]:
        asking = (one.work for one in self._planned if one.judge_calls or one.user_models)
        works = {work.item.eval_file_path: work for work in asking}
        return [settings_of(work) for work in works.values()]

    def _gather(self) -> Cargo:
        works = [one.work for one in self._planned]
        cargo = Cargo(frozenset().union(*{work.never_staged for work in works}))
        repositories = set()
        for work in works:
            cargo.add_work(work)
            if environment := work.item.stimulus.environment:
                repositories.add(local_repository(environment.git, work.spec_dir))
        for one in self._given:
            if one.path:
                cargo.add_program(one.path)
            for path in (*one.files, *one.needs):
                cargo.add(path)
        for source in sorted(filter(None, repositories)):
            self._copies = self._copies or Path(tempfile.mkdtemp(prefix=TEMP_PREFIX))
            _copy_repository(source, f"{self._copies}{source}")
        return cargo


def _copy_repository(source: str, target: str) -> None:
    """Its commits and refs, without its working files, hooks, or settings, which may hold keys."""
    env = git_environment()

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], env=env, capture_output=True, check=True)
        return os.fsdecode(done.stdout).removesuffix("\n")

    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    try:
        found = git("-C", source, "rev-parse", "--absolute-git-dir")
    except subprocess.CalledProcessError:
        return  # It is no repository, which each trial that needs it will say.
    copy = f"{target}/.git"
    try:
        files.remove(copy)
        mirror = "--mirror", "--origin=origin", "--dissociate", "--template="
        git("clone", "--quiet", *mirror, found, copy)
        # Or an agent's `git push` would overwrite the source, on a worker that can see it.
        git("--git-dir", copy, "config", "--remove-section", "remote.origin")
        top = os.path.join(source, git("-C", source, "rev-parse", "--show-cdup"))
        for path in submodules_in(git("-C", top, *LIST_INDEX)):
            if os.path.exists(os.path.join(top, path, ".git")):
                _copy_repository(os.path.join(top, path), f"{target}/{path}")
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip()
        raise TrialrunError(f"cannot copy the repository {source}: {said}") from None
