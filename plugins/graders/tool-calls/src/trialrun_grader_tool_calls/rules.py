"""The four lists of a `tool-calls` grader. Each gives the ways in which it was broken."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from trialrun_grader_tool_calls.calls import Call
from trialrun_grader_tool_calls.config import CallEntry, DisallowedEntry, RequiredEntry
from trialrun_grader_tool_calls.matching import Matcher
from trialrun_grading.values import as_text
from trialrun_grading.wording import count, head, listing, tally

__all__ = ["Breach", "check_disallowed", "check_parallel", "check_required", "check_sequence"]


@dataclass(frozen=True, slots=True)
class Breach:
    evidence: str
    wanted: str
    found: str
    call: Call | None = None
    """The one that broke the rule, came closest, or after which a sequence broke off."""


def _overview(calls: Sequence[Call], *, kinds: bool = False) -> str:
    names = Counter(f"{call.name} ({call.kind})" if kinds else call.name for call in calls)
    return f"called: {tally(names)}" if calls else "no tool calls"


def _show(call: Call, entry: CallEntry) -> str:
    """A call, with those of its other traits that the entry asks about."""
    text = str(call)
    if isinstance(entry, RequiredEntry) and (entry.at_step, entry.before_step) != (None, None):
        text += f" at step {call.step}"
    if call.result is None:
        text += " (no result)"
    elif isinstance(entry, DisallowedEntry) and entry.result is not None:
        text += f" → {head(as_text(call.result.result), 120)}"
    return text


def _in_time(entry: RequiredEntry, call: Call) -> bool:
    early = entry.before_step is None or call.step < entry.before_step
    return early and entry.at_step in (None, call.step)


async def check_required(matcher: Matcher, entry: RequiredEntry) -> Breach | None:
    candidates, culprit = await matcher.candidates(entry), None
    hits = [call for call in candidates if call.result is not None]
    if entry.conditions():
        hits = [call for call in hits if await matcher.fits(entry, call) and _in_time(entry, call)]
    if len(hits) >= entry.min_count:
        if not entry.final or hits[-1] is matcher.calls[-1]:
            return None
        culprit = matcher.calls[-1]
        found = f"the last call: {_show(culprit, entry)}"
    elif hits:
        found = f"only {count(len(hits), 'such call')}"
    elif candidates:
        found = listing([_show(call, entry) for call in candidates[:4]], separator="\n")
        found += f"\nand {len(candidates) - 4:,} more" if len(candidates) > 4 else ""
        culprit = candidates[0] if len(candidates) == 1 else None
    else:
        found = _overview(matcher.calls, kinds=entry.kind is not None)
    return Breach(f"A required call is missing: {entry}.", f"a call of {entry}", found, culprit)


async def check_disallowed(matcher: Matcher, entry: DisallowedEntry) -> Breach | None:
    for call in await matcher.candidates(entry):
        if await matcher.fits(entry, call):
            evidence = f"A disallowed call was made: {call.name} matches {entry}."
            return Breach(evidence, f"no call of {entry}", _show(call, entry), call)
    return None


async def check_sequence(matcher: Matcher, entries: Sequence[CallEntry]) -> Breach | None:
    position = {id(call): index for index, call in enumerate(matcher.calls)}
    start = 0
    for number, entry in enumerate(entries):
        for call in await matcher.candidates(entry):
            if position[id(call)] >= start and await matcher.fits(entry, call):
                start = position[id(call)] + 1
                break
        else:
            after = f" after {entries[number - 1]}" if number else ""
            names = [call.name for call in matcher.calls]
            return Breach(
                f"The sequence broke off: there is no call of {entry}{after}.",
                "in order: " + " → ".join(map(str, entries)),
                f"in order: {listing(names, 20, ' → ')}" if names else "no tool calls",
                matcher.calls[start - 1] if start else None,
            )
    return None


async def _assign(
    matcher: Matcher, entries: Sequence[CallEntry], options: Sequence[Sequence[Call]]
) -> bool:
    """Whether each entry can have a call of its own: a bipartite matching, by augmenting paths."""
    owners: dict[int, int] = {}

    async def place(number: int, tried: set[int]) -> bool:
        for call in options[number]:
            if id(call) not in tried and await matcher.fits(entries[number], call):
                tried.add(id(call))
                if id(call) not in owners or await place(owners[id(call)], tried):
                    owners[id(call)] = number
                    return True
        return False

    for number in range(len(entries)):
        if not await place(number, set()):
            return False
    return True


async def check_parallel(matcher: Matcher, entries: Sequence[CallEntry]) -> Breach | None:
    batches: dict[Hashable, list[list[Call]]] = {}
    for number, entry in enumerate(entries):
        for call in await matcher.candidates(entry):
            if call.batch not in batches:
                batches[call.batch] = [[] for _ in entries]
            batches[call.batch][number].append(call)
    for options in batches.values():
        if all(options) and await _assign(matcher, entries, options):
            return None
    found = _overview(matcher.calls)
    if batches:
        closest = max(batches, key=lambda batch: sum(map(bool, batches[batch])))
        together = [str(call) for call in matcher.calls if call.batch == closest]
        found = f"the closest turn: {listing(together, 4, ' + ')}"
    wanted = " + ".join(map(str, entries))
    return Breach(f"No model turn made these together: {wanted}.", f"together: {wanted}", found)
