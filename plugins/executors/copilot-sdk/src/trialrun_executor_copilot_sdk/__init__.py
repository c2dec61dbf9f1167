"""GitHub Copilot as an agent, and a reader of its session logs."""

from trialrun_core import Executor, Registry
from trialrun_executor_copilot_sdk.executor import Copilot

__all__ = ["register_executors"]


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(Copilot("copilot-sdk"))
    # `trialrun grade` finds a log's reader by its `sessionKind`.
    registry.register(Copilot("copilot-cli"))
