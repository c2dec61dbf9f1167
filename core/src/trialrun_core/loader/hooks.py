"""Calling a plugin module's register function."""

import inspect
import linecache
import re
import traceback
from collections.abc import Callable
from difflib import get_close_matches
from types import ModuleType
from typing import Any

import pluggy

from trialrun_core.errors import PluginError
from trialrun_core.loader.checks import argument_count
from trialrun_core.loader.kinds import Kind
from trialrun_core.registry import CONTRACT_VERSION


class _Collector:
    def __init__(self) -> None:
        self.items: list[Any] = []

    def register(self, item: Any) -> None:
        self.items.append(item)


class _Manager(pluggy.PluginManager):
    """Takes the register function as it is, so that a plugin needs no decorator."""

    def __init__(self, hook: str) -> None:
        super().__init__("trialrun")
        self._wanted = hook

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        return {} if name == self._wanted else None


def _check_contract(needed: object) -> None:
    if not isinstance(needed, int):
        raise PluginError(f"TRIALRUN_CONTRACT must be a whole number, not {needed!r}")
    if needed > CONTRACT_VERSION:
        raise PluginError(
            f"it is built for plugin contract {needed}, and this Trialrun has {CONTRACT_VERSION}; "
            "upgrade Trialrun, or install an older version of the plugin"
        )


def import_plugin(run: Callable[[], ModuleType]) -> ModuleType:
    """One built for a newer contract tends to fail on an import, before it can say so."""
    try:
        return run()
    except Exception as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_name == "<module>":
                source = "".join(linecache.getlines(frame.f_code.co_filename))
                if found := re.search(r"^TRIALRUN_CONTRACT\b[^=\n]*= *([0-9]+)", source, re.M):
                    _check_contract(int(found[1]))
        raise


def collect(kind: Kind, module: ModuleType) -> list[Any]:
    """Return all that the module registers. If it raises midway, nothing is kept."""
    _check_contract(getattr(module, "TRIALRUN_CONTRACT", CONTRACT_VERSION))
    function = getattr(module, kind.hook, None)
    if not callable(function):
        near = get_close_matches(kind.hook, dir(module), n=1, cutoff=0.7)
        hint = f' (it has "{near[0]}")' if near else ""
        raise PluginError(f"it has no function {kind.hook}(registry){hint}")
    if argument_count(function, ("registry",)) is None:
        raise PluginError(f"{kind.hook} cannot be called as {kind.hook}(registry)")

    collector = _Collector()
    manager = _Manager(kind.hook)
    manager.register(module)
    hook = getattr(manager.hook, kind.hook)
    # pluggy passes arguments by name, and the author chooses the name.
    for returned in hook(**dict.fromkeys(hook.get_hookimpls()[0].argnames, collector)):
        if inspect.iscoroutine(returned):
            _finish(returned)
    if not collector.items:
        raise PluginError(f"{kind.hook} registered nothing; call registry.register(...) in it")
    return collector.items


def _finish(coroutine: Any) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    # On a thread, since the caller may be inside an event loop already.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, coroutine).result()
