"""Finding what to check, and handing the findings to a lint reporter."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trialrun.base.redaction import Redactor
from trialrun.base.version import VERSION
from trialrun.commands.lint.findings import finding
from trialrun.commands.lint.specs import lint_spec
from trialrun.inputs.documents.codes import LOAD_ERROR
from trialrun.inputs.documents.document import DocumentError
from trialrun.inputs.documents.site import InvalidInput, as_diagnostic, distinct
from trialrun.inputs.plugins import Configurer, new_plugins
from trialrun.inputs.plugins.formatting import format_findings
from trialrun.inputs.plugins.loading import load_listed
from trialrun.inputs.project import Project, find_project
from trialrun.inputs.spec.providing import SpecLoader
from trialrun.model import defaults
from trialrun_core import Diagnostic, TrialrunError
from trialrun_core.lint import LintContext
from trialrun_core.loader import Kind, kinds


@dataclass(frozen=True, kw_only=True)
class LintOptions:
    specs: Sequence[Path] = ()
    skills: Path | None = None
    """Where to look for skills, if anywhere."""
    params: Mapping[str, str] = field(default_factory=dict)
    plugins: Mapping[Kind, Sequence[str]] = field(default_factory=dict)
    eval_plugin: str | None = None
    via: str | None = None
    known_domains: Path | None = None
    allowed_external_deps: Path | None = None
    format: str = defaults.LINT_REPORTER
    strict: bool = False
    verbose: bool = False


def lint(options: LintOptions, cwd: Path) -> tuple[str, bool]:
    """The reporter's text, and whether all is well. Paths in `options` are absolute."""
    return _Linter(options, cwd).run()


class _Linter:
    def __init__(self, options: LintOptions, cwd: Path) -> None:
        self._options, self._cwd = options, cwd
        self._found: list[Diagnostic] = []
        self._projects: dict[Path, Project | None] = {}
        self._configurer = Configurer(new_plugins(options.via))

        first = options.specs[0] if options.specs else cwd
        base = first if first.is_dir() else first.parent
        self._project = self._project_of(base) or Project(base)
        # With a folder of specs, `eval` resolves a plugin's path from it, and Vally's lint from
        # its parent.
        given = [one for specifiers in options.plugins.values() for one in specifiers]
        given += filter(None, [options.eval_plugin])
        if options.specs and not any(os.path.exists(base / one) for one in given):
            base = first.parent
        load_listed(self._configurer.plugins, self._project, options.plugins, base)
        self._loader = SpecLoader(
            self._configurer.plugins, self._project, options.eval_plugin, base
        )
        secrets = self._project.config.secrets
        self._redactor = Redactor(secrets.names, secrets.allow)
        self._redactor.learn_variables(options.params)

    def run(self) -> tuple[str, bool]:
        options, plugins = self._options, self._configurer.plugins
        reporter = plugins.get(kinds.LINT_REPORTER, options.format)
        provided = options.eval_plugin or self._project.config.defaults.eval_provider
        specs = options.specs if provided else self._loader.expand(options.specs, self._project, {})
        for path in specs:
            self._check_spec(path)
        skills = list(self._check_skills(options.skills)) if options.skills else []
        if not (specs or skills):
            message, hint = f"there is no SKILL.md in {options.skills}", "name specs with -e"
            self._found.append(
                Diagnostic(severity="warning", code="no-skills", message=message, suggestion=hint)
            )

        found = distinct([self._shown(one) for one in self._found + plugins.notices])
        ctx = LintContext(
            diagnostics=tuple(found),
            specs=tuple(map(self._relative, specs)),
            skills=tuple(map(self._relative, skills)),
            passed=not any(map(self._fails, found)),
            strict=options.strict,
            verbose=options.verbose,
            cwd=self._cwd,
            version=VERSION,
        )
        return format_findings(reporter, ctx), ctx.passed

    def _fails(self, found: Diagnostic) -> bool:
        excuse = self._configurer.plugins.hooks.hook.excuse_warning
        return found.severity == "error" or (self._options.strict and not excuse(warning=found))

    def _check_spec(self, path: Path) -> None:
        project = self._project_of(path if path.is_dir() else path.parent)
        if project is None:  # Without it, the spec would show errors that are not its own.
            return
        project = project if project.file else self._fallback_project()
        try:
            for loaded in self._loader.load(path, project, self._options.params):
                self._found += lint_spec(loaded, self._configurer)
        except DocumentError as error:
            self._found.append(as_diagnostic(error))
        except TrialrunError as error:  # An eval provider's.
            self._found.append(finding(path, None, LOAD_ERROR, str(error)))

    def _project_of(self, folder: Path) -> Project | None:
        """None if its file is bad, which is a finding like any other."""
        if folder not in self._projects:
            try:
                self._projects[folder] = project = find_project(folder)
                self._found += project.warnings
            except InvalidInput as error:
                self._projects[folder] = None
                self._found += error.diagnostics
        return self._projects[folder]

    def _fallback_project(self) -> Project:
        """As in a run, a spec outside any project takes the first spec's, or the current one."""
        return self._project if self._project.file else self._project_of(self._cwd) or self._project

    def _check_skills(self, start: Path) -> Iterator[Path]:
        from trialrun.commands.lint.scans import AllowList, scan_dependencies, scan_references
        from trialrun.commands.lint.skills import check_skill
        from trialrun.inputs.project.skills import discover_skills

        domains, dependencies = self._options.known_domains, self._options.allowed_external_deps
        known = domains and AllowList(domains, "--known-domains")
        allowed = dependencies and AllowList(dependencies, "--allowed-external-deps")
        if not start.exists():
            raise TrialrunError(f"there is no {start}; name a folder of skills, or specs with -e")
        by_name: dict[str, Path] = {}
        for folder in discover_skills(start):
            by_name.setdefault(folder.name, folder)
        for folder in by_name.values():
            skill = check_skill(folder)
            self._found += skill.found
            self._found += scan_references(skill, known) if known else ()
            self._found += scan_dependencies(skill, allowed) if allowed else ()
            yield skill.file

    def _shown(self, diagnostic: Diagnostic) -> Diagnostic:
        diagnostic = self._redactor.model(diagnostic)
        if place := diagnostic.location:
            place = place.model_copy(update={"file": self._relative(place.file)})
        return diagnostic.model_copy(update={"location": place})

    def _relative(self, path: Path | str) -> str:
        return str(path).removeprefix(os.path.join(self._cwd, ""))
