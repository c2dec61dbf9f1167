"""What can be known of the packages without installing them."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.utils import canonicalize_name

from support.packages import DEFAULT, EXTRAS, PACKAGES, ROOT, SETTINGS, with_siblings
from trialrun import __version__
from trialrun.inputs.plugins.first_party import first_party_names, folders_for
from trialrun.inputs.plugins.installer import package_in
from trialrun_core.loader import kinds

PROVIDERS = {
    **packages_distributions(),
    **{package.source.name: [name] for name, package in PACKAGES.items()},
    "pydantic_core": ["pydantic"],  # pydantic pins it, and documents it as its own.
}
NEVER_IMPORTED = {
    "cryptography",  # Dask makes TLS keys with it.
    "openai-codex-cli-bin",  # A program.
    # `skill test` names these graders in the specs that it makes.
    *(f"trialrun-grader-{name}" for name in ("prompt", "skill-invocation", "work")),
}


def imported_by(package):
    for file in package.source.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (one.name.partition(".")[0] for one in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_declares_what_it_imports_even_late_and_no_more(name):
    package = PACKAGES[name]
    modules = set(imported_by(package)) - sys.stdlib_module_names - {package.source.name}
    sources = {one: set(map(canonicalize_name, PROVIDERS.get(one, ()))) for one in modules}
    assert [one for one in modules if not sources[one] & package.dependencies] == []
    assert package.dependencies - set().union(*sources.values()) <= NEVER_IMPORTED


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_has_its_readme_licence_and_types(name):
    package = PACKAGES[name]
    readme = (ROOT / package.folder / package.project["readme"]).read_text()
    assert readme.startswith(f"# {name}\n") and readme.partition("\n")[2].strip()
    assert (ROOT / package.folder / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert (package.source / "py.typed").is_file()
    assert package.project.get("version", __version__) == __version__


def test_every_package_is_in_the_default_set_or_an_extra():
    offered = with_siblings(*DEFAULT, *(name for names in EXTRAS.values() for name in names))
    assert offered == set(PACKAGES) == set(SETTINGS["tool"]["uv"]["sources"])
    assert SETTINGS["project"]["version"] == __version__


@pytest.mark.parametrize("kind", kinds.KINDS, ids=lambda kind: kind.name)
def test_an_install_command_names_every_package_of_ours_that_is_needed(kind):
    """The installer would ask an index for one that it left out."""
    served = {
        entry: name
        for name, package in PACKAGES.items()
        for entry in package.project.get("entry-points", {}).get(kind.group, ())
    }
    assert first_party_names(kind) == sorted(served)
    present = with_siblings("trialrun-engine")
    for entry, name in served.items():
        folders = folders_for(kind, entry)
        assert set(map(package_in, folders)) == with_siblings(name) - present
        assert folders == [PACKAGES[package_in(one)].folder for one in folders]
