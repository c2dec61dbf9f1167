"""The arrows of docs/architecture.md, as an import-linter contract.

What a package may import follows from its folder and its declared dependencies, which the stock
contracts could say only by repeating every package's name several times.
"""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output

ROOT = Path(__file__).parent.parent
PROJECTS = ("core", "engine", "libs/*", "plugins/pytest", "plugins/*/*")
HOSTED = ("plugins/commands/", "plugins/backends/", "plugins/pytest")


@dataclass(frozen=True)
class Package:
    name: str
    folder: str
    dependencies: frozenset[str]


def packages() -> dict[str, Package]:
    """By the name of the module."""
    found = {}
    for file in (file for folder in PROJECTS for file in ROOT.glob(f"{folder}/pyproject.toml")):
        project = tomllib.loads(file.read_text())["project"]
        names = frozenset(re.split(r"[^\w.-]", one)[0] for one in project.get("dependencies", ()))
        folder = file.parent.relative_to(ROOT).as_posix()
        for module in file.parent.glob("src/*/__init__.py"):
            found[module.parent.name] = Package(project["name"], folder, names)
    return found


def objection(source: Package, target: Package, *, is_public: bool) -> str | None:
    if source.folder in ("core", "libs/stats"):
        return f"{source.name} imports nothing of ours"
    if source.folder.startswith("libs/") and target.folder != "core":
        if (source.folder, target.folder) != ("libs/reporting", "libs/stats"):
            return "a library imports only core"
    elif source.folder == "engine" and target.folder.startswith("plugins/"):
        return "the engine never imports a plugin"
    elif target.folder == "engine" and not source.folder.startswith(HOSTED):
        return "only commands, backends and the pytest plugin import the engine"
    elif target.folder == "engine" and not is_public:
        return "that module of the engine is not public"
    if target.name not in source.dependencies:
        return f"{source.folder}/pyproject.toml does not declare {target.name}"
    return None


class Arrows(Contract):
    public_modules = fields.SetField(subfield=fields.StringField())

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        known = packages()
        breaches = [f"{name} is not in root_packages" for name in known.keys() - graph.modules]
        for importer in sorted(graph.modules):
            source = known[importer.partition(".")[0]]
            for imported in sorted(graph.find_modules_directly_imported_by(importer)):
                target = known[imported.partition(".")[0]]
                is_public = imported in self.public_modules
                if source != target and (why := objection(source, target, is_public=is_public)):
                    first = graph.get_import_details(importer=importer, imported=imported)[0]
                    breaches.append(f"{importer}:{first['line_number']} imports {imported}: {why}")
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for breach in check.metadata["breaches"]:
            output.print_error(breach, bold=False)
