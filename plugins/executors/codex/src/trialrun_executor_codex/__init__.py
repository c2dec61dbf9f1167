"""The `codex` executor: OpenAI's Codex, through its Python SDK."""

from trialrun_core import Executor, Registry
from trialrun_executor_codex.executor import CodexExecutor

__all__ = ["register_executors"]


def register_executors(registry: Registry[Executor]) -> None:
    registry.register(CodexExecutor())
