"""The files that an experiment adds to a run folder, in Vally's formats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from trialrun.base.hashing import short_hash
from trialrun.base.text import timestamp
from trialrun.base.version import VERSION
from trialrun.commands.experiment.hashes import EvalHashes
from trialrun.commands.experiment.shards import Shard, key_order
from trialrun.inputs.experiment.definition import Experiment
from trialrun.inputs.experiment.variants import config_of, masked, settings_of
from trialrun.plan.model import EvalPlan, Plan, Slot
from trialrun.record import open_run
from trialrun.record.manifest import SHARD_MANIFEST
from trialrun.record.writer import replace_file

SNAPSHOT = "plan-snapshot.json"
SUMMARY = "run-summary.jsonl"
ARTIFACT_VERSION = 2


@dataclass(frozen=True)
class Described:
    plan: EvalPlan
    file: str
    """Relative to the experiment's folder."""
    hashes: EvalHashes


def shard_key(slot: Slot, file: str) -> str:
    """Its id with the spec's path made relative, so that it is the same on every machine."""
    return file + slot.id.removeprefix(slot.eval.planned.eval_file_path)


def copy_report(run_dir: Path) -> None:
    """Vally calls an experiment's Markdown report `report.md`."""
    if (run_dir / "eval-results.md").is_file():
        replace_file(run_dir / "report.md", (run_dir / "eval-results.md").read_bytes())


class ExperimentFiles:
    def __init__(
        self,
        experiment: Experiment,
        plan: Plan,
        evals: Mapping[EvalPlan, Described],
        all_slots: Sequence[Slot],
        shard: Shard,
        only_variant: str | None,
    ) -> None:
        self._experiment, self._plan, self._evals, self._shard = experiment, plan, evals, shard
        self._keys: dict[EvalPlan, list[str]] = {one: [] for one in evals}
        for slot in all_slots:
            self._keys[slot.eval].append(self._key(slot))
        trials = [
            [
                one.file,
                one.hashes.eval,
                one.hashes.config,
                bool(key.planned.failure),
                self._keys[key],
            ]
            for key, one in evals.items()
        ]
        self._identity = {
            "runId": plan.options.run_id,
            "name": experiment.name,
            "experimentFile": experiment.path.name,
            "experimentHash": short_hash(experiment.site.document.source),
            "vallyVersion": f"trialrun-{VERSION}",
            "baseline": experiment.baseline,
            "variantNames": [name for name in experiment.variants if only_variant in (None, name)],
            "vary": experiment.vary,
            "planDigest": short_hash([trials, VERSION, plan.options.ignore_limits]),
        }

    def fields(self, slot: Slot) -> dict[str, Any]:
        """What each result line gains."""
        block = {key: self._identity[key] for key in ("name", "runId", "baseline")}
        return {
            "shardKey": self._key(slot),
            "experiment": block | self._about(self._evals[slot.eval]),
        }

    def begin(self, run_dir: Path, result_files: Mapping[str, str]) -> None:
        snapshot = {
            "type": "experiment-plan-snapshot",
            "version": ARTIFACT_VERSION,
            **{key: self._identity[key] for key in ("planDigest", "vallyVersion")},
            "evals": [self._snapshot_of(one) for one in self._evals.values()],
            "diagnostics": [one.to_dict() for one in self._plan.diagnostics],
        }
        self._write(run_dir / SNAPSHOT, to_json(snapshot, indent=2))
        for variant, name in result_files.items():
            own = [one for one in self._evals.values() if one.plan.planned.variant == variant]
            lines = [to_json(self._summary_of(one)) + b"\n" for one in own]
            self._write((run_dir / name).with_name(SUMMARY), b"".join(lines))
        self._write_manifest(run_dir, [])

    def end(self, run_dir: Path) -> None:
        keys = (slot.shard_key for slot in open_run(run_dir).recorded)
        self._write_manifest(run_dir, list(filter(None, keys)))
        if self._shard.strategy == "none":
            copy_report(run_dir)

    def _key(self, slot: Slot) -> str:
        return shard_key(slot, self._evals[slot.eval].file)

    def _about(self, one: Described) -> dict[str, str]:
        hashes = {"evalHash": one.hashes.eval, "configHash": one.hashes.config}
        return {"variant": one.plan.planned.variant, "evalFile": one.file, **hashes}

    def _snapshot_of(self, one: Described) -> dict[str, Any]:
        stimuli = [planned.work.item.stimulus for planned in one.plan.stimuli]
        entry = {
            **one.plan.planned.to_dict(),
            "evalFile": one.file,
            "shardKeys": self._keys[one.plan],
        }
        del entry["evalFilePath"]
        entry["stimuli"] = [
            {
                "name": stimulus.name,
                "graders": [grader.to_dict() for grader in stimulus.graders],
                "environment": masked(settings_of(stimulus.environment)),
            }
            for stimulus in stimuli
        ]
        return dict(masked(entry))

    def _summary_of(self, one: Described) -> dict[str, Any]:
        config = masked(config_of(one.plan.loaded))
        shared = ("runId", "experimentFile", "experimentHash", "vallyVersion")
        return {
            "type": "experiment-run-summary",
            "experiment": self._experiment.name,
            **self._about(one),
            **{f"resolved{key.title()}": value for key, value in config.items()},
            **{key: self._identity[key] for key in shared},
            "timestamp": timestamp(),
        }

    def _write_manifest(self, run_dir: Path, completed: list[str]) -> None:
        shard, selected = self._shard, sorted(map(self._key, self._plan.slots), key=key_order)
        manifest = {
            "type": "experiment-shard-manifest",
            "version": ARTIFACT_VERSION,
            "experiment": self._identity,
            "shard": {
                "index": shard.index,
                "total": shard.total,
                "strategy": {"name": shard.strategy, "specifier": shard.specifier},
                "selectedShardKeys": selected,
                "completedShardKeys": sorted(completed, key=key_order),
                "status": "complete" if len(completed) == len(selected) else "partial",
            },
        }
        replace_file(run_dir / SHARD_MANIFEST, to_json(manifest, indent=2))

    def _write(self, path: Path, data: bytes) -> None:
        replace_file(path, self._plan.redactor.data(data))
