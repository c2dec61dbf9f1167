"""The stored trials that `--reuse` offers, each once, whatever number of folders hold it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from trialrun.model.fingerprint import STIMULUS, Fingerprint, changed_parts
from trialrun.plan.options import EvalOptions
from trialrun.plan.reuse.source import changes_text
from trialrun.record.reader import RunReader, find_runs
from trialrun.record.reusable import Reusable, reusable_in
from trialrun.record.run import open_run
from trialrun_core import TrialrunError

Home = tuple[str, str]
"""An eval's name and variant."""
_CLOCK_SKEW_SECONDS = 3600


def _key(fingerprint: Fingerprint) -> frozenset[tuple[str, str]]:
    return frozenset(fingerprint.agent.items())


class Shelf:
    def __init__(
        self, options: EvalOptions, wanted: Collection[Fingerprint], taken: Collection[str]
    ) -> None:
        """`taken` holds the work that the run has already."""
        self._max_age, self._now, self._taken = options.reuse_max_age, datetime.now(UTC), {*taken}
        # By the agent's fingerprint, then by the work, its copies. The newest run's come first.
        self._works: dict[object, dict[str, list[Reusable]]] = {_key(one): {} for one in wanted}
        self._refused: dict[object, str] = {}
        self._others: dict[str | None, dict[tuple[Home, object], Fingerprint]] = defaultdict(dict)
        self.warnings: list[str] = []
        for folder in self._newest_first(options.reuse):
            try:
                self._read(folder)
            except (OSError, TrialrunError) as error:
                self.warnings.append(f"{folder} is not reused: {error}")

    def _newest_first(self, roots: Collection[Path]) -> list[Path]:
        started: dict[Path, str] = {}
        for root in roots:
            if root.is_file():
                raise TrialrunError(f"--reuse {root} is a file; name a run folder, or one of them")
            try:
                folders = find_runs(root)
            except OSError as error:
                raise TrialrunError(f"--reuse {root}: {error}") from None
            if not folders:
                self.warnings.append(f"--reuse {root} holds no run, so nothing is taken from it")
            for folder in map(Path.resolve, folders):
                started[folder] = ""
                with suppress(OSError, TrialrunError):  # Reading it will say so.
                    manifest = RunReader(folder).manifest
                    started[folder] = manifest.started_at if manifest else ""
        return sorted(started, key=lambda folder: (started[folder], folder.name), reverse=True)

    def _read(self, folder: Path) -> None:
        run, found = open_run(folder), False
        if run.damage:
            raise TrialrunError(run.damage)
        if run.manifest and (changed := run.manifest.changed_meanwhile):
            raise TrialrunError(f"{changed[0]} changed while it ran")
        for one in reusable_in(run):
            key, found = _key(one.fingerprint), True
            if key not in self._works:
                others = self._others[one.fingerprint.agent.get(STIMULUS)]
                others.setdefault((_home_of(one), key), one.fingerprint)
            elif why := self._refusal(one):
                self._refused.setdefault(key, why)
            else:
                self._works[key].setdefault(one.origin.work_id, []).append(one)
        if run.recorded and not found:
            raise TrialrunError("its trials have no fingerprints")

    def _refusal(self, one: Reusable) -> str | None:
        age = (self._now - one.ran_at).total_seconds()
        if one.is_error:
            return "the stored trial ended in an error"
        if age > self._max_age.seconds:
            return f"the stored trial expired: it is older than --reuse-max-age {self._max_age}"
        if age < -_CLOCK_SKEW_SECONDS:
            return "the stored trial is dated in the future"
        return "Trialrun could not see all its inputs" if one.fingerprint.unseen else None

    def offers(self, now: Fingerprint, home: Home | None) -> Iterator[Reusable]:
        """Never ordered by verdict. With a `home`, only what that eval and variant stored."""
        for work_id, copies in self._works[_key(now)].items():
            own = [one for one in copies if home in (None, _home_of(one))]
            if own and work_id not in self._taken:
                yield next((one for one in own if one.fingerprint.grading == now.grading), own[0])

    def take(self, one: Reusable) -> None:
        self._taken.add(one.origin.work_id)

    def why_not(self, now: Fingerprint, home: Home) -> str:
        """Why there is nothing more for a stimulus."""
        key = _key(now)
        if key in self._refused:
            return self._refused[key]
        if self._works[key]:
            return "there are not enough stored trials"
        others = self._others[now.agent.get(STIMULUS)].items()
        near = [
            (there != home, changed_parts(then.agent, now.agent))
            for (there, _), then in others
            if there[0] == home[0]
        ]
        if not near:
            return "no trial of it is stored"
        return changes_text(min(near, key=lambda pair: (pair[0], len(pair[1])))[1])


def _home_of(one: Reusable) -> Home:
    return one.slot.spec.name, one.slot.spec.variant
