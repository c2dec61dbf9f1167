"""Checks of the files that a spec names."""

import os
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote, urlsplit

from trialrun.inputs.documents.site import Site
from trialrun_core import Environment, Stimulus
from trialrun_core.environment import GitWorktree, GradingEnvironment


def check_environment(environment: Environment, site: Site, folder: Path, *, strict: bool) -> None:
    for index, file in enumerate(environment.files):
        must_exist(folder / file.src, site.at("files", index, "src"), strict=strict)
    # Only a warning: the repository is often checked out just before a run.
    if isinstance(environment.git, GitWorktree) and not (folder / environment.git.source).is_dir():
        message = f"there is no {os.path.normpath(folder / environment.git.source)}"
        site.at("git", "source").warn("environment-git-source-not-found", message)


def check_grading_sources(grading: GradingEnvironment, site: Site, folder: Path) -> None:
    for index, file in enumerate(grading.files):
        must_exist(folder / file.src, site.at("files", index, "src"))
        if file.dest_root is not None:
            message = "grading files always go into the workspace"
            site.at("files", index, "dest_root").error("eval-load-error", message, "remove it")


def must_exist(path: Path, site: Site, *, strict: bool = True) -> None:
    if not os.path.exists(path):
        message = f"there is no {os.path.normpath(path)}"
        report = site.error if strict else site.warn
        report("environment-file-not-found", message, "paths resolve from the spec's folder")


def check_attachments(stimulus: Stimulus, site: Site, folder: Path) -> None:
    for index, name in enumerate(stimulus.attachments or ()):
        path, here = os.path.normpath(folder / name), site.at("attachments", index)
        if not os.path.exists(path):
            here.error("attachment-file-not-found", f"there is no {path}")
        elif not os.path.isfile(path):
            here.error("attachment-file-not-a-file", f"{path} is not a regular file")
        elif not os.access(path, os.R_OK):
            here.error("attachment-file-not-readable", f"{path} is not readable")


def check_grading_files(stimulus: Stimulus, site: Site, folder: Path) -> None:
    """On a resolved stimulus: grading files must neither collide nor reach the agent."""
    files = stimulus.grading_environment.files if stimulus.grading_environment else ()
    site = site.at("grading_environment")
    for first, second in combinations(files, 2):
        if _overlap(Path(first.dest.lower()), Path(second.dest.lower())):
            message = f'the dests "{first.dest}" and "{second.dest}" overlap'
            site.error("grading-file-dest-overlap", message)

    environment = stimulus.environment or Environment()
    visible = [file.src for file in environment.files] + list(stimulus.attachments or ())
    if isinstance(environment.git, GitWorktree):
        visible.append(environment.git.source)
    elif environment.git and environment.git.url.startswith("file://"):
        visible.append(unquote(urlsplit(environment.git.url).path))
    for file in files:
        source = (folder / file.src).resolve()
        seen = [name for name in visible if _overlap(source, (folder / name).resolve())]
        # Inside a skill is fine, since such files are left out when the skill is staged.
        seen += [
            s for s in environment.skills or () if (folder / s).resolve().is_relative_to(source)
        ]
        if seen:
            message = f'the agent would see "{file.src}" through "{seen[0]}"'
            site.error("grading-file-src-agent-visible", message, "move it somewhere apart")


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)
