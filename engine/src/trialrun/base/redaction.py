"""Replacing secrets in all that we write or send."""

import os
import re
import zlib
from collections.abc import Collection, Mapping
from typing import IO, Any, AnyStr, TypeVar

from pydantic import BaseModel

from trialrun.base.spellings import LONGEST_LETTER, SPLIT_WORD, Spelling, exact_forms, spellings
from trialrun_core import ErrorNotice, UnknownEvent
from trialrun_core.models import FrozenDict, FrozenList, SpecModel

M = TypeVar("M", bound=SpecModel)

_LOOKS_SECRET = re.compile(r"TOKEN|KEY|SECRET|PASSWORD|PASSWD", re.IGNORECASE)
_LOOKS_LIKE_LOGIN = re.compile(r"AUTH|COOKIE|CREDENTIAL|SIGNATURE", re.IGNORECASE)
_SURELY_SECRET = re.compile(r"SECRET|PASSW|TOKEN(?![A-Z])|API|ACCESS|PRIVATE", re.IGNORECASE)
_WORDS = re.compile(r"[A-Za-z][a-z]{0,14}(?:[-_.,:/ ]+[A-Za-z][a-z]{0,14})*")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_PLAIN_WORDS = ("password", "changeme", "disabled", "required", "optional", "undefined")
_PLACEHOLDER = re.compile(r"\[REDACTED:([^\]\s]+)\]")
_FRAGMENT = 8
_SPLIT_TEXT, _SPLIT_BYTES = re.compile(SPLIT_WORD), re.compile(SPLIT_WORD.encode())
# The record is read by these, which hold text from outside only in the models after them.
_STRUCTURE = {"type", "status", "kind", "blame", "phase", "end_reason", "severity"}
_STRUCTURE |= {"item_id", "trial_dir", "diff_path"}
_FROM_OUTSIDE = (ErrorNotice, UnknownEvent)


def looks_secret(name: str) -> bool:
    return bool(_LOOKS_SECRET.search(name))


def is_trivial(value: str) -> bool:
    """Whether replacing it would shred ordinary text, such as `true`, `4096` or a path."""
    mixed = re.search("[0-9]", value) and re.search("[A-Za-z]", value)
    return (
        len(value) < (6 if mixed else 8)
        or len(set(value)) < 4
        or (value.isdigit() and len(value) < 12)
        or value.lower() in _PLAIN_WORDS
        or (value.startswith("/") and os.path.exists(value))
    )


class Redactor:
    """Starts with the host's secret-looking variables. Teach it more before text is redacted."""

    def __init__(self, names: Collection[str] = (), allow: Collection[str] = ()) -> None:
        self._names, self._allow = names, allow
        self._labels: dict[str, str] = {}
        self._searches: list[tuple[str | Spelling, str]] = []
        """Each exact form or looser spelling, with its placeholder."""
        self._anchors: list[str] = []
        self._anchor_bytes: list[bytes] = []
        self._fragments: list[str] = []
        self.learn_variables(os.environ)

    def learn_variables(self, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            if isinstance(value, str) and (name in self._names or looks_secret(name)):
                self.add(name, value)
            elif isinstance(value, str) and name.upper().endswith("_HEADERS"):
                # `Name: value` lines, or OpenTelemetry's `name=value,name=value`.
                self.learn({"headers": dict(re.findall(r"([\w-]+)[:=] *([^\n,]+)", value))})

    def learn(self, settings: Any) -> None:
        """Find the secrets in any part of a spec: variables, headers, and keys that it names."""
        if isinstance(settings, list | tuple):
            for item in settings:
                self.learn(item)
        for key, value in settings.items() if isinstance(settings, Mapping) else ():
            if key == "env" and isinstance(value, Mapping):
                self.learn_variables(value)
            elif key == "headers" and isinstance(value, Mapping):
                for name, text in value.items():
                    if isinstance(text, str) and name.lower() not in _PLAIN_HEADERS:
                        self.add(name, re.sub(r"(?i)^(bearer|basic|token)\s+", "", text))
            elif key in ("apiKeyEnv", "bearerTokenEnv") and isinstance(value, str):
                self.add(value, os.environ.get(value, ""))
            else:
                self.learn(value)

    def add(self, name: str, value: str) -> None:
        value = value.strip()
        if value in self._labels or name in self._allow or is_trivial(value):
            return
        if not value.isascii() and value != value.encode(errors="replace").decode():
            return  # It is no text, so it cannot turn up in any.
        label, taken = re.sub(r"[\]\s]", "_", name), set(self._labels.values())
        labels = dict(self._labels)
        for form in dict.fromkeys(exact_forms(value)):
            if form not in labels and not is_trivial(form):
                numbered = (f"{label}#{n}" if n > 1 else label for n in range(1, len(taken) + 2))
                labels[form] = next(one for one in numbered if one not in taken)
                taken.add(labels[form])
        loose = {one: mark for one, mark in self._searches if isinstance(one, Spelling)}
        loose = dict.fromkeys(spellings(value), f"[REDACTED:{label}#encoded]") | loose
        exact = [(form, f"[REDACTED:{name}]") for form, name in labels.items()]
        # Longest first, in case one holds another. Swapped in whole, since threads read them.
        self._labels = labels
        self._searches = sorted([*exact, *loose.items()], key=lambda pair: -_length(pair[0]))
        self._anchors = list({anchor for one in loose for anchor in one.anchors})
        self._anchor_bytes = [anchor.encode() for anchor in self._anchors]
        self._fragments = [form for form in self._labels if len(form) >= 2 * _FRAGMENT]

    @property
    def has_secrets(self) -> bool:
        return bool(self._labels)

    def holds_secret(self, data: bytes) -> bool:
        return self.data(data) != data

    def text(self, text: str) -> str:
        text = self._replace(text)
        return self._without_fragments(text) if "…" in text else text

    def without_credentials(self, text: str) -> str:
        """The same text for any key. What is hidden only in case may matter, so it stays."""
        for secret, label in self._labels.items():
            if secret in text and self._is_credential(label.partition("#")[0], secret):
                text = text.replace(secret, "[REDACTED]")
        return text

    def _is_credential(self, name: str, value: str) -> bool:
        if name in self._names or _LOOKS_LIKE_LOGIN.search(name):
            return True
        is_setting = _WORDS.fullmatch(value) and not _SURELY_SECRET.search(name)  # SORT_KEY=due_at
        return looks_secret(name) and not is_setting

    def data(self, data: bytes) -> bytes:
        return self._replace(data)

    def _replace(self, text: AnyStr) -> AnyStr:
        if not self._may_hold_secret(text):
            return text
        same: Any = str.encode if isinstance(text, bytes) else str
        split = _has_split_word(text)
        for sought, placeholder in self._searches:
            if isinstance(sought, str):
                text = text.replace(same(sought), same(placeholder))
            elif (split and not sought.is_base64) or any(same(a) in text for a in sought.anchors):
                pattern: Any = sought.in_bytes if isinstance(text, bytes) else sought.in_text
                text = pattern.sub(same(placeholder.replace("\\", r"\\")), text)
        return text

    def _may_hold_secret(self, text: str | bytes) -> bool:
        anchors: Any = self._anchor_bytes if isinstance(text, bytes) else self._anchors
        return any(map(text.__contains__, anchors)) or (self.has_secrets and _has_split_word(text))

    def copy(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        overlap = max((len(secret.encode()) for secret in self._labels), default=0)
        overlap *= LONGEST_LETTER
        held = b""
        while chunk := reader.read(1 << 20):
            held = self.data(held + chunk)
            safe = max(len(held) - overlap, 0)  # The rest may be the start of a secret.
            writer.write(held[:safe])
            held = held[safe:]
        writer.write(held)

    def model(self, model: M) -> M:
        """The same object if it holds no secret."""
        if not self._labels:
            return model
        data = model.to_json()
        suspect = self._may_hold_secret(data) or self._has_fragment(data)
        return self.value(model) if suspect else model

    def value(self, value: Any) -> Any:
        """Redact every string in a model or a JSON value. What is unchanged is not copied."""
        if isinstance(value, str):
            text = self.text(value)
            return value if text == value else text
        if isinstance(value, BaseModel):
            fixed = () if isinstance(value, _FROM_OUTSIDE) else _STRUCTURE
            own = vars(value).items()
            fields = {name: self.value(old) for name, old in own if name not in fixed}
            if isinstance(value, ErrorNotice):
                fields["code"] = self._item(value.code)
            changed = {name: new for name, new in fields.items() if new is not getattr(value, name)}
            extra = value.model_extra
            if extra and (safe := self.value(extra)) is not extra:
                value = value.model_copy()
                value.__pydantic_extra__ = dict(safe)
            return value.model_copy(update=changed) if changed else value
        new: Any = value
        if isinstance(value, dict):
            new = FrozenDict({self.value(key): self._item(item) for key, item in value.items()})
        elif isinstance(value, list | tuple):
            new = (tuple if isinstance(value, tuple) else FrozenList)(map(self._item, value))
        return value if new is value or new == value else new

    def _item(self, value: Any) -> Any:
        """Where any JSON may stand, a secret of digits may have been written as a number."""
        if type(value) is int and 10**11 <= value < 10**100:
            return value if (text := self.text(str(value))).isdigit() else text
        return self.value(value)

    def checks(self, *redacted: bytes) -> dict[str, str]:
        """For each placeholder in the texts, a check of its value: too short to give it away."""
        known = {label: _check(secret) for secret, label in self._labels.items()}
        known |= {f"{label}#encoded": "" for label in known}  # These cannot be put back.
        return {
            label: check
            for label, check in known.items()
            if any(f"[REDACTED:{label}]".encode() in data for data in redacted)
        }

    def restorable(self, checks: Mapping[str, str]) -> dict[str, str]:
        """The values, by label, of those placeholders whose secrets we still have."""
        return {
            label: secret
            for label, check in checks.items()
            for secret, own in self._labels.items()
            if own.partition("#")[0] == label.partition("#")[0] and _check(secret) == check
        }

    def _has_fragment(self, data: bytes) -> bool:
        ends = (
            end for secret in self._fragments for end in (secret[:_FRAGMENT], secret[-_FRAGMENT:])
        )
        return "…".encode() in data and any(end.encode() in data for end in ends)

    def _without_fragments(self, text: str) -> str:
        """Shortening a text can cut a secret in two."""
        for secret in self._fragments:
            if secret[:_FRAGMENT] in text or secret[-_FRAGMENT:] in text:
                for size in range(len(secret) - 1, _FRAGMENT - 1, -1):
                    for cut in ("…", "\n[…"):
                        text = text.replace(secret[:size] + cut, f"[REDACTED:part]{cut}")
                    for cut in ("…", "…]\n"):
                        text = text.replace(cut + secret[-size:], f"{cut}[REDACTED:part]")
        return text


def restore(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def placeholders(text: str) -> set[str]:
    return set(_PLACEHOLDER.findall(text))


def _length(sought: str | Spelling) -> int:
    return len(sought if isinstance(sought, str) else sought.text)


def _has_split_word(text: str | bytes) -> bool:
    return bool(_SPLIT_TEXT.search(text) if isinstance(text, str) else _SPLIT_BYTES.search(text))


def _check(secret: str) -> str:
    return f"{zlib.crc32(secret.encode()) & 0xFFFF:04x}"
