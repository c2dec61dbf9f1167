import json

import pytest

from trialrun.commands.lint.linter import LintOptions, lint


@pytest.fixture
def findings(project):
    """Lint in this process. Gives the diagnostics as the json reporter writes them."""

    def run(*specs, **options):
        paths = {
            name: project.path / options.pop(name)
            for name in ("skills", "known_domains", "allowed_external_deps")
            if name in options
        }
        specs = [project.path / spec for spec in specs]
        text, _ = lint(LintOptions(specs=specs, format="json", **paths, **options), project.path)
        return json.loads(text)["diagnostics"]

    return run
