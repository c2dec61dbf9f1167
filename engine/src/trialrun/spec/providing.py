"""Loading specs from files, or through an eval provider."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.plugins import first_party_names
from trialrun.project import Project
from trialrun.project.discovery import expand_paths
from trialrun.project.tags import TagFilter, Values
from trialrun.spec.codes import LOAD_ERROR
from trialrun.spec.document import MAX_BYTES, Document, DocumentError, Key
from trialrun.spec.loading import LoadedSpec, load_data, load_spec
from trialrun_core import Location, PluginError, TrialrunError
from trialrun_core.eval_provider import Keys, ProvidedSpec
from trialrun_core.loader import Plugins, describe_exception, kinds

Origin = Callable[[Keys], tuple[Keys, Location]]


class _YamlFile:
    def __init__(self, document: Document) -> None:
        self._document, self.data = document, document.data()
        self._places: dict[Keys, Location] = {}

    def locate(self, keys: Keys) -> Location:
        if keys not in self._places:
            self._places[keys] = self._document.find(keys, {"environment": "agent_environment"})[1]
        return self._places[keys]


@dataclass
class _Context:
    path: Path
    tags: Values
    tags_exclude: Values
    inputs: list[Path] = field(default_factory=list)
    yaml_sources: dict[Path, bytes] = field(default_factory=dict)

    def depend_on(self, path: Path) -> None:
        self.inputs.append(Path(os.path.abspath(path)))

    def read(self, path: Path) -> bytes:
        self.depend_on(path)
        place = Location(file=os.path.abspath(path))
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise DocumentError(f"cannot read it: {error.strerror}", place) from None
        if len(content) > MAX_BYTES:
            raise DocumentError(f"it is over the limit of {MAX_BYTES >> 20} MiB; split it", place)
        return content

    def read_yaml(self, path: Path) -> _YamlFile:
        path = Path(os.path.abspath(path))
        self.yaml_sources[path] = self.read(path)
        return _YamlFile(Document(path, self.yaml_sources[path]))


class _ProvidedDocument(Document):
    def __init__(self, path: Path, source: bytes, origin: Origin | None) -> None:
        super().__init__(path)
        self.source, self._origin = source, origin

    def find(self, path: Sequence[Key], spellings: dict[str, str]) -> tuple[list[Key], Location]:
        if self._origin is None:
            return super().find(path, spellings)
        keys, location = self._origin(tuple(path))
        return list(keys), location


@dataclass(frozen=True)
class _Answer:
    text: str
    """The spec as JSON, since loading changes the data that it is given."""
    document: Document
    inputs: list[Path]


class SpecLoader:
    def __init__(
        self,
        plugins: Plugins,
        project: Project,
        eval_plugin: str | None,
        plugin_base: Path,
        tags: TagFilter | None = None,
    ) -> None:
        """`eval_plugin` is the flag, which replaces the project file's choice."""
        self._plugins, self._tags = plugins, tags or TagFilter()
        self._provider = _choose(plugins, project, eval_plugin, plugin_base)
        self._answers: dict[Path, list[_Answer] | None] = {}

    def load(self, path: Path, project: Project, params: Mapping[str, str]) -> list[LoadedSpec]:
        """The specs that a file or folder stands for. Raises `TrialrunError` if a provider fails;
        problems within a spec are in its diagnostics."""
        if self._provider and path not in self._answers:
            self._answers[path] = self._ask(path)
        if answers := self._answers.get(path):
            return [_load_answer(one, project, params) for one in answers]
        if path.is_dir():
            inside = expand_paths([path], project)
            return [loaded for one in inside for loaded in self.load(one, project, params)]
        loaded = load_spec(path, project, params)
        self._refuse_template(loaded)
        return [loaded]

    def _refuse_template(self, loaded: LoadedSpec) -> None:
        """Read as a spec, a provider's template would run with its blanks unfilled."""
        unknown = {one.path for one in loaded.site.found if one.code == "unknown-key"}
        if unknown:
            kind = kinds.EVAL_PROVIDER
            for name in unknown.intersection(self._plugins.names(kind) + first_party_names(kind)):
                hint = f"pass --eval-plugin {name}, or set defaults.eval_provider in .trialrun.yaml"
                loaded.site.at(name).error(LOAD_ERROR, "is for an eval provider", hint)

    def _ask(self, path: Path) -> list[_Answer] | None:
        import asyncio  # Late, since `lint` needs no event loop otherwise.
        from concurrent.futures import ThreadPoolExecutor

        ctx = _Context(path, dict(self._tags.include), dict(self._tags.exclude), [path])
        who = f'eval provider "{self._provider.name}"'
        try:
            given = self._provider.provide(ctx)
            if asyncio.iscoroutine(given):
                with ThreadPoolExecutor(1) as pool:  # The caller may be inside an event loop.
                    given = pool.submit(asyncio.run, given).result()
            if given is None:
                return None
            if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
                raise PluginError(f"{who} returned {type(given).__name__}; return a list of specs")
            specs = list(given)
        except TrialrunError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(f"{who} failed on {path}: {describe_exception(error)}") from error
        if not specs:
            raise TrialrunError(f"{who} made no eval from {path}")
        taken: set[tuple[Path, str]] = set()
        return [_answer(one, ctx, taken, who) for one in specs]


def _choose(plugins: Plugins, project: Project, flag: str | None, base: Path) -> Any:
    kind = kinds.EVAL_PROVIDER
    if flag:
        items = [item for loaded in plugins.load(kind, flag, base) for item in loaded.items]
        named = [item for item in items if item.name == flag]
        if len(named or items) != 1:
            names = ", ".join(item.name for item in items)
            raise PluginError(f'--eval-plugin "{flag}" must register one provider, but has {names}')
        return (named or items)[0]
    if name := project.config.defaults.eval_provider:
        for specifier in project.config.plugins.eval_provider:
            plugins.load(kind, specifier, project.root)
        return plugins.get(kind, name)
    return None


def _answer(spec: Any, ctx: _Context, taken: set[tuple[Path, str]], who: str) -> _Answer:
    data, origin = (spec.data, spec.origin) if isinstance(spec, ProvidedSpec) else (spec, None)
    if not isinstance(data, Mapping):
        raise PluginError(f"{who} gave {type(data).__name__} for a spec; give a dict")
    data = dict(data)
    default = ctx.path / "eval.yaml" if ctx.path.is_dir() else ctx.path
    try:
        path = Path(os.path.normpath(default.parent / (data.pop("filePath", None) or default)))
        text = json.dumps(data, ensure_ascii=False, indent=1)
        source = ctx.yaml_sources.get(path, b"") if origin else b""
        source = source or text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise PluginError(f"{who} gave a spec that is not JSON data: {error}") from None

    # A trial's id has the path and the stimulus, and not the eval's name.
    listed = data.get("stimuli")
    listed = listed if isinstance(listed, list | tuple) else ()
    names = {f"stimulus {one.get('name')}" for one in listed if isinstance(one, dict)}
    names.add(f"eval {data.get('name')}")
    base, number = path, 1
    while any((path, name) in taken for name in names):
        number += 1
        path = base.with_name(f"{base.name}#{number}")
    taken.update((path, name) for name in names)
    return _Answer(text, _ProvidedDocument(path, source, origin), ctx.inputs)


def _load_answer(answer: _Answer, project: Project, params: Mapping[str, str]) -> LoadedSpec:
    loaded = load_data(json.loads(answer.text), answer.document, project)
    loaded.inputs = list(dict.fromkeys(answer.inputs))
    loaded.provided_hash = hashlib.sha256(answer.text.encode()).hexdigest()
    if params:
        loaded.site.warn("unused-param", "--param does not apply to a provided eval")
    return loaded
