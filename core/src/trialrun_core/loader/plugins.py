"""The plugins of one run: those given by specifier, and installed ones on demand."""

import importlib
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from trialrun_core.diagnostics import Diagnostic
from trialrun_core.errors import PluginError
from trialrun_core.loader.checks import check_item
from trialrun_core.loader.hooks import Hooks, import_plugin
from trialrun_core.loader.installed import Entry, Installed
from trialrun_core.loader.kinds import BRIDGE, Kind
from trialrun_core.loader.local import import_path


class PluginNotFound(PluginError):
    def __init__(self, message: str, *, installable: bool = False) -> None:
        super().__init__(message)
        self.installable = installable
        """The name is known, and the message says how to install it."""


@dataclass(frozen=True, eq=False)
class Loaded:
    kind: Kind
    specifier: str
    items: tuple[Any, ...]
    module: str
    path: Path | None = None
    """Set if it came from a local path."""
    files: tuple[Path, ...] = ()
    needs: tuple[Path, ...] = ()
    """These two are a bridge's, as in `Bridged`."""


class Plugins:
    def __init__(self, install_command: Callable[[Kind, str], str | None] | None = None) -> None:
        self.installed = Installed()
        self.hooks = Hooks()
        """`hooks.hook.NAME(...)` calls a hook in every module that has been loaded."""
        self.notices: list[Diagnostic] = []
        self.given: list[Loaded] = []
        """What `load` has loaded, in order."""
        self._install_command = install_command
        self._modules: dict[tuple[Kind, str], Loaded] = {}
        self._named: dict[tuple[Kind, str], tuple[Any, Loaded]] = {}

    def load(self, kind: Kind, specifier: str, base: Path) -> list[Loaded]:
        """Load an entry-point name, a distribution, a module, or a path from `base`."""
        found = self._resolve(kind, specifier, base)
        for loaded in found:
            if loaded in self.given:
                same = f' (as "{loaded.specifier}")' if loaded.specifier != specifier else ""
                message = f'{kind.label} plugin "{specifier}" was given already{same}'
                self._notice("duplicate-plugin", f"{message}; it loads once")
            else:
                if kind.named:
                    self._claim_names(loaded)
                self.given.append(loaded)
        return found

    def add(self, kind: Kind, item: Any) -> None:
        """Use an item that is already made, in place of any other of its name."""
        check_item(kind, item)
        self._named[kind, item.name] = item, Loaded(kind, item.name, (item,), type(item).__module__)

    def get(self, kind: Kind, name: str) -> Any:
        """The item of that name. An installed one is imported now."""
        if (kind, name) not in self._named:
            loaded = self.by_entry(kind, name)
            item = next((one for one in loaded.items if getattr(one, "name", None) == name), None)
            if item is None:
                raise PluginError(
                    f'{kind.label} "{name}": its entry point leads to {loaded.module}, '
                    f"which registers no {kind.label} of that name"
                )
            self._named[kind, name] = item, loaded
        return self._named[kind, name][0]

    def by_entry(self, kind: Kind, name: str) -> Loaded:
        entries = self.installed.named(kind, name)
        if not entries:
            raise self._not_found(kind, name)
        if len(entries) > 1:
            packages = " and ".join(sorted(entry.package for entry in entries))
            raise PluginError(f'{kind.label} "{name}" is claimed by {packages}; uninstall one')
        return self.load_entry(kind, entries[0])

    def load_entry(self, kind: Kind, entry: Entry) -> Loaded:
        return self._import(kind, entry.name, entry.module)

    def names(self, kind: Kind) -> list[str]:
        given = {name for owner, name in self._named if owner is kind}
        return sorted(given | {entry.name for entry in self.installed.entries(kind)})

    def close(self) -> None:
        """Let the bridges end what they started. It may block."""
        for (kind, _), (item, _) in list(self._named.items()):
            if kind is BRIDGE and (close := BRIDGE.method(item, "close")):
                close()

    def _resolve(self, kind: Kind, specifier: str, base: Path) -> list[Loaded]:
        written = specifier.removeprefix("file://").removeprefix("file:")
        path = Path(os.path.normpath(base.absolute() / os.path.expanduser(written)))
        if not (written.startswith(".") or written.endswith(".py") or "/" in written):
            if self.installed.named(kind, specifier):
                return [self.by_entry(kind, specifier)]
            if entries := self.installed.from_package(kind, specifier):
                modules = dict.fromkeys(entry.module for entry in entries)
                return [self._import(kind, specifier, module) for module in modules]
            if not (path / "__init__.py").is_file():
                if _is_module(specifier):
                    return [self._import(kind, specifier, specifier)]
                if bridged := self._bridged(kind, specifier, base, path):
                    return [bridged]
                if not path.is_dir():
                    raise self._not_found(kind, specifier, f", package, module or path {path}")
        elif bridged := self._bridged(kind, specifier, base, path):
            return [bridged]
        return [self._import_local(kind, specifier, path)]

    def _bridged(self, kind: Kind, specifier: str, base: Path, path: Path) -> Loaded | None:
        if path.suffix == ".py" or (path / "__init__.py").is_file():
            return None
        from trialrun_core.bridge import BridgeContext

        ctx = BridgeContext(kind=kind.name, specifier=specifier, base=base.absolute(), path=path)
        where = f'{kind.label} plugin "{specifier}"'
        for name in self.names(BRIDGE):
            with _loading(where):
                if found := self.get(BRIDGE, name).load(ctx):
                    for item in found.items:
                        check_item(kind, item)
                    items, more = tuple(found.items), (tuple(found.files), tuple(found.needs))
                    loaded = Loaded(kind, specifier, items, name, found.path, *more)
                    return self._modules.setdefault((kind, str(found.path)), loaded)
        return None

    def _import_local(self, kind: Kind, specifier: str, path: Path) -> Loaded:
        where = f'{kind.label} plugin "{specifier}"'
        if not path.exists():
            raise PluginNotFound(f"{where}: there is no {path}")
        path = path.resolve()
        path = path.parent if path.name == "__init__.py" else path
        file = path / "__init__.py" if path.is_dir() else path
        if file.is_file() and file.suffix != ".py":
            raise PluginError(f"{where}: it is not Python, and no installed bridge takes it")
        if not file.is_file():
            raise PluginError(f"{where}: there is no {file}; name a .py file or a package folder")
        return self._register(kind, specifier, lambda: import_path(path), file, path)

    def _import(self, kind: Kind, specifier: str, module: str) -> Loaded:
        return self._register(kind, specifier, lambda: importlib.import_module(module))

    def _register(
        self,
        kind: Kind,
        specifier: str,
        run: Callable[[], ModuleType],
        file: Path | None = None,
        path: Path | None = None,
    ) -> Loaded:
        """A plugin is known by its file, so that every spelling of it comes to the same one."""
        where = f'{kind.label} plugin "{specifier}"'
        if file and (kind, str(file)) in self._modules:
            return self._modules[kind, str(file)]
        with _loading(where):
            module = import_plugin(run)
            key = kind, os.path.realpath(module.__file__) if module.__file__ else module.__name__
            if key not in self._modules:
                items = self.hooks.collect(kind, module)
                for warning in [text for item in items for text in check_item(kind, item)]:
                    self._notice("plugin-method-typo", f"{where}: {warning}")
                self._modules[key] = Loaded(kind, specifier, tuple(items), module.__name__, path)
        return self._modules[key]

    def _claim_names(self, loaded: Loaded) -> None:
        kind, claims = loaded.kind, {}
        for item in loaded.items:
            what = f'{kind.label} "{item.name}"'
            if item.name in claims:
                raise PluginError(f'{what} is registered twice by "{loaded.specifier}"')
            _, holder = self._named.get((kind, item.name), (None, loaded))
            entries = self.installed.named(kind, item.name)
            rivals = [entry.package for entry in entries if entry.module != loaded.module]
            if holder is not loaded and bool(holder.path) == bool(loaded.path):
                both = f'"{holder.specifier}" and "{loaded.specifier}"'
                raise PluginError(f"{what} is claimed by {both}; rename or drop one")
            if holder is not loaded and holder.path:
                continue
            if loaded.path and (rivals or holder is not loaded):
                rival = rivals[0] if rivals else holder.specifier
                self._notice("plugin-override", f"{what} from {loaded.path} overrides {rival}")
            elif rivals:
                both = f'"{loaded.specifier}" and {rivals[0]}'
                raise PluginError(f"{what} is claimed by {both}; rename or uninstall one")
            claims[item.name] = item
        self._named |= {(kind, name): (item, loaded) for name, item in claims.items()}

    def _not_found(self, kind: Kind, name: str, also_tried: str = "") -> PluginNotFound:
        if self._install_command and (command := self._install_command(kind, name)):
            message = f'{kind.label} "{name}" is not installed; install it with: {command}'
            return PluginNotFound(message, installable=True)
        near = get_close_matches(name, self.names(kind), n=1)
        hint = f'did you mean "{near[0]}"?' if near else '"trialrun plugins" lists what there is'
        return PluginNotFound(f'no {kind.label} "{name}"{also_tried}; {hint}')

    def _notice(self, code: str, message: str) -> None:
        self.notices.append(Diagnostic(severity="warning", code=code, message=message))


@contextmanager
def _loading(where: str) -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise PluginError(f"{where}: {error}") from error
    except (Exception, SystemExit) as error:
        raise PluginError(f"{where} failed to load: {describe_exception(error)}") from error


def _is_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def describe_exception(error: BaseException) -> str:
    """One line on an unexpected error in a plugin, with the place that raised it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    frames_in_files = [frame for frame in frames if not frame.filename.startswith("<")]
    if isinstance(error, SyntaxError) or not frames_in_files:
        return text
    return f"{text} ({frames_in_files[-1].filename}:{frames_in_files[-1].lineno})"
