"""Loading specs from files, or through an eval provider."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.inputs.documents.codes import LOAD_ERROR
from trialrun.inputs.documents.document import Document, Key, read_input
from trialrun.inputs.documents.params import combinations, sidecar_of
from trialrun.inputs.documents.site import InvalidInput, Site, distinct
from trialrun.inputs.documents.validation import near_miss
from trialrun.inputs.plugins import first_party_names
from trialrun.inputs.project import Project
from trialrun.inputs.project.discovery import expand_paths
from trialrun.inputs.project.skills import find_skills
from trialrun.inputs.project.tags import TagFilter, Values
from trialrun.inputs.spec.loading import LoadedSpec, load_data, load_spec
from trialrun_core import Diagnostic, EvalSpec, Location, PluginError, Skill, TrialrunError
from trialrun_core.eval_provider import Keys, ProvidedSpec
from trialrun_core.loader import Plugins, describe_exception, kinds, settled

Origin = Callable[[Keys], tuple[Keys, Location]]
_KIND = kinds.EVAL_PROVIDER
_SPEC_KEYS = {*EvalSpec.model_fields, "agent_environment", "config"}


class _YamlFile:
    def __init__(self, document: Document, data: Any) -> None:
        self._document, self.data = document, data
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
    project: Project
    flags: Mapping[str, str]
    inputs: list[Path] = field(default_factory=list)
    yaml_sources: dict[Path, bytes] = field(default_factory=dict)
    params: dict[str, str] | None = None
    """The values that placeholders took. None unless the provider asked for params."""
    warnings: list[Diagnostic] = field(default_factory=list)

    def param(self, name: str) -> str | None:
        value = self.flags.get(name, self.project.params.get(name))
        if isinstance(value, list):
            raise TrialrunError(f"{self.project.file}: param {name} must have one value")
        if value is not None:
            self.params = {**(self.params or {}), name: value}
        return value

    def depend_on(self, path: Path) -> None:
        self.inputs.append(Path(os.path.abspath(path)))

    def warn(self, code: str, message: str, path: str = "") -> None:
        where = Location(file=str(self.path))
        self.warnings.append(
            Diagnostic(severity="warning", code=code, message=message, path=path, location=where)
        )

    def find_skills(self, folder: Path) -> list[Skill]:
        return find_skills(folder, self.project)

    def read(self, path: Path) -> bytes:
        self.depend_on(path)
        return read_input(Path(os.path.abspath(path)))

    def read_yaml(self, path: Path, *, params: bool = False) -> _YamlFile:
        path = Path(os.path.abspath(path))
        self.yaml_sources[path] = self.read(path)
        document = Document(path, self.yaml_sources[path])
        if not params:
            return _YamlFile(document, document.data())
        site = Site(document)
        found = combinations(site, self.project.params, self.flags)
        if len(found) > 1:
            hint = "give it one value with --param, or put the values in the data"
            site.error(LOAD_ERROR, "a param cannot be a list in a provider's file", hint)
        if site.has_errors():
            raise InvalidInput([one for one in distinct(site.found) if one.severity == "error"])
        if sidecar_of(path).is_file():
            self.depend_on(sidecar_of(path))
        self.warnings += site.found
        self.params = {**(self.params or {}), **found[0].values}
        return _YamlFile(document, document.data(found[0].substitute))


class _ProvidedDocument(Document):
    def __init__(self, path: Path, source: bytes, origin: Origin | None) -> None:
        super().__init__(path)
        self.source, self._origin = source, origin

    def find(self, path: Sequence[Key], spellings: dict[str, str]) -> tuple[list[Key], Location]:
        if self._origin is None:
            return super().find(path, spellings)
        keys, location = self._origin(tuple(path))
        return list(keys), location


class _Answer(NamedTuple):
    text: str
    """The spec as JSON, since loading changes the data that it is given."""
    document: Document
    ctx: _Context
    problems: Mapping[str, Sequence[Diagnostic]]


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
        self._replaced = bool(eval_plugin)
        self._answers: dict[tuple[str, Path], list[_Answer] | None] = {}

    def expand(
        self, paths: Iterable[Path], project: Project, params: Mapping[str, str]
    ) -> list[Path]:
        """Each once. A folder becomes the specs in it, unless a provider takes it whole."""
        found = []
        for path in paths:
            whole = not path.is_dir() or self._answers_of(self._provider, path, project, params)
            found += [path] if whole or self.may_take(path) else expand_paths([path], project)
        return list(dict.fromkeys(found))

    def load(self, path: Path, project: Project, params: Mapping[str, str]) -> list[LoadedSpec]:
        """The specs that a file or folder stands for. Raises `TrialrunError` if a provider fails;
        problems within a spec are in its diagnostics."""
        if answers := self._answers_of(self._provider, path, project, params):
            return list(map(_load_answer, answers))
        for provider in self._taking(path):
            if answers := self._answers_of(provider, path, project, params):
                return list(map(_load_answer, answers))
        if path.is_dir():
            inside = expand_paths([path], project)
            return [loaded for one in inside for loaded in self.load(one, project, params)]
        loaded = load_spec(path, project, params)
        answers = self._answers_of(self._named_by(loaded, project), path, project, params)
        return list(map(_load_answer, answers)) if answers else [loaded]

    def may_take(self, path: Path) -> bool:
        return any(self._taking(path))

    def _taking(self, path: Path) -> Iterator[Any]:
        """The providers whose patterns match. An ordinary spec's file imports none."""
        is_folder = path.is_dir()
        if not is_folder and (path.suffix in (".yaml", ".yml") or not path.is_file()):
            return
        for name in self._plugins.names(_KIND):
            try:
                provider = self._plugins.get(_KIND, name)
            except PluginError:  # A broken plugin is fatal only to those who name it.
                continue
            if is_folder:
                found = (any(path.glob(one)) for one in getattr(provider, "folder_patterns", ()))
            else:
                patterns = getattr(provider, "file_patterns", ())
                found = (fnmatchcase(path.name, one) for one in patterns)
            if any(found):
                yield provider

    def _named_by(self, loaded: LoadedSpec, project: Project) -> Any:
        """The provider that a root key names. As a spec, its template would run unfilled."""
        root = loaded.site.document.root
        keys = [key.text or "" for key, _ in root.pairs()] if root and root.is_map else []
        if not (keys := [key for key in keys if key not in _SPEC_KEYS]):
            return None
        if not self._replaced:
            _load_listed(self._plugins, project)
        names = self._plugins.names(_KIND) + first_party_names(_KIND)
        if name := next((key for key in keys if key in names), None):
            return self._plugins.get(_KIND, name)
        for key in keys:
            if near := near_miss(key, names):
                loaded.site.at(key).error(LOAD_ERROR, "unknown key", f'did you mean "{near}"?')
        return None

    def _answers_of(
        self, provider: Any, path: Path, project: Project, params: Mapping[str, str]
    ) -> list[_Answer] | None:
        if provider is None:
            return None
        if (provider.name, path) not in self._answers:
            tags = dict(self._tags.include), dict(self._tags.exclude)
            ctx = _Context(path, *tags, project, params, [path])
            self._answers[provider.name, path] = _ask(provider, ctx)
        return self._answers[provider.name, path]


def _ask(provider: Any, ctx: _Context) -> list[_Answer] | None:
    who = f'eval provider "{provider.name}"'
    try:
        given = settled(provider.provide(ctx))
        if given is None:
            return None
        if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
            raise PluginError(f"{who} returned {type(given).__name__}; return a list of specs")
        specs = list(given)
    except TrialrunError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"{who} failed on {ctx.path}: {describe_exception(error)}") from error
    if not specs:
        raise TrialrunError(f"{who} made no eval from {ctx.path}")
    taken: set[tuple[Path, str]] = set()
    return [_answer(one, ctx, taken, who) for one in specs]


def _load_listed(plugins: Plugins, project: Project) -> None:
    done = {one.specifier for one in plugins.given if one.kind is _KIND}
    for specifier in project.config.plugins.eval_provider:
        if specifier not in done:
            plugins.load(_KIND, specifier, project.root)


def _choose(plugins: Plugins, project: Project, flag: str | None, base: Path) -> Any:
    if flag:
        items = [item for loaded in plugins.load(_KIND, flag, base) for item in loaded.items]
        named = [item for item in items if item.name == flag]
        if len(named or items) != 1:
            names = ", ".join(item.name for item in items)
            raise PluginError(f'--eval-plugin "{flag}" must register one provider, but has {names}')
        return (named or items)[0]
    if name := project.config.defaults.eval_provider:
        _load_listed(plugins, project)
        return plugins.get(_KIND, name)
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
    problems = spec.problems if isinstance(spec, ProvidedSpec) else {}
    return _Answer(text, _ProvidedDocument(path, source, origin), ctx, problems)


def _load_answer(answer: _Answer) -> LoadedSpec:
    ctx = answer.ctx
    loaded = load_data(json.loads(answer.text), answer.document, ctx.project)
    loaded.problems = answer.problems
    loaded.inputs = list(dict.fromkeys(ctx.inputs))
    loaded.provided_hash = hashlib.sha256(answer.text.encode()).hexdigest()
    loaded.params = {name: [value] for name, value in (ctx.params or {}).items()}
    loaded.site.found.extend(ctx.warnings)
    if ctx.flags and ctx.params is None:
        loaded.site.warn("unused-param", "--param does not apply to this provider's evals")
    return loaded
