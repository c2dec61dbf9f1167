"""Reading a spec: params filled in, old spellings upgraded, every value validated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.inputs.documents.codes import FATAL, LOAD_ERROR, code_under
from trialrun.inputs.documents.document import Document, DocumentError
from trialrun.inputs.documents.params import Combination, combinations
from trialrun.inputs.documents.site import Site, as_diagnostic, distinct
from trialrun.inputs.documents.validation import validate
from trialrun.inputs.project import Project
from trialrun.inputs.project.defaults import inherited_defaults
from trialrun.inputs.spec import legacy
from trialrun.inputs.spec.environments import in_its_container, merge_environments, read_environment
from trialrun_core import Diagnostic, Environment, EvalSpec, GraderSpec, Stimulus
from trialrun_core.environment import GradingEnvironment
from trialrun_core.spec import Defaults


@dataclass
class LoadedSpec:
    """A spec as far as it could be read. Parts with errors are left out of `spec`."""

    site: Site
    spec: EvalSpec
    stimulus_count: int = 0
    params: dict[str, list[str]] = field(default_factory=dict)
    """The values that its placeholders took."""
    inputs: list[Path] = field(default_factory=list)
    """The files that an eval provider made it from."""
    provided_hash: str | None = None
    """Of what the provider returned, which need not come from files."""
    problems: Mapping[str, Sequence[Diagnostic]] = field(default_factory=dict)
    """The provider's, by stimulus. They count only for those that are selected."""
    inherited: dict[str, Site] = field(default_factory=dict)
    """Its defaults that come from the project file."""
    _sites: dict[int, tuple[object, Site]] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.site.document.path

    @property
    def diagnostics(self) -> list[Diagnostic]:
        found = distinct(self.site.found)
        if not self.provided_hash:
            return found
        # A mistake in a provider's template would show once for each row of its data.
        first: dict[tuple[str, str], Diagnostic] = {}
        for one in found:
            first.setdefault((one.path, one.message), one)
        return list(first.values())

    @property
    def fatal(self) -> bool:
        return any(one.severity == "error" and one.code in FATAL for one in self.site.found)

    @property
    def levels(self) -> list[EvalSpec | Stimulus]:
        """All that can have environments and graders of its own."""
        return [self.spec, *self.spec.stimuli]

    def problems_of(self, stimuli: Iterable[Stimulus]) -> list[Diagnostic]:
        return [one for stimulus in stimuli for one in self.problems.get(stimulus.name, ())]

    def site_of(self, part: object) -> Site:
        """Where a stimulus, a grader entry or an environment is written."""
        return self._sites.get(id(part), (part, self.site))[1]

    def site_of_default(self, key: str) -> Site:
        return self.inherited.get(key) or self.site.at("defaults", key)

    def remember(self, part: object, site: Site) -> None:
        self._sites[id(part)] = part, site  # Holding the part keeps its id from being reused.

    def resolve(self, stimulus: Stimulus) -> Stimulus:
        """The stimulus with the root's tags, environments and graders merged in."""
        root, changes = self.spec, dict[str, Any]()
        if root.tags:
            changes["tags"] = {**root.tags, **(stimulus.tags or {})}
        if root.environment:
            own = stimulus.environment
            changes["environment"] = merge_environments(root.environment, own, self.site_of(own))
        environment = changes.get("environment", stimulus.environment)
        if environment and environment.container and environment.mcp_servers:
            changes["environment"] = in_its_container(environment)
        if root.grading_environment:
            shared, grading = root.grading_environment, stimulus.grading_environment
            changes["grading_environment"] = GradingEnvironment(
                files=shared.files + (grading.files if grading else ()),
                container=(grading and grading.container) or shared.container,
            )
        if root.graders:
            changes["graders"] = root.graders + stimulus.graders
        merged = Stimulus(**{**dict(stimulus), **changes}) if changes else stimulus
        self.remember(merged, self.site_of(stimulus))
        return merged


def load_spec(path: Path, project: Project, params: Mapping[str, str]) -> LoadedSpec:
    """Never raises for a bad file: the problems are in the result's diagnostics."""
    loaded = _nothing_yet(Document(path))
    try:
        loaded = _nothing_yet(Document.read(path))
        found = combinations(loaded.site, project.params, params)
        readings = [(loaded.site.document.data(one.substitute), one) for one in found]
    except DocumentError as error:
        loaded.site.found.append(as_diagnostic(error))
        return loaded
    for name in found[0].values if found else ():
        loaded.params[name] = list(dict.fromkeys(one.values[name] for one in found))
    if readings:
        _Reader(loaded, project).read(readings)
    return loaded


def load_data(raw: Any, place: Path | Document, project: Project) -> LoadedSpec:
    """Read a spec that is already data, as if it stood in `place`. Params do not apply."""
    loaded = _nothing_yet(place if isinstance(place, Document) else Document(place))
    _Reader(loaded, project).read([(raw, Combination({}))])
    return loaded


def _nothing_yet(document: Document) -> LoadedSpec:
    return LoadedSpec(Site(document), EvalSpec.model_construct(name=document.path.stem, stimuli=()))


def _without_empty(raw: dict[str, Any]) -> dict[str, Any]:
    """A key with nothing after it, such as `graders:`, counts as absent."""
    return {key: value for key, value in raw.items() if value is not None}


class _Reader:
    def __init__(self, loaded: LoadedSpec, project: Project) -> None:
        self._loaded, self._project, self._site = loaded, project, loaded.site

    def read(self, readings: list[tuple[Any, Combination]]) -> None:
        first = readings[0][0]
        if not isinstance(first, dict):
            self._site.error(LOAD_ERROR, 'expected a map with "name" and "stimuli"')
            return
        for key in first.keys() - {"stimuli"}:
            if any(raw.get(key) != first[key] for raw, _ in readings):
                message = "a param with several values can be used only under stimuli"
                self._site.at(key).error(LOAD_ERROR, message)

        stimuli: dict[str, Stimulus] = {}
        listed = first.get("stimuli")
        for index in range(len(listed) if isinstance(listed, list) else 0):
            site = self._site.at("stimuli", index)
            for raw, combination in readings:
                self._loaded.stimulus_count += 1
                stimulus = self._stimulus(raw["stimuli"][index], combination.suffix, site)
                if stimulus and stimuli.setdefault(stimulus.name, stimulus) is not stimulus:
                    message = f'another stimulus is named "{stimulus.name}"'
                    site.at("name").error("duplicate-stimulus-name", message, "rename one")
        self._loaded.spec = self._root(first).model_copy(update={"stimuli": (*stimuli.values(),)})

    def _root(self, raw: dict[str, Any]) -> EvalSpec:
        raw = _without_empty(raw)
        legacy.upgrade_root(raw, self._site)
        parts = self._parts(raw, self._site)
        if isinstance(raw.get("stimuli"), list) and raw["stimuli"]:
            raw["stimuli"] = [Stimulus(name="read apart")]
        root = validate(EvalSpec, raw, self._site, code_under())
        if root is None:
            root = self._loaded.spec
            parts["name"] = str(raw.get("name", root.name)).strip()
        if self._project.site:
            parts["defaults"] = self._with_inherited(root.defaults, self._project.site)
        return root.model_copy(update=parts)

    def _with_inherited(self, own: Defaults, project: Site) -> Defaults:
        inherited = inherited_defaults(self._project, own, self._loaded.path.parent)
        for key in inherited:
            self._loaded.inherited[key] = Site(
                project.document, ("defaults", key), self._site.found
            )
        return own.model_copy(update=inherited)

    def _stimulus(self, raw: Any, suffix: str, site: Site) -> Stimulus | None:
        if not isinstance(raw, dict):
            site.error(LOAD_ERROR, 'expected a map with "name" and "prompt"')
            return None
        raw = _without_empty(raw)
        implied = legacy.upgrade_stimulus(raw, site)
        parts = self._parts(raw, site)
        for grader, where in implied:
            self._loaded.remember(grader, where)
            parts["graders"] += (grader,)

        before = len(site.found)
        stimulus = validate(Stimulus, raw, site, code_under())
        if stimulus is None:
            # Its graders and files are still worth checking.
            turns = raw.get("turns")
            stimulus = Stimulus.model_construct(
                name=str(raw.get("name", site.path)),
                turns=tuple(map(str, turns)) if isinstance(turns, list) and turns else None,
            )
        elif stimulus.turns or stimulus.steps:
            if stimulus.prompt:
                message = f'is ignored, since there are "{"turns" if stimulus.turns else "steps"}"'
                site.at("prompt").warn("prompt-with-turns", message)
            parts["prompt"] = "\n\n".join(stimulus.prompts)
        elif not stimulus.prompt.strip() and not site.has_errors(before):
            site.at("prompt").error(LOAD_ERROR, 'is required, unless there are "turns"')
        stimulus = stimulus.model_copy(update={**parts, "name": stimulus.name + suffix})
        self._loaded.remember(stimulus, site)
        return stimulus

    def _parts(self, raw: dict[str, Any], site: Site) -> dict[str, Any]:
        """Take out the environment and the graders, so that one bad entry hides no other."""
        environment = self._environment(legacy.take_environment(raw, site), site.at("environment"))
        graders = []
        if isinstance(raw.get("graders"), list):
            for index, entry in enumerate(raw.pop("graders")):
                here = site.at("graders", index)
                if grader := validate(GraderSpec, entry, here, LOAD_ERROR):
                    self._loaded.remember(grader, here)
                    graders.append(grader)
        return {"environment": environment, "graders": tuple(graders)}

    def _environment(self, raw: Any, site: Site) -> Environment | None:
        project = self._project
        named_site = project.site and project.site.at("environments")
        environment, site = read_environment(raw, site, project.config.environments, named_site)
        if environment:
            self._loaded.remember(environment, site)
        return environment
