"""Showing a moved file as one change. Graders get it as a deletion and an addition."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import unified_diff
from functools import cached_property

_WHOLE_FILE = re.compile(
    r'diff --git ("?)a/(.*) \1b/\2\n(new|deleted) file mode (\d+)\nindex (\w+)\.\.(\w+)\n'
)
_EMPTY_BLOB = "e69de29"
_LEAST_SHARE = 0.5
"""Of lines in common, as for git."""
_MOST_PAIRS = 2_500
_MOST_LINES = 3_000


@dataclass
class _File:
    """One that the patch adds or deletes."""

    place: int
    quote: str
    name: str
    mode: str
    blob: str
    body: str

    def named(self, prefix: str = "") -> str:
        return f"{self.quote}{prefix}{self.name}{self.quote}"

    @cached_property
    def lines(self) -> list[str]:
        """None of a binary file. The last keeps git's remark on a missing line break."""
        return re.split(r"\n[-+]", self.body.partition("\n@@")[2].removesuffix("\n"))[1:]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(filter(str.strip, self.lines) if len(self.lines) <= _MOST_LINES else ())


def with_renames(patch: str) -> str:
    if "\ndeleted file mode " not in patch or "\nnew file mode " not in patch:
        return patch
    chunks = re.split(r"(?m)^(?=diff --git )", patch)
    gone: dict[int, _File] = {}
    made: dict[int, _File] = {}
    for place, chunk in enumerate(chunks):
        if found := _WHOLE_FILE.match(chunk):
            quote, name, change, mode, before, after = found.groups()
            side, blob = (made, after) if change == "new" else (gone, before)
            if not blob.startswith(_EMPTY_BLOB):
                side[place] = _File(place, quote, name, mode, blob, chunk)

    def join(old: _File, new: _File, share: float) -> None:
        if old.place in gone and new.place in made and old.mode[:2] == new.mode[:2]:
            del gone[old.place], made[new.place]
            chunks[old.place], chunks[new.place] = "", _rename(old, new, share)

    twins: dict[str, list[_File]] = {}
    for old in reversed(gone.values()):
        twins.setdefault(old.blob, []).append(old)
    for new in list(made.values()):
        if (alike := twins.get(new.blob)) and alike[-1].lines == new.lines:
            join(alike.pop(), new, 1)
    if len(gone) * len(made) <= _MOST_PAIRS:
        pairs = [(old, new, _share(old, new)) for old in gone.values() for new in made.values()]
        for old, new, share in sorted(pairs, key=lambda pair: -pair[2]):
            if share >= _LEAST_SHARE:
                join(old, new, min(share, 0.99))
    return "".join(chunks)


def _share(old: _File, new: _File) -> float:
    return (old.counts & new.counts).total() / max(old.counts.total(), new.counts.total(), 1)


def _rename(old: _File, new: _File, share: float) -> str:
    lines = [f"diff --git {old.named('a/')} {new.named('b/')}"]
    if old.mode != new.mode:
        lines += [f"old mode {old.mode}", f"new mode {new.mode}"]
    lines += [f"similarity index {share:.0%}", f"rename from {old.named()}"]
    lines += [f"rename to {new.named()}"]
    if share < 1:
        lines += unified_diff(old.lines, new.lines, old.named("a/"), new.named("b/"), lineterm="")
    return "\n".join(lines) + "\n"
