"""Which stored trial each slot takes, and why the others take none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from trialrun.plan.fingerprints import fingerprint_of
from trialrun.plan.model import Plan, Slot
from trialrun.plan.reuse.shelf import Home, Shelf
from trialrun.plan.reuse.source import source_for
from trialrun.record.reusable import Reusable
from trialrun_core import Diagnostic, EvalScope

_NAMES_SHOWN = 5


def match(plan: Plan, settled: Collection[str], taken: Collection[str]) -> Plan:
    groups: dict[int, list[Slot]] = defaultdict(list)
    notes, unseen = {}, []
    for slot in plan.slots:
        now = fingerprint_of(slot)
        if now and now.unseen:
            notes[slot.id] = "; ".join(now.unseen)
            unseen.append(slot)
        elif now and slot.source is None and slot.id not in settled:
            groups[id(slot.stimulus)].append(slot)
    wanted = {key: now for key, slots in groups.items() if (now := fingerprint_of(slots[0]))}
    shelf, chosen = Shelf(plan.options, wanted.values(), taken), dict[Slot, Reusable]()
    # Each stimulus has the first claim to its own trials. Shards cannot see each other's claims,
    # so they take only a slot's own.
    for anywhere in (False,) if plan.is_shard else (False, True):
        for key, slots in groups.items():
            offers = shelf.offers(wanted[key], None if anywhere else _home(slots[0]))
            free = [slot for slot in slots if slot not in chosen]
            for slot, one in _deal(offers, free, by_number_only=plan.is_shard):
                chosen[slot] = one
                shelf.take(one)

    sources = {}
    for key, slots in groups.items():
        for slot in slots:
            if slot not in chosen:
                notes[slot.id] = shelf.why_not(wanted[key], _home(slot))
            elif (source := source_for(chosen[slot], slot, plan)).lacks_evidence:
                notes[slot.id] = f"{source.grade_again}, and {source.lacks_evidence}"
            else:
                sources[slot] = replace(slot, source=source)
                notes |= {slot.id: source.grade_again} if source.grade_again else {}
    warnings = [Diagnostic(severity="warning", code="reuse", message=m) for m in shelf.warnings]
    return replace(
        plan,
        slots=tuple(sources.get(slot, slot) for slot in plan.slots),
        reuse_notes=notes,
        diagnostics=(*plan.diagnostics, *warnings, *_never_reused(unseen, notes)),
    )


def _deal(
    offers: Iterable[Reusable], slots: Sequence[Slot], *, by_number_only: bool
) -> Iterator[tuple[Slot, Reusable]]:
    """A trial keeps its number where it can."""
    free, spare = {slot.index: slot for slot in slots}, []
    for one in list(islice(offers, None if by_number_only else len(slots))):
        if one.slot.trial_index in free:
            yield free.pop(one.slot.trial_index), one
        elif not by_number_only:
            spare.append(one)
    yield from zip(free.values(), spare, strict=False)


def _home(slot: Slot) -> Home:
    return slot.eval.planned.eval_name, slot.eval.planned.variant


def _never_reused(slots: Sequence[Slot], notes: Mapping[str, str]) -> list[Diagnostic]:
    groups: dict[tuple[str, str], list[Slot]] = defaultdict(list)
    for slot in slots:
        groups[slot.eval.planned.eval_file_path, notes[slot.id]].append(slot)
    found = []
    for (_, why), own in groups.items():
        planned = own[0].eval.planned
        names = [*dict.fromkeys(f'"{slot.stimulus.work.item.stimulus.name}"' for slot in own)]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
        who = f'{", ".join(names[:_NAMES_SHOWN])}{more} of eval "{planned.eval_name}"'
        found.append(
            Diagnostic(
                severity="warning",
                code="never-reused",
                message=f"{who} cannot be reused: {why}",
                scope=EvalScope(**{key: getattr(planned, key) for key in EvalScope.model_fields}),
            )
        )
    return found
