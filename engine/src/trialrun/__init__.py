"""Trialrun evaluates AI agents by what they did."""

from trialrun.base.version import VERSION as __version__

TYPE_CHECKING = False  # Importing `typing` would be a third of the cost of `--version`.
if TYPE_CHECKING:
    from trialrun.api import EvalKeywords, evaluate, regrade, resume
    from trialrun.cli.app import run_command
    from trialrun.cli.designed import experiment_command
    from trialrun.record import open_run
    from trialrun.run.result import RunResult

__all__ = [
    "EvalKeywords",
    "RunResult",
    "__version__",
    "evaluate",
    "experiment_command",
    "open_run",
    "regrade",
    "resume",
    "run_command",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'trialrun' has no attribute {name!r}")
    if name == "open_run":  # Reading a run needs none of what runs one.
        from trialrun.record import open_run

        return open_run
    if name == "run_command":
        from trialrun.cli.app import run_command

        return run_command
    if name == "experiment_command":
        from trialrun.cli.designed import experiment_command

        return experiment_command
    from trialrun import api

    return getattr(api, name)
