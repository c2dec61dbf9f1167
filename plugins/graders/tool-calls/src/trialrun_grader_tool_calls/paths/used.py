"""The outcome of looking for paths."""

from dataclasses import dataclass, field

__all__ = ["Paths"]


@dataclass(slots=True)
class Paths:
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)

    def add(self, other: "Paths") -> None:
        self.reads += other.reads
        self.writes += other.writes
