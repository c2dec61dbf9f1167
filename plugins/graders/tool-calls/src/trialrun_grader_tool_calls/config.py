"""What a `tool-calls` grader can ask for."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from trialrun_core import Pattern, PluginConfig, ToolKind
from trialrun_grading.values import FilledPattern
from trialrun_grading.wording import brief, count

__all__ = ["CallEntry", "DisallowedEntry", "RequiredEntry", "ToolCallsConfig"]


class CallEntry(PluginConfig):
    name: FilledPattern | None = Field(
        default=None, description="A regex on the tool's name. Required unless `kind` is given."
    )
    kind: ToolKind | None = Field(
        default=None, description="What the tool does, whatever the agent calls it."
    )
    command: Pattern | None = Field(default=None, description="A regex on the `command` argument.")
    path: Pattern | None = Field(
        default=None,
        description="A regex on the `path` argument; with `kind`, on each path that the call uses.",
    )
    args: dict[str, Pattern] = Field(
        default={}, description="A regex for each named argument, which must be a top-level string."
    )
    pattern: FilledPattern | None = Field(
        default=None, description="A regex on all the arguments, as compact JSON."
    )
    read_only: bool = Field(
        default=False, description="Try `pattern` on each path that the call reads instead."
    )
    write_only: bool = Field(
        default=False, description="Try `pattern` on each path that the call writes instead."
    )

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.name is None and self.kind is None:
            raise ValueError('give "name", "kind" or both')
        if self.command is not None and self.name is None and self.kind != "shell":
            raise ValueError(f'calls of kind "{self.kind}" have no command; use "kind: shell"')
        if self.read_only and self.write_only:
            raise ValueError('give only one of "read_only" and "write_only"')
        if (self.read_only or self.write_only) and self.pattern is None:
            raise ValueError('"read_only" and "write_only" need a "pattern" to try on each path')
        return self

    def conditions(self) -> list[str]:
        target = "reading" if self.read_only else "writing" if self.write_only else "arguments"
        tests = [("command", self.command), ("path", self.path), *self.args.items()]
        tests.append((target, self.pattern))
        return [f"{what} /{regex}/" for what, regex in tests if regex is not None]

    def __str__(self) -> str:
        tool = [f"/{self.name}/"] * bool(self.name) + [f"kind {self.kind}"] * bool(self.kind)
        conditions = ", ".join(self.conditions())
        return " of ".join(tool) + (f" ({conditions})" if conditions else "")


class DisallowedEntry(CallEntry):
    result: Pattern | None = Field(
        default=None, description="A regex on the result, as compact JSON unless it is a string."
    )

    def conditions(self) -> list[str]:
        return super().conditions() + [f"result /{self.result}/"] * (self.result is not None)


class RequiredEntry(DisallowedEntry):
    min_count: int = Field(default=1, ge=1, description="How many calls must match.")
    final: bool = Field(default=False, description="The trial's last call must be one of them.")
    at_step: int | None = Field(
        default=None, ge=0, description="The call is in this model turn of its agent, from 0."
    )
    before_step: int | None = Field(
        default=None, ge=1, description="The call is in an earlier model turn than this."
    )

    @model_validator(mode="after")
    def _steps_overlap(self) -> Self:
        if self.before_step is not None and (self.at_step or 0) >= self.before_step:
            raise ValueError('"at_step" must be below "before_step", or no call can match')
        return self

    def conditions(self) -> list[str]:
        own = {
            f"at step {self.at_step}": self.at_step is not None,
            f"before step {self.before_step}": self.before_step is not None,
            f"at least {count(self.min_count, 'time')}": self.min_count > 1,
            "as the last call": self.final,
        }
        return super().conditions() + [text for text, applies in own.items() if applies]


def _from_name(entry: Any) -> Any:
    if not isinstance(entry, str | dict):
        raise ValueError('expected a regex on the tool\'s name, or a map with "name" or "kind"')
    return {"name": entry} if isinstance(entry, str) else entry


_Call = Annotated[
    CallEntry, BeforeValidator(_from_name, json_schema_input_type=Pattern | CallEntry)
]
_Disallowed = Annotated[
    DisallowedEntry, BeforeValidator(_from_name, json_schema_input_type=Pattern | DisallowedEntry)
]
_Required = Annotated[
    RequiredEntry, BeforeValidator(_from_name, json_schema_input_type=Pattern | RequiredEntry)
]


class ToolCallsConfig(PluginConfig):
    required: list[_Required] = Field(
        default=[], description="Each must match a call that got a result, even a failed one."
    )
    disallowed: list[_Disallowed] = Field(
        default=[], description="None may match a call, even one that got no result."
    )
    sequence: list[_Call] = Field(
        default=[], description="They must match calls in this order; others may come between."
    )
    parallel: list[_Call] = Field(
        default=[], description="Each must match a different call of one model turn."
    )

    _digests: dict[str, list[str]] = PrivateAttr(default={})

    @model_validator(mode="wrap")
    @classmethod
    def _note_digests(cls, written: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Default names show bare names and kinds. As in Vally, they skip a map's `name`."""
        config = validate(written)
        if isinstance(written, dict):
            for key, entries in written.items():
                words = [
                    entry if isinstance(entry, str) else entry.get("kind") for entry in entries
                ]
                config._digests[key] = [word for word in words if word]
        return config

    @property
    def digest(self) -> str:
        verbs = {
            "required": "requires",
            "sequence": "in order",
            "parallel": "in parallel",
            "disallowed": "forbids",
        }
        lists = [(verb, self._digests.get(key)) for key, verb in verbs.items()]
        return " ".join(f"{verb} {brief(','.join(words), 14)}" for verb, words in lists if words)

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.required or self.disallowed or self.sequence or self.parallel):
            raise ValueError('list a tool in "required", "disallowed", "sequence" or "parallel"')
        return self
