"""The input builder: the one place that reads facts, and only those that were declared."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from trialrun.commands.reports.decoders import DECODERS, Trial
from trialrun.commands.reports.planning import Consumer
from trialrun.commands.reports.sample import SampledRuns
from trialrun.commands.reports.sidecars import SidecarReader, custom_fact
from trialrun.commands.reports.spool import Spool, Ticket, encode
from trialrun.record.errors import Damage
from trialrun_core import Fact
from trialrun_core.loader import describe_exception
from trialrun_core.report import FactRequirement, Read, Sample, run_provenance


class Stored(NamedTuple):
    head: Read
    """The read without its value. Equal ones are shared."""
    ticket: Ticket | None


class Facts:
    def __init__(self, record: SampledRuns, spool: Spool) -> None:
        self.reads: dict[FactRequirement, dict[str, Stored]] = defaultdict(dict)
        self.invalid: dict[FactRequirement, dict[str, str]] = defaultdict(dict)
        """What is wrong, by owner."""
        self._record, self._spool, self._sidecars = record, spool, cache(SidecarReader)
        self._heads: dict[tuple[object, ...], Read] = {}

    def store(self, fact: FactRequirement, owner: str, decode: Callable[[], Read]) -> None:
        try:
            read = decode()
            ticket = self._spool.put(encode(read.value)) if read.state == "read" else None
        except (Damage, TypeError, ValueError) as error:
            problem = str(error) if isinstance(error, Damage) else f"its value is not JSON: {error}"
            self.invalid[fact][owner] = problem
            read, ticket = Read(state="invalid", issues=(problem,)), None
        key = read.state, read.collection, read.decoding, read.issues
        if key not in self._heads:
            self._heads[key] = _with_value(read, None)
        self.reads[fact][owner] = Stored(self._heads[key], ticket)

    def read(self, fact: FactRequirement, owner: str) -> Read:
        head, ticket = self.reads[fact][owner]
        return _with_value(head, json.loads(self._spool.get(ticket))) if ticket else head

    def load(self, consumers: Sequence[Consumer]) -> None:
        """Read what they declare and is not here yet. Then parse the custom facts among it."""
        record, documents = self._record, defaultdict(list)
        for owner, wanted in _wanted(consumers, record.sample).items():
            if owner in record.runs:
                decode = _run_decoder(record, owner, self._sidecars(record.runs[owner][0]))
            else:
                decode = _attempt_decoder(record, owner, self._sidecars(record.attempts[owner][0]))
            for fact in wanted:
                if owner not in self.reads[fact]:
                    self.store(fact, owner, partial(decode, fact))
                    if self.reads[fact][owner].ticket:
                        documents[fact].append(owner)
        for fact, owners in documents.items():
            for owner in owners if fact.parse else ():
                self.store(fact, owner, partial(_parse, fact.parse, self.read(fact, owner)))


def _with_value(read: Read, value: object) -> Read:
    return Read(
        state=read.state,
        value=value,
        collection=read.collection,
        decoding=read.decoding,
        issues=read.issues,
    )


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


def _wanted(consumers: Sequence[Consumer], sample: Sample) -> dict[str, list[FactRequirement]]:
    wanted: dict[str, list[FactRequirement]] = defaultdict(list)
    everywhere = set()
    for consumer in consumers:
        for fact in consumer.inputs:
            if fact not in everywhere:
                for owner in owners_of(fact, consumer, sample):
                    if fact not in wanted[owner]:
                        wanted[owner].append(fact)
            if consumer.slots is None:
                everywhere.add(fact)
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
        return _unsupported(fact)

    return decode


def _attempt_decoder(
    record: SampledRuns, attempt: str, sidecars: SidecarReader
) -> Callable[[FactRequirement], Read]:
    read_line = cache(partial(Trial, record.attempts[attempt][1]))
    decoders = DECODERS | {"trialrun.diff": sidecars.diff, "trialrun.sources": sidecars.sources}

    def decode(fact: FactRequirement) -> Read:
        trial = read_line()
        if fact.parse:
            home = trial.trial_dir
            return custom_fact(sidecars.facts(home), fact.name, f"{home}/facts.json")
        return decoders[fact.name](trial) if fact.name in decoders else _unsupported(fact)

    return decode
