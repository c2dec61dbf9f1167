"""Audit a spec in this process."""

from support.specs import spec
from trialrun.commands.audit.start import AuditOptions, run_audit
from trialrun.plan.options import EvalOptions
from trialrun.record.audit import read_audit


def audit_file(project, file, given=None, **own):
    """The exit code, and the stored result."""
    options = EvalOptions.of(eval_spec=[file], **(given or {}))
    code = run_audit(options, AuditOptions(**own), project.path, owns_process=False)
    return code, read_audit(max((project.path / "trialrun-audit-results").iterdir()))


def audit(project, stimulus, files=None, root=None, given=None, **own):
    """The exit code, and the result for the one stimulus, whose fixture holds `files`."""
    for name, text in (files or {}).items():
        project.write(f"repo/{name}", text)
    fixture = {"agent_environment": {"files": [{"src": "repo", "dest": "."}]}} if files else {}
    file = project.write("eval.yaml", spec(stimulus, **{**fixture, **(root or {})}))
    code, result = audit_file(project, file, given, **own)
    return code, result.stimuli[0]


def outcomes(found):
    return {one.label: one.outcome for one in found.tried}
