"""The input builder: the one place that reads facts, and only those that were declared."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json

from trialrun.commands.reports.decoders import DECODERS, NEED_EVENTS, Trial
from trialrun.commands.reports.planning import Consumer
from trialrun.commands.reports.sample import SampledRuns
from trialrun.commands.reports.sidecars import SidecarReader, custom_fact
from trialrun.commands.reports.spool import Spool, Ticket, encode, encode_parsed, in_lanes
from trialrun.record import StoredSlot
from trialrun.record.errors import Damage
from trialrun_core import Fact
from trialrun_core.loader import describe_exception
from trialrun_core.report import FactRequirement, Read, Sample, check_result, run_provenance

T = TypeVar("T")
_Inputs = tuple[FactRequirement, ...]
_MOST_HELD_BYTES = 128
_OWNERS_FOR_A_LANE = 300


class Stored(NamedTuple):
    """A fact as JSON, so that each reader gets a copy of its own."""

    head: Read
    """The read without its value, unless that is a short string."""
    data: bytes | None = None
    spooled: tuple[Spool, Ticket] | None = None
    """In place of `data`, if that is long."""


@lru_cache(maxsize=512)  # Most are alike, and are then held once.
def _held(state: Any, collection: Any, decoding: Any, issues: Any, data: bytes | None) -> Stored:
    head = Read(state=state, collection=collection, decoding=decoding, issues=issues)
    if data and data.startswith(b'"'):  # No reader can change a string, so they share the read.
        return Stored(replace(head, value=json.loads(data)))
    return Stored(head, data)


def _store(
    decode: Callable[[T], Read],
    source: T,
    spool: Spool,
    as_json: Callable[[Any], bytes] = encode_parsed,
) -> Stored:
    try:
        read = decode(source)
        data = as_json(read.value) if read.state == "read" else None
    except (Damage, TypeError, ValueError) as error:
        problem = str(error) if isinstance(error, Damage) else f"its value is not JSON: {error}"
        return Stored(Read(state="invalid", issues=(problem,)))
    if data is None or len(data) <= _MOST_HELD_BYTES:
        return _held(read.state, read.collection, read.decoding, read.issues, data)
    head = _held(read.state, read.collection, read.decoding, read.issues, None).head
    return Stored(head, None, (spool, spool.put(data)))


class Facts:
    def __init__(self, record: SampledRuns, spool: Spool) -> None:
        self.reads: dict[FactRequirement, dict[str, Stored]] = defaultdict(dict)
        self.invalid: dict[FactRequirement, dict[str, str]] = defaultdict(dict)
        """What is wrong, by owner."""
        self._record, self._spool, self._sidecars = record, spool, cache(SidecarReader)

    def read(self, fact: FactRequirement, owner: str) -> Read:
        head, data, spooled = self.reads[fact][owner]
        if spooled:
            data = spooled[0].get(spooled[1])
        if data is None:
            return head
        # Any depth, if it is theirs.
        value = json.loads(data) if fact.parse else from_json(data)
        return Read(
            state=head.state,
            value=value,
            collection=head.collection,
            decoding=head.decoding,
            issues=head.issues,
        )

    def load(self, consumers: Sequence[Consumer]) -> None:
        """Read what they declare and is not here yet. Then parse the custom facts among it."""
        documents, reads = defaultdict(list), self.reads
        jobs = [
            (owner, wanted)
            for owner, declared in _wanted(consumers, self._record.sample).items()
            if (wanted := [fact for fact in declared if owner not in reads[fact]])
        ]

        def decode(lane: int, lanes: int, spool: Spool) -> list[list[Stored]]:
            of_run, of_attempt, runs = self._of_run, self._of_attempt, self._record.runs
            return [
                (of_run if owner in runs else of_attempt)(owner, wanted, spool)
                for owner, wanted in jobs[lane::lanes]
            ]

        decoded = in_lanes(decode, len(jobs), _OWNERS_FOR_A_LANE, self._spool)
        for number, (owner, wanted) in enumerate(jobs):
            place, lane = divmod(number, len(decoded))
            for fact, stored in zip(wanted, decoded[lane][place], strict=True):
                self._keep(fact, owner, stored)
                if fact.parse and stored.head.state == "read":
                    documents[fact].append(owner)
        for fact, owners in documents.items():
            assert fact.parse
            for owner in owners:
                parse, document = partial(_parse, fact.parse), self.read(fact, owner)
                self._keep(fact, owner, _store(parse, document, self._spool, encode))

    def _keep(self, fact: FactRequirement, owner: str, stored: Stored) -> None:
        self.reads[fact][owner] = stored
        if stored.head.state == "invalid":
            self.invalid[fact][owner] = stored.head.issues[0]

    def _of_run(self, run: str, wanted: list[FactRequirement], spool: Spool) -> list[Stored]:
        decode = _run_decoder(self._record, run, self._sidecars(self._record.runs[run][0]))
        return [_store(decode, fact, spool) for fact in wanted]

    def _of_attempt(
        self, attempt: str, wanted: list[FactRequirement], spool: Spool
    ) -> list[Stored]:
        run, slot, seen = self._record.attempts[attempt]
        found, brief, decode, kept = [], None, None, seen.facts(slot.spec.threshold)
        # What is kept outlasts this execution, but another lane may write only to its own spool.
        lasting = seen.spool if spool is self._spool else spool
        for fact in wanted:
            if fact.parse or fact.name not in DECODERS or fact.name in NEED_EVENTS:
                decode = decode or _attempt_decoder(slot, self._sidecars(run))
                found.append(_store(decode, fact, spool))
                continue
            if fact.name not in kept:
                brief = brief or Trial(slot, seen.brief_line())
                kept[fact.name] = _store(DECODERS[fact.name], brief, lasting)
            found.append(kept[fact.name])
        return found


def _parse(parse: Callable[[Fact], object], document: Read) -> Read:
    try:
        return Read(state="read", value=parse(Fact.model_validate(document.value)))
    except (Exception, SystemExit) as error:
        raise Damage(f"parse raised {describe_exception(error)}") from None


def owners_of(fact: FactRequirement, consumer: Consumer, sample: Sample) -> Iterable[str]:
    """The runs or attempts whose `fact` the consumer declared."""
    if fact.owner == "run" and consumer.slots is None:
        return (run.id for run in sample.runs)
    if fact.owner == "run":
        return dict.fromkeys(slot.run_id for slot in consumer.slots or ())
    slots = sample.included if consumer.slots is None else consumer.slots
    return (slot.attempt_id for slot in slots if slot.state == "included" and slot.attempt_id)


def _wanted(consumers: Sequence[Consumer], sample: Sample) -> dict[str, _Inputs]:
    """By owner. Consumers have few lists of inputs between them, so each is merged as a whole."""
    wanted: dict[str, _Inputs] = {}

    @cache
    def merged(known: _Inputs, inputs: _Inputs, kind: str) -> _Inputs:
        return tuple(dict.fromkeys((*known, *(one for one in inputs if one.owner == kind))))

    everywhere = set()
    for consumer in consumers:
        inputs = tuple(consumer.inputs)
        for kind in ("attempt", "run"):
            if (own := merged((), inputs, kind)) and own not in everywhere:
                for owner in owners_of(own[0], consumer, sample):
                    wanted[owner] = merged(wanted.get(owner, ()), own, kind)
                if consumer.slots is None:
                    everywhere.add(own)
    return wanted


def _unsupported(fact: FactRequirement) -> Read:
    return Read(state="unsupported", issues=(f"this Trialrun has no decoder for {fact.name}",))


def _run_decoder(
    record: SampledRuns, run: str, sidecars: SidecarReader
) -> Callable[[FactRequirement], Read]:
    def decode(fact: FactRequirement) -> Read:
        if fact.parse:
            return custom_fact(sidecars.facts("."), fact.name, "facts.json")
        if fact.name == run_provenance.name:
            return sidecars.provenance(record.runs[run][1])
        if fact.name == check_result.name:
            return sidecars.check_result
        return _unsupported(fact)

    return decode


def _attempt_decoder(
    slot: StoredSlot, sidecars: SidecarReader
) -> Callable[[FactRequirement], Read]:
    """For the facts that need the folder. Its line is read again, to see that it still stands."""
    read_line = cache(lambda: Trial(slot, slot.line()))
    decoders = DECODERS | {"trialrun.diff": sidecars.diff, "trialrun.sources": sidecars.sources}

    def decode(fact: FactRequirement) -> Read:
        trial = read_line()
        if fact.parse:
            home = trial.trial_dir
            return custom_fact(sidecars.facts(home), fact.name, f"{home}/facts.json")
        return decoders[fact.name](trial) if fact.name in decoders else _unsupported(fact)

    return decode
