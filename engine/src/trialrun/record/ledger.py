"""`spend.ndjson`: each model call as it is paid for, so that a stopped trial stays counted."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import to_json

from trialrun.record.errors import RecordError
from trialrun.record.manifest import SPEND
from trialrun.record.writer import LinesFile
from trialrun_core import Spend


class Ledger:
    def __init__(self, run_dir: Path) -> None:
        self._path = run_dir / SPEND
        self._file: LinesFile | None = None

    def add(self, tokens: int, dollars: float | None) -> None:
        line = to_json({"totalTokens": tokens, "costUsd": dollars}, inf_nan_mode="null") + b"\n"
        # This is called from inside an agent's turn. If the disk is full, its result will say so.
        with suppress(OSError, RecordError):
            if self._file is None:
                self._file = LinesFile(self._path)
                line = b"\n" * bool(self._path.stat().st_size) + line  # The last may be torn.
            self._file.append(line)

    def total(self) -> Spend:
        tokens, dollars = 0, None
        with suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with suppress(ValidationError):
                    call = Spend.model_validate_json(line)
                    tokens += call.total_tokens
                    if call.cost_usd is not None:
                        dollars = (dollars or 0) + call.cost_usd
        return Spend(total_tokens=tokens, cost_usd=dollars)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
