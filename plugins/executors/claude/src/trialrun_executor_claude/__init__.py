"""The `claude` executor: Claude Code, through the Claude Agent SDK."""

from trialrun_core import Executor, Registry
from trialrun_executor_claude.executor import ClaudeExecutor

__all__ = ["register_executors"]


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(ClaudeExecutor())
