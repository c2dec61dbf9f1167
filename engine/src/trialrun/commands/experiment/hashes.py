"""Hashes that say whether two results had the same inputs, wherever those were checked out."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trialrun.base.hashing import hash_path, short_hash
from trialrun.inputs.documents.params import sidecar_of
from trialrun.inputs.experiment.variants import config_of
from trialrun.plan.model import EvalPlan


@dataclass(frozen=True)
class EvalHashes:
    eval: str
    """The spec, its params, and the files that its stimuli name."""
    config: str
    """The variant's defaults and root environment, with its fixtures and skills."""


class EvalHasher:
    def __init__(self, roots: Sequence[Path], skip: Sequence[Path]) -> None:
        self._roots, self._skip = roots, {os.path.realpath(path) for path in skip}
        self._contents: dict[Path, str] = {}

    def of(self, planned: EvalPlan) -> EvalHashes:
        loaded = planned.loaded
        folder, environment = loaded.path.parent, loaded.spec.environment
        names = (
            [*(file.src for file in environment.files), *(environment.skills or ())]
            if environment
            else []
        )
        shared = [Path(os.path.normpath(folder / name)) for name in names]
        own = [
            p for p in planned.inputs if p not in (*shared, loaded.path, sidecar_of(loaded.path))
        ]

        source = loaded.site.document.source
        for extra in (loaded.params, sorted(map(self._content, own))):
            source += b"\0" + short_hash(extra).encode() if extra else b""
        config = json.dumps(
            config_of(loaded), sort_keys=True, separators=(",", ":"), ensure_ascii=False
        )
        # An MCP server's paths are absolute by now.
        for root in sorted((folder, *self._roots), key=lambda path: -len(path.parts)):
            config = config.replace(f'"{root}/', '"./')
        config += "".join(map(self._content, shared))
        return EvalHashes(short_hash(source), short_hash(config.encode()))

    def _content(self, path: Path) -> str:
        if path not in self._contents:
            self._contents[path] = hash_path(path, self._skip)
        return self._contents[path]
