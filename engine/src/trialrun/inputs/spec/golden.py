"""A stimulus's reference answers."""

from pathlib import Path

from trialrun_core import Stimulus, TrialrunError
from trialrun_core.spec import GoldenScript

MAX_PATCH_BYTES = 5_000_000


def golden_paths(stimulus: Stimulus) -> list[str]:
    """Files and folders."""
    sources = stimulus.golden_patch, stimulus.golden_trajectory, stimulus.golden_custom_metrics
    files = [source.path for source in sources if source and source.path]
    return [*files, *(script.src for script in golden_scripts(stimulus))]


def golden_scripts(stimulus: Stimulus) -> list[GoldenScript]:
    scripts = stimulus.golden_script, *(step.golden_script for step in stimulus.steps or ())
    return [*filter(None, scripts)]


def read_golden_file(spec_dir: Path, name: str, limit: int) -> bytes:
    path = (spec_dir / name).resolve()
    if not path.is_relative_to(spec_dir.resolve()):
        raise TrialrunError(f'"{name}" leads outside the spec\'s folder; move it into {spec_dir}')
    if not path.is_file():
        raise TrialrunError(f"there is no file {path}")
    if path.stat().st_size > limit:
        raise TrialrunError(f"{path} is over the limit of {limit:,} bytes")
    return path.read_bytes()


def read_golden_patch(stimulus: Stimulus, spec_dir: Path) -> str | None:
    source = stimulus.golden_patch
    if source and source.path:
        data = read_golden_file(spec_dir, source.path, MAX_PATCH_BYTES)
        return data.decode("utf-8-sig", errors="replace")
    if source and len((source.inline or "").encode()) > MAX_PATCH_BYTES:
        raise TrialrunError(f"golden_patch is over the limit of {MAX_PATCH_BYTES:,} bytes")
    return source.inline if source else None
