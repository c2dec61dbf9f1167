"""Runs plugins that were written for Vally. No Node starts until one is named."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from trialrun_core import PluginError, Registry, hookimpl
from trialrun_core.bridge import Bridge, BridgeContext, Bridged

if TYPE_CHECKING:
    from trialrun_bridge_javascript.host import Host

_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_KINDS = ("executor", "grader", "reporter", "eval_provider")


class JavaScript:
    name = "javascript"

    def __init__(self) -> None:
        self._host: Host | None = None

    def load(self, ctx: BridgeContext) -> Bridged | None:
        if not (target := _target(ctx)):
            return None
        if ctx.kind not in _KINDS:
            raise PluginError(
                "only executors, graders, reporters and eval providers can be JavaScript; "
                "see docs/plugins.md to write this one in Python"
            )
        from trialrun_bridge_javascript.host import Host
        from trialrun_bridge_javascript.loading import load

        self._host = self._host or Host()
        return load(self._host, ctx.kind, target, ctx.base)

    def close(self) -> None:
        if self._host:
            self._host.close()


def _target(ctx: BridgeContext) -> str | None:
    """An absolute path or a package's name, if the specifier means JavaScript."""
    name, path = ctx.specifier, ctx.path
    if not name.startswith((".", "/", "~", "file:")):
        package = "/".join(name.split("/")[: 2 if name.startswith("@") else 1])
        folders = [one / "node_modules" for one in (ctx.base, *ctx.base.parents)]
        folders += map(Path, filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)))
        if package and any(os.path.isdir(folder / package) for folder in folders):
            return name
        if name.startswith("@") and not path.exists():
            raise PluginError(f"no node_modules from {ctx.base} up has it; run npm install")
    if path.is_dir():
        entries = ("package.json", *(f"index{suffix}" for suffix in _SUFFIXES))
        return str(path) if any((path / one).is_file() for one in entries) else None
    return str(path) if path.suffix in _SUFFIXES and path.is_file() else None


@hookimpl
def register_bridges(registry: Registry[Bridge]) -> None:
    registry.register(JavaScript())
