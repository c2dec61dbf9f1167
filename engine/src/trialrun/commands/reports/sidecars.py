"""The facts that live in files beside `results.jsonl`: patches, specs, custom facts, provenance."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from trialrun.base.patches import parse_patch
from trialrun.base.text import parse_json
from trialrun.commands.reports.checks import check_result
from trialrun.commands.reports.decoders import Trial, read, unavailable
from trialrun.commands.reports.renames import with_renames
from trialrun.record import StoredEval, StoredRun
from trialrun.record.errors import Damage
from trialrun.record.gate import GateResult, read_gate
from trialrun.record.manifest import FACTS, FROM_INDEX, PATCH
from trialrun.record.parts import validated
from trialrun_core import Fact, TrialrunError
from trialrun_core.report import Read

MAX_PATCH_BYTES = 4 << 20
_WHOLE_SPEC_CHARS = 8192
"""Each trial gets its own copy, so a longer spec is handed over a stimulus at a time."""


class SidecarReader:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._specs: dict[str, tuple[str, list[str], dict[str, tuple[int, int]]]] = {}

    def _file(self, relative: str) -> Path:
        try:
            return self._run.files.file(relative)
        except (TrialrunError, ValueError, RuntimeError):
            raise Damage(f"{relative} is not a path inside the run folder") from None

    def _bytes(self, relative: str, limit: int = -1) -> bytes:
        try:
            if not (file := self._file(relative)).is_file():
                raise Damage(f"{relative} is missing")
            with file.open("rb") as stream:
                return stream.read(limit)
        except OSError as error:
            raise Damage(f"{relative}: {error.strerror}") from None

    @cached_property
    def _vally_trial_dirs(self) -> dict[str, str]:
        """Vally's lines do not name their folder, but each folder names its trial."""
        root, found = self._run.path, []
        for results in self._run.files.result_files:
            for file in (root / results).parent.glob("*/*/*/*/metadata.json"):
                with suppress(Damage, ValueError, KeyError, TypeError):
                    about = parse_json(self._bytes(str(file.relative_to(root))))
                    folder = str(file.parent.relative_to(root))
                    found.append((str(about["startedAt"]), str(about["trialId"]), folder))
        return {trial: folder for _, trial, folder in sorted(found)}  # The last retry wins.

    def _as_typed(self, path: str | None) -> str | None:
        """From where the run was started, so that a shared report does not name a home folder."""
        manifest = self._run.manifest
        return path and path.removeprefix(f"{manifest.invocation.cwd}/") if manifest else path

    def _command_line(self, argv: Sequence[str]) -> list[str]:
        """Report code never learns where the record is, even from `--output-dir`."""
        root = re.compile(rf"(^|=){re.escape(str(self._run.path.parent))}(?=/|$)")
        words = [self._as_typed(root.sub(r"\1RECORD", word)) or "" for word in argv[1:]]
        program = Path(argv[0]).name.replace("__main__.py", "trialrun") if argv else None
        return [program, *words] if program else []

    def diff(self, trial: Trial) -> Read:
        inline, path = trial.diff, trial.diff_path
        may_have_had_one = inline is None and (path or not self._run.manifest)
        if may_have_had_one and (self._run.path / FROM_INDEX).exists():
            return unavailable("the index does not keep diffs")
        if inline is None and path is None and self._run.manifest is None:
            home = self._vally_trial_dirs.get(trial.slot.item_id or "")
            path = f"{home}/{PATCH}" if home and self._file(f"{home}/{PATCH}").is_file() else None
        if inline is not None:
            data = inline.encode()
        elif path is not None:
            data = self._bytes(path, MAX_PATCH_BYTES + 1)
        else:
            return unavailable(trial.diff_error or "no diff was taken")
        patch = data[:MAX_PATCH_BYTES].decode(errors="replace")
        if len(data) <= MAX_PATCH_BYTES and "diff" not in trial.alterations.cut:
            patch = with_renames(patch)
        files = [
            {"path": file.path, "change": file.change, "added": file.added, "removed": file.removed}
            | _present({"from": file.renamed_from})
            for file in parse_patch(patch)
        ]
        too_long = f"only the first {MAX_PATCH_BYTES >> 20} MiB of the patch were read"
        return read(
            {"patch": patch, "files": files, "leftOut": trial.alterations.left_out},
            uncollected="the stored patch was cut" if "diff" in trial.alterations.cut else None,
            undecoded=too_long if len(data) > MAX_PATCH_BYTES else None,
        )

    def sources(self, trial: Trial) -> Read:
        if (copy := trial.slot.spec.source) is None:
            return unavailable("the run kept no copy of the spec")
        if copy not in self._specs:
            text = self._bytes(copy).decode("utf-8-sig", "replace").replace("\r\n", "\n")
            self._specs[copy] = text, text.split("\n"), _stimulus_lines(text)
        text, lines, spans = self._specs[copy]
        span = spans.get(trial.slot.stimulus)
        value: dict[str, Any] = {
            "file": self._as_typed(trial.slot.spec.file) or copy,
            "text": text,
            "firstLine": 1,
        }
        value |= {"stimulusLines": span} if span else {}
        if len(text) <= _WHOLE_SPEC_CHARS:
            return read(value)
        if span:
            part = "\n".join(lines[span[0] - 1 : span[1]])
            return read(value | {"text": part, "firstLine": span[0]})
        start = text[:_WHOLE_SPEC_CHARS]
        return read(value | {"text": start}, undecoded="the stimulus is not written in the spec")

    def facts(self, folder: str | None) -> dict[str, Any]:
        """The documents in a folder's `facts.json`, not yet checked."""
        name = FACTS if folder == "." else f"{folder}/{FACTS}"
        if folder is None or not self._file(name).exists():
            return {}
        try:
            found = parse_json(self._bytes(name).decode("utf-8-sig"))
        except ValueError as error:
            raise Damage(f"{name}: not JSON: {error}") from None
        if not isinstance(found, dict):
            raise Damage(f"{name}: not a JSON object")
        return found

    def provenance(self, one: StoredEval) -> Read:
        run, spec, seen = self._run, one.spec, one.provenance
        if run.damage:
            raise Damage(run.damage)
        found: dict[str, Any] = {
            "runId": seen.run_id,
            "baseline": seen.baseline,
            "experimentName": seen.experiment_name,
            "experimentRunId": seen.experiment_run_id,
            "executor": spec.executor_name or seen.executor,
            "agentModel": seen.agent_model,
            "status": "completed" if one.specs else "unknown",
            "startedAt": run.started_at,
            "specFile": self._as_typed(spec.file),
            "description": spec.eval_description,
            "judgeModel": spec.judge_model,
            "threshold": spec.threshold,
            "score": spec.overall_score if len(one.specs) == 1 else None,
            "passed": one.passed,
            "runPassed": run.passed,
            "progress": {"text": str(run.progress)} | _present(asdict(run.progress)),
            "work": run.work,
            "label": run.label,
        }
        if run.manifest:
            keys = {"run_id", "kind", "status", "started_at", "ended_at", "trialrun_version"}
            keys |= {"commit", "branch", "graded_from"}
            found |= run.manifest.model_dump(include=keys, exclude_none=True)
            found["argv"] = self._command_line(run.manifest.invocation.argv)
        if gate := self._gate:
            found["gate"] = {"verdict": gate.verdict, "reason": gate.reason}
        return read(_present(found))

    @cached_property
    def check_result(self) -> Read:
        return check_result(self._run)

    @cached_property
    def _gate(self) -> GateResult | None:
        manifest = self._run.manifest
        ended = manifest and manifest.kind == "gate" and manifest.status != "running"
        with suppress(TrialrunError, OSError):  # `check_result` names the damage.
            return read_gate(self._run.path) if ended else None
        return None


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def custom_fact(documents: dict[str, Any], name: str, where: str) -> Read:
    if name not in documents:
        return unavailable(f"{name} was not recorded")
    fact: Fact = validated(Fact, documents[name], where, name)
    return read({"observedAt": fact.observed_at, "value": fact.value})


def _stimulus_lines(text: str) -> dict[str, tuple[int, int]]:
    """The first and last line of each stimulus, counted from 1."""

    def child(node: Any, key: str) -> Any:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return next((value for name, value in pairs if name.value == key), None)

    try:
        stimuli = child(yaml.compose(text, Loader=yaml.CBaseLoader), "stimuli")
    except yaml.YAMLError:
        return {}
    spans = {}
    for node in stimuli.value if isinstance(stimuli, yaml.SequenceNode) else ():
        if isinstance(name := child(node, "name"), yaml.ScalarNode):
            # A block ends where the next begins; a flow mapping ends on its own last line.
            last = node.end_mark.line + bool(node.flow_style or node.end_mark.index == len(text))
            spans[name.value] = node.start_mark.line + 1, max(last, node.start_mark.line + 1)
    return spans
