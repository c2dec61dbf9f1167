"""What judging needs from its caller."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from trialrun_core import TokenUsage
from trialrun_core.context import EnvChanges
from trialrun_core.loader import Plugins


class JudgeHost(Protocol):
    """What asking a judge needs from its caller: plugins, a scratch folder and callbacks."""

    @property
    def plugins(self) -> Plugins: ...

    @property
    def scratch(self) -> Path: ...

    def redact(self, text: str, /) -> str: ...

    def on_usage(self, usage: TokenUsage, /) -> None:
        """Called for every model call, also when the judging then fails."""

    def on_rate_limit(self, seconds: float | None, /) -> None: ...

    def launcher(
        self, argv: Sequence[str], *, env: EnvChanges | None = None, visible: Sequence[Path] = ()
    ) -> Path: ...
