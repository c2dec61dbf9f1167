"""What a stimulus cannot have if its workspace is a container."""

import os
from collections.abc import Sequence
from pathlib import Path

from trialrun.inputs.documents.site import Site
from trialrun.inputs.plugins import Configured
from trialrun_core import Stimulus

CODE = "container-unsupported"


def check_container(
    stimulus: Stimulus, graders: Sequence[Configured], site: Site, folder: Path
) -> None:
    environment, grading = stimulus.environment, stimulus.grading_environment
    separate = grading and grading.container
    if not (environment and environment.container):
        if separate:
            site.error(CODE, "grading_environment.container needs an environment.container too")
        return
    for one in stimulus.containers:
        for name in filter(None, (None if one.image else one.build, one.compose)):
            if not os.path.exists(path := os.path.normpath(folder / name)):
                hint = "paths resolve from the spec's folder"
                site.error("environment-file-not-found", f"there is no {path}", hint)
    if environment.git:
        hint = "clone the repository in the Dockerfile, or in a setup command"
        site.error(CODE, "environment.git cannot be used with a container", hint)
    for grader in graders:
        name, hint = grader.item.name, "check the container's files with run-command"
        if "diff" in (grader.info.reads or ()):
            site.error(CODE, f'grader "{name}" reads the diff, and a container has none', hint)
        elif grader.may_read_workspace and "container" not in getattr(grader.item, "supports", ()):
            message = f'grader "{name}" may use the workspace, and does not support a container'
            site.error(CODE, message, hint)
        elif separate and grader.info.command:
            message = f'grader "{name}" runs in the agent\'s container, not in the grading one'
            site.error(CODE, message, "remove grading_environment.container")
