"""A spec's `depends_on`: the files that its results rest on, beyond those that it stages."""

import os
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from trialrun.base.globs import fixed_prefix, is_glob, matcher
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.spec.loading import LoadedSpec

# These change with no change of substance.
_NOISE = (".git", "__pycache__")


class Dependency:
    """One entry. Making or using it raises ValueError if it is a glob that cannot be matched."""

    def __init__(self, written: str, folder: Path) -> None:
        self.written = written
        self.is_glob = is_glob(written) and not os.path.lexists(folder / written)
        self._matches: Callable[[str], bool] = lambda _path: True
        if self.is_glob:
            if written.startswith("!") and not written.startswith("!("):
                raise ValueError('an entry cannot start with "!"; list what is read')
            written = os.path.normpath(written)
            prefix = fixed_prefix(written)
            self._matches, written = matcher(written.removeprefix(prefix)), prefix
        self.root = Path(os.path.normpath(folder / os.path.expanduser(written)))

    def covers(self, file: Path) -> bool:
        """Whether it names a file, which need not exist, or a folder above it."""
        root = self.root.resolve()
        if not file.is_relative_to(root):
            return root.is_relative_to(file)  # A submodule shows as one path.
        return self._names(file.relative_to(root))

    def files(self, skip: Container[str] = ()) -> Iterator[Path]:
        """Links are followed, as a program would follow them. `skip` holds real paths."""
        if self.root.is_file():
            yield self.root
        seen = set()
        for folder, folders, names in os.walk(self.root, followlinks=True):
            real = os.path.realpath(folder)
            is_ours = real in skip or {"run.json", "sources"} <= {*names, *folders}
            if real in seen or (is_ours and folder != str(self.root)):
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(set(folders) - set(_NOISE))
            paths = (Path(folder, name) for name in sorted(names) if name not in _NOISE)
            yield from (path for path in paths if self._names(path.relative_to(self.root)))

    def _names(self, inside: Path) -> bool:
        return not self.is_glob or any(map(self._matches, map(str, (inside, *inside.parents[:-1]))))


def dependencies_of(loaded: LoadedSpec) -> list[Dependency]:
    """Entries that cannot be used are left out, and become errors of the spec."""
    found = []
    for index, written in enumerate(loaded.spec.depends_on or ()):
        try:
            found.append(Dependency(written, loaded.path.parent))
        except ValueError as error:
            loaded.site.at("depends_on", index).error("depends-on-invalid", str(error))
    return found


def check_dependencies(loaded: LoadedSpec) -> None:
    written = loaded.spec.depends_on or ()
    for one in dependencies_of(loaded):
        site = loaded.site.at("depends_on", written.index(one.written))
        try:
            if not (any(one.files()) if one.is_glob else one.root.exists()):
                message = f'"{one.written}" matches no file'
                site.warn("depends-on-not-found", message, "paths resolve from the spec's folder")
        except ValueError as error:
            site.error("depends-on-invalid", str(error))


def files_depended_on(loaded: LoadedSpec, skip: Container[str]) -> list[Path]:
    """Never the spec itself, since an edit to one stimulus must not touch the others."""
    found = {file for one in dependencies_of(loaded) for file in one.files(skip)}
    return sorted(found - {loaded.path, sidecar_of(loaded.path)})
