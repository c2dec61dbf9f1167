"""`--tag key=a,b` and `--tag key!=a,b`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trialrun_core import TrialrunError

Values = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class TagFilter:
    include: Values = field(default_factory=dict)
    exclude: Values = field(default_factory=dict)

    @classmethod
    def parse(cls, flags: Iterable[str]) -> "TagFilter":
        include: dict[str, tuple[str, ...]] = {}
        exclude: dict[str, tuple[str, ...]] = {}
        for flag in flags:
            key, _, listed = flag.partition("=")
            target = exclude if key.endswith("!") else include
            key = key.removesuffix("!").strip()
            values = tuple(filter(None, map(str.strip, listed.split(","))))
            if not key or not values:
                raise TrialrunError(f'--tag "{flag}": write key=a,b or key!=a,b')
            target[key] = target.get(key, ()) + values
        return cls(include, exclude)

    def keeps(self, tags: Mapping[str, str | tuple[str, ...]] | None) -> bool:
        def has_any(key: str, wanted: tuple[str, ...]) -> bool:
            own = (tags or {}).get(key, ())
            return not set(wanted).isdisjoint([own] if isinstance(own, str) else own)

        included = all(has_any(*pair) for pair in self.include.items())
        return included and not any(has_any(*pair) for pair in self.exclude.items())
