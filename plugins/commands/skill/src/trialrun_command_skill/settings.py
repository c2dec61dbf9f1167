"""The command's own flags, as the run folder keeps them for `resume`."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from trialrun_core.models import Model

_Absolute = Annotated[Path, AfterValidator(lambda path: Path(os.path.abspath(path)))]


class Settings(Model):
    against: str | None = None
    commit: str | None = None
    """What `against` stood for when the run began."""
    as_json: bool = False
    files: tuple[_Absolute, ...] = ()
    skill_dir: _Absolute | None = None
