"""Which of the client's files a run's trials need."""

import os
from collections.abc import Iterator
from pathlib import Path

from trialrun.base.programs import modules_beside, relative_paths
from trialrun.inputs.project.skill_links import outward_links
from trialrun.inputs.spec.environments import Anchored
from trialrun.inputs.spec.golden import golden_paths
from trialrun.model.work import WorkItem
from trialrun.run.remote.transfer import walk
from trialrun_core import Environment

_MOST_LINKS = 40


class Cargo:
    """Real paths, and the links and folders that lead to them by the names that were given."""

    def __init__(self, skip: frozenset[str]) -> None:
        self.on_the_way: dict[str, None] = {}
        self._trees: set[str] = set()
        self._skip = skip

    def add_work(self, work: WorkItem) -> None:
        stimulus, folder = work.item.stimulus, work.spec_dir
        environment, grading = stimulus.environment or Environment(), stimulus.grading_environment
        self._follow(str(folder))
        staged = [file.src for file in (*environment.files, *(grading.files if grading else ()))]
        for name in (
            *staged,
            *work.grader_files,
            *(stimulus.attachments or ()),
            *golden_paths(stimulus),
        ):
            self.add(folder / name)
        for skill in work.skills:
            self.add(skill)
            for link in outward_links(skill):
                self.add(skill / link.name)
        for name in relative_paths(work.executor.config):
            self.add_program(folder / name)
        for name in relative_paths([entry.config for entry in stimulus.graders]):
            if os.path.isfile(folder / name):  # To most graders, `./` is the workspace.
                self.add_program(folder / name)
        for server in environment.mcp_servers.values():
            for word in (server.command, server.cwd, *server.args):
                if isinstance(word, Anchored):
                    self.add_program(Path(word))

    def add(self, path: Path) -> None:
        """One that is missing is left for the trial to report, as on this machine."""
        # Some readers drop `link/..` as text, and some let the system follow it.
        for form in {str(path), os.path.normpath(path)}:
            if os.path.exists(form):
                self._trees.add(self._follow(form))

    def add_program(self, path: Path) -> None:
        """Python brings the modules beside it that it imports."""
        self.add(path)
        for module in modules_beside(path):
            self.add(module)

    def paths(self) -> Iterator[str]:
        """All that lies in what was added, once. Parents come first."""
        for tree in sorted(self._trees):
            parents = list(map(str, Path(tree).parents))
            around = next((n for n, one in enumerate(parents) if one in self._trees), None)
            if around is None or not self._skip.isdisjoint([tree, *parents[:around]]):
                yield from walk(tree, self._skip)

    def _follow(self, path: str) -> str:
        """Like `realpath`, but it notes each step."""
        here, waiting, links = "/", path.split("/")[::-1], 0
        while waiting and links < _MOST_LINKS:
            step = os.path.normpath(os.path.join(here, waiting.pop()))
            if os.path.islink(step):
                target, links = os.readlink(step), links + 1
                here = "/" if os.path.isabs(target) else here
                waiting += target.split("/")[::-1]
                self.on_the_way[step] = None
            else:
                here = step
                if os.path.isdir(step):
                    self.on_the_way[step] = None
        return here
