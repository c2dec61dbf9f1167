"""Loading one module in one role."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from trialrun_bridge_javascript.executor import Executor
from trialrun_bridge_javascript.grader import Grader
from trialrun_bridge_javascript.host import Host, Remote
from trialrun_bridge_javascript.node import NodeError
from trialrun_bridge_javascript.reporter import Reporter
from trialrun_core import PluginError
from trialrun_core.bridge import Bridged
from trialrun_core.eval_provider import EvalProviderContext


class EvalProvider:
    def __init__(self, remote: Remote) -> None:
        self._remote, self.name = remote, remote.about["name"]

    def provide(self, ctx: EvalProviderContext) -> Any:
        given = {"path": str(ctx.path), "tags": ctx.tags, "tagsExclude": ctx.tags_exclude}
        try:
            return self._remote.call("provide", {key: one for key, one in given.items() if one})
        except NodeError as error:
            raise PluginError(
                f'eval provider "{self.name}" failed on {ctx.path}: {error}'
            ) from None


_STAND_INS: dict[str, Callable[[Remote], Any]] = {
    "executor": Executor,
    "grader": Grader,
    "reporter": Reporter,
    "eval_provider": EvalProvider,
}


def load(host: Host, kind: str, target: str, base: Path) -> Bridged:
    try:
        found = host.load(kind, target, base)
    except NodeError as error:
        raise PluginError(str(error)) from None
    return Bridged(
        items=[_STAND_INS[kind](Remote(host, about)) for about in found["items"]],
        path=Path(found["path"]),
        files=[*map(Path, found["files"])],
        needs=[*map(Path, found["needs"])],
    )
