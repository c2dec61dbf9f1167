"""Importing a plugin from a file or a package folder."""

import hashlib
import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

_folders: list[str] = []  # Mirrors what we have added to sys.path, which is process-wide too.


def import_path(path: Path) -> ModuleType:
    """Run a `.py` file, or a folder's `__init__.py`, under a name that no other file has."""
    file = path / "__init__.py" if path.is_dir() else path
    folder = str(path.parent)
    parent = f"_trialrun_local_{hashlib.sha256(folder.encode()).hexdigest()[:12]}"
    if parent not in sys.modules:  # A parent package makes `from . import neighbour` work.
        package = module_from_spec(ModuleSpec(parent, None, is_package=True))
        package.__path__ = [folder]
        sys.modules[parent] = package
    spec = spec_from_file_location(f"{parent}.{path.stem.replace('.', '_')}", file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = sys.modules[spec.name] = module_from_spec(spec)

    _forget_namesakes(path.parent)
    importlib.invalidate_caches()
    sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(folder)
        # Imports inside functions come later. Last place keeps it from hiding other packages.
        if folder not in sys.path:
            sys.path.append(folder)
            _folders.append(folder)
    return module


def _forget_namesakes(folder: Path) -> None:
    """Let this plugin have its own `helpers.py`, though another plugin's was imported."""
    others = [other for other in _folders if other != str(folder)]
    if not others:
        return
    own = {entry.stem for entry in folder.iterdir() if entry.suffix == ".py" or entry.is_dir()}
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if top in own:
            file = Path(getattr(module, "__file__", None) or "")
            homes = [Path(other, top) for other in others]
            if any(file.is_relative_to(home) or file == home.with_suffix(".py") for home in homes):
                del sys.modules[name]
