"""The rules for custom facts, shared by whoever writes one and whoever reads it."""

import re

MAX_FACT_BYTES = 65_536
"""Of the whole compact document, timestamp included, in UTF-8 with nothing escaped."""

_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})+")


def check_fact_name(name: str) -> None:
    """Raise ValueError unless it is a reverse-domain name outside `trialrun.`."""
    if not isinstance(name, str) or len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r:.80} is not a fact name; write a reverse domain such as com.example.energy: "
            "two or more labels of a-z, 0-9 and inner hyphens, at most 253 characters in all"
        )
    if name.startswith("trialrun."):
        raise ValueError(f"{name!r}: the prefix trialrun. is reserved; use a domain of your own")
