"""A plugin together with its validated config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.inputs.documents.document import Document
from trialrun.inputs.documents.site import Site
from trialrun.inputs.documents.validation import validate
from trialrun_core import GraderInfo, GraderSpec, TrialrunError
from trialrun_core.loader import Kind, Plugins, describe_exception, kinds
from trialrun_core.models import freeze


class Configured(NamedTuple):
    item: Any
    config: Any
    info: GraderInfo
    """What a grader says of itself."""

    @property
    def may_read_workspace(self) -> bool:
        return self.info.reads is None or "workspace" in self.info.reads


def _configure(
    kind: Kind | None, item: Any, raw: Mapping[str, Any] | None, site: Site, code: str
) -> Configured | None:
    config: Any = freeze(raw or {})
    try:
        if model := getattr(item, "Config", None):
            config = validate(model, config, site, code, closed=True)
            if config is None:
                return None
        describe = kind.method(item, "describe") if kind is kinds.GRADER else None
        info = describe(config) if describe else GraderInfo()
    except Exception as error:
        site.error(code, f"the plugin failed to check its config: {describe_exception(error)}")
        return None
    if not isinstance(info, GraderInfo):
        site.error(code, f"the plugin's describe() returned {type(info).__name__}, no GraderInfo")
        return None
    return Configured(item, config, info)


def _or_raise(configured: Configured | None, item: Any, site: Site) -> Configured:
    if configured is None:
        problems = [one.model_copy(update={"location": None}) for one in site.found]
        text = "; ".join(str(one).removeprefix("error: ") for one in problems)
        raise TrialrunError(f"{getattr(item, 'name', type(item).__name__)}: {text}")
    return configured


def _nowhere() -> Site:
    return Site(Document(Path()), ("config",))


def validate_config(item: Any, raw: Mapping[str, Any] | None) -> Any:
    """The value of `ctx.config`. Raises `TrialrunError`, naming each problem."""
    site = _nowhere()
    return _or_raise(_configure(None, item, raw, site, "invalid-config"), item, site).config


class Configurer:
    """Validates each distinct config once, however many stimuli and trials share it."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self._valid: dict[tuple[Kind, int, str], Configured] = {}

    def configure(
        self, kind: Kind, item: Any, raw: Mapping[str, Any] | None, site: Site, code: str
    ) -> Configured | None:
        key = kind, id(item), repr(raw)
        if key not in self._valid and (configured := _configure(kind, item, raw, site, code)):
            self._valid[key] = configured
        return self._valid.get(key)

    def get(self, kind: Kind, name: str, raw: Mapping[str, Any] | None) -> Configured:
        """Raises `TrialrunError` if there is no such plugin, or it refuses the config."""
        item = self.plugins.get(kind, name)
        if known := self._valid.get((kind, id(item), repr(raw))):
            return known
        site = _nowhere()
        return _or_raise(self.configure(kind, item, raw, site, "invalid-config"), item, site)

    def graders(self, entries: Iterable[GraderSpec]) -> list[Configured]:
        return [self.get(kinds.GRADER, entry.type, entry.config) for entry in entries]
