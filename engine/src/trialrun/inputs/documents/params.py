"""`${NAME}` and `${NAME=default}` in a spec, and the combinations that lists of values give."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trialrun.base.text import shorten
from trialrun.inputs.documents.document import Document, DocumentError, Node, Zipped, typed
from trialrun.inputs.documents.site import Site
from trialrun.inputs.documents.validation import near_miss
from trialrun_core import Diagnostic, TrialrunError

MAX_COMBINATIONS = 100

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# A default ends at the next "${" too, which keeps the search linear.
_PLACEHOLDER = re.compile(rf"\$\$\{{|\$\{{({_NAME})(?:=((?:(?!\$\{{)[^}}])*))?\}}")
_REFUSED_NAMES = ("__proto__", "constructor", "prototype")

Value = str | list[str]


class Combination(NamedTuple):
    values: Mapping[str, str]
    suffix: str = ""

    def substitute(self, node: Node) -> Any:
        """A placeholder that is a whole unquoted scalar may be a number or a boolean."""
        source = node.text or ""
        text = fill(source, self.values)
        whole = node.plain and not node.tag and _PLACEHOLDER.fullmatch(source)
        if whole and len(text) < 100 and "\n" not in text:
            value = typed(text)
            return text if value is None else value
        return text


def fill(text: str, values: Mapping[str, str]) -> str:
    """Anything else that looks like a placeholder, such as `${X:-y}`, stays as written."""

    def replace(found: re.Match[str]) -> str:
        if found[1] is None:
            return "${"
        return values.get(found[1], found[0] if found[2] is None else found[2])

    return _PLACEHOLDER.sub(replace, text)


def parse_flags(flags: tuple[str, ...]) -> dict[str, str]:
    values = {}
    for flag in flags:
        name, equals, values[name] = flag.partition("=")
        if not equals or not _is_name(name):
            raise TrialrunError(f'--param "{name}": write NAME=VALUE, with a name such as MY_VALUE')
    return values


def read_values(raw: Any, site: Site, code: str, *, may_zip: bool = False) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for name, value in raw.items():
        items = value if isinstance(value, list) else [value]
        if not _is_name(name):
            site.at(name).error(code, "cannot name a param", "use letters, digits and _")
        elif not items or not all(isinstance(item, str | int | float) for item in items):
            site.at(name).error(code, "expected a string, number or boolean, or a list of them")
        elif isinstance(value, Zipped) and not may_zip:
            site.at(name).error(code, "!zip works only in a spec's .params.yaml file")
        else:
            texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
            values[name] = type(value)(texts) if isinstance(value, list) else texts[0]
    return values


def sidecar_of(spec: Path) -> Path:
    return spec.with_name(f"{spec.stem}.params{spec.suffix}")


def combinations(
    site: Site, project: Mapping[str, Value], flags: Mapping[str, str]
) -> list[Combination]:
    """Every set of values that the spec is to be read with; none if the params are at fault."""
    document, before = site.document, len(site.found)
    uses = [
        (found[1], found[2], node)
        for node in _scalars(document.root)
        for found in _PLACEHOLDER.finditer(node.text or "")
        if found[1]
    ]
    used = {name for name, _, _ in uses}
    own, name_suffix = _read_sidecar(site, used)
    if site.has_errors(before):
        return []
    defined: dict[str, Value] = {**project, **own, **flags}
    for name, default, node in uses:
        if name not in defined and default is None:
            near = near_miss(name, defined)
            hint = f"pass --param {name}=VALUE, or write $${{{name}}} for the text itself"
            site.found.append(
                Diagnostic(
                    severity="error",
                    code="undefined-param",
                    message=f"param {name} has no value",
                    suggestion=f'did you mean "{near}"?' if near else hint,
                    location=document.location(node),
                )
            )
    if site.has_errors(before):
        return []
    return _expand(
        {name: value for name, value in defined.items() if name in used}, name_suffix, site
    )


def _expand(values: dict[str, Value], name_suffix: str | None, site: Site) -> list[Combination]:
    fixed = {name: value for name, value in values.items() if isinstance(value, str)}
    lists = {name: value for name, value in values.items() if isinstance(value, list)}
    zipped = {name: value for name, value in lists.items() if isinstance(value, Zipped)}
    if len({len(value) for value in zipped.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(value)}" for name, value in zipped.items())
        site.error("zip-length-mismatch", f"!zip lists must be equally long: {lengths}")
        return []
    axes = [[{name: one} for one in value] for name, value in lists.items() if name not in zipped]
    if zipped:
        rows = zip(*zipped.values(), strict=True)
        axes.append([dict(zip(zipped, row, strict=True)) for row in rows])
    if (count := math.prod(map(len, axes))) > MAX_COMBINATIONS:
        message = f"the params make {count:,} combinations, over the limit of {MAX_COMBINATIONS}"
        site.error("eval-load-error", message, "shorten a list, or pair lists with !zip")
        return []

    found = []
    for choice in itertools.product(*axes):
        chosen = fixed | {name: value for part in choice for name, value in part.items()}
        labels = ", ".join(f"{name}={shorten(chosen[name], 30)}" for name in lists)
        suffix = f" [{labels}]" if name_suffix is None else fill(name_suffix, chosen)
        found.append(Combination(chosen, suffix if lists else ""))
    return found


def _read_sidecar(spec: Site, used: set[str]) -> tuple[dict[str, Value], str | None]:
    path, code = sidecar_of(spec.document.path), "invalid-params-file"
    if not path.is_file():
        return {}, None
    if not used:
        spec.warn("unused-params-file", f"{path.name} is not read: the spec has no placeholder")
        return {}, None
    try:
        site = Site(Document.read(path), found=spec.found)
        raw = site.document.data()
    except DocumentError as error:
        raise DocumentError(error.message, error.location, code) from None
    if not (isinstance(raw, dict) and isinstance(raw.get("params"), dict) and raw["params"]):
        site.at("params").error(code, "expected a map with at least one param")
        return {}, None
    for key in raw.keys() - {"params", "name_suffix"}:
        site.at(key).error(code, f'unknown key "{key}"', "the keys here are params, name_suffix")
    name_suffix = raw.get("name_suffix")
    if name_suffix is not None and not isinstance(name_suffix, str):
        site.at("name_suffix").error(code, "expected a string", "put it in quotes")
        name_suffix = None
    # A value that only labels the stimuli counts as used.
    used |= {found[1] for found in _PLACEHOLDER.finditer(name_suffix or "") if found[1]}
    for name in raw["params"].keys() - used:
        site.at("params", name).warn("unused-param", f"the spec never uses ${{{name}}}")
    return read_values(raw["params"], site.at("params"), code, may_zip=True), name_suffix


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(_NAME, name)) and name not in _REFUSED_NAMES


def _scalars(node: Node | None) -> Iterator[Node]:
    """Each scalar that may hold a placeholder, once however many aliases lead to it."""
    waiting, seen = [node] if node else [], set()
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += reversed(node.children)
            if node.text and "${" in node.text:
                yield node
