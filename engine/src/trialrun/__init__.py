"""Trialrun evaluates AI agents by what they did."""

from trialrun.base.version import VERSION as __version__

TYPE_CHECKING = False  # Importing `typing` would be a third of the cost of `--version`.
if TYPE_CHECKING:
    from trialrun.api import evaluate, resume
    from trialrun.run.result import RunResult

__all__ = ["RunResult", "__version__", "evaluate", "resume"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'trialrun' has no attribute {name!r}")
    from trialrun import api

    return getattr(api, name)
