"""Checks of `steps` and `golden_script`, which only a container can serve."""

from pathlib import Path

from trialrun.inputs.documents.codes import LOAD_ERROR
from trialrun.inputs.documents.site import Site
from trialrun.inputs.spec.file_checks import must_exist
from trialrun_core import Stimulus

_NOT_WITH_STEPS = (
    *("turns", "user", "attachments", "stop_when"),
    *("golden_patch", "golden_command", "golden_script"),
)


def check_steps(stimulus: Stimulus, site: Site, folder: Path) -> None:
    has_container = stimulus.environment and stimulus.environment.container
    for key in ("steps", "golden_script"):
        if getattr(stimulus, key) and not has_container:
            site.at(key).error(LOAD_ERROR, "needs environment.container")
    if script := stimulus.golden_script:
        must_exist(folder / script.src, site.at("golden_script", "src"))
    for key in _NOT_WITH_STEPS if stimulus.steps else ():
        if getattr(stimulus, key):
            site.at(key).error(LOAD_ERROR, 'cannot be used with "steps"')
    for index, step in enumerate(stimulus.steps or ()):
        here = site.at("steps", index)
        if step.golden_script:
            must_exist(folder / step.golden_script.src, here.at("golden_script", "src"))
        for number, file in enumerate(step.files):
            must_exist(folder / file.src, here.at("files", number, "src"))
            if file.dest_root == "assets":
                message = "a step's files always go into the working folder"
                here.at("files", number, "dest_root").error(LOAD_ERROR, message, "remove it")
