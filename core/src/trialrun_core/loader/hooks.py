"""Calling the hooks that a plugin module implements."""

import inspect
import linecache
import re
import traceback
from collections.abc import Callable
from difflib import get_close_matches
from types import ModuleType
from typing import Any

import pluggy

from trialrun_core import hookspecs
from trialrun_core.errors import PluginError
from trialrun_core.loader.checks import argument_count
from trialrun_core.loader.kinds import Kind
from trialrun_core.registry import CONTRACT_VERSION


class _Collector:
    def __init__(self) -> None:
        self.items: list[Any] = []

    def register(self, item: Any) -> None:
        self.items.append(item)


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


class Hooks(pluggy.PluginManager):
    """The hookspecs, and the modules that one command has loaded."""

    def __init__(self) -> None:
        super().__init__(hookspecs.PROJECT)
        self.add_hookspecs(hookspecs)

    def collect(self, kind: Kind, module: ModuleType) -> list[Any]:
        """Return all that the module registers. If it raises midway, nothing is kept."""
        _check_contract(getattr(module, "TRIALRUN_CONTRACT", CONTRACT_VERSION))
        self._adopt(module)
        collector, others = _Collector(), self.get_plugins() - {module}
        hook = self.subset_hook_caller(kind.hook, remove_plugins=others)
        unmarked = getattr(module, kind.hook, None)
        if not callable(unmarked) or self.parse_hookimpl_opts(module, kind.hook) is not None:
            if not hook.get_hookimpls():
                near = get_close_matches(kind.hook, dir(module), n=1, cutoff=0.7)
                hint = f' (it has "{near[0]}")' if near else ""
                raise PluginError(f"it has no function {kind.hook}(registry){hint}")
            extra = []
        elif argument_count(unmarked, ("registry",)) is None:
            raise PluginError(f"{kind.hook} cannot be called as {kind.hook}(registry)")
        else:  # pluggy passes arguments by name, and an unmarked function chooses its own.
            extra = [lambda registry: unmarked(registry)]

        for returned in hook.call_extra(extra, {"registry": collector}):
            settled(returned)
        if not collector.items:
            raise PluginError(f"{kind.hook} registered nothing; call registry.register(...) in it")
        return collector.items

    def _adopt(self, module: ModuleType) -> None:
        """Check the module's marked functions against the hookspecs, and make them callable."""
        self.unregister(name=module.__name__)  # A local file is run once for each kind.
        try:
            self.register(module)
            self.check_pending()
        except pluggy.PluginValidationError as error:
            self.unregister(name=module.__name__)
            problem = re.sub(r" in plugin <.*", "", "; ".join(str(error).splitlines()))
            raise PluginError(f"{problem}; see trialrun_core.hookspecs") from None


def settled(returned: Any) -> Any:
    """What a plugin's function came to, whether it is sync or async."""
    if not inspect.iscoroutine(returned):
        return returned
    import asyncio  # Late, since `lint` needs no event loop otherwise.
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:  # The caller may be inside an event loop.
        return pool.submit(asyncio.run, returned).result()
