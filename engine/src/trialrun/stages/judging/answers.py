"""Finding a judge's answer in what it wrote."""

import json
import re
from collections.abc import Iterable, Iterator

_OPENING = re.compile(r'\{\s*"')


def objects_in(text: str) -> Iterator[str]:
    """Each JSON object that stands in the text, and not inside another."""
    decoder, position = json.JSONDecoder(), 0
    while found := _OPENING.search(text, position):
        try:
            _, position = decoder.raw_decode(text, found.start())
        except ValueError:
            position = found.end()
        except RecursionError:
            return
        else:
            yield text[found.start() : position]


def unfenced(text: str) -> str:
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text, re.DOTALL)
    return fenced[1].strip() if fenced else text


def is_quoted(answer: str, evidence: Iterable[str]) -> bool:
    """An agent can write a grade for itself, and a judge can quote it without meaning it."""

    def squeezed(text: str) -> str:
        return re.sub(r"(?:\\+[nrt]|[\s\\])+", "", text)  # A trajectory holds it escaped.

    wanted = squeezed(answer)
    return any(wanted in squeezed(text) for text in evidence)
