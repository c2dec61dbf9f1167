"""A tool of the agent's."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from trialrun_core import ToolKind
from trialrun_core.judge import ToolSpec

A = TypeVar("A", bound=BaseModel)

LONGEST_OUTPUT = 30_000
"""Of a built-in tool, so that one result cannot fill the model's context."""


class Output(NamedTuple):
    text: str
    is_error: bool = False
    structured: Any = None


class Refusal(Exception):
    """A call that cannot be carried out. The message is for the model."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool(ToolSpec):
    kind: ToolKind
    run: Callable[[Mapping[str, Any]], Awaitable[Output]]
    recorded_as: str | None = None
    """Its name in events, if the model had to be given another."""


def built_in(
    name: str, kind: ToolKind, model: type[A], work: Callable[[A], Awaitable[Output]]
) -> Tool:
    """`model` holds the arguments, and its docstring describes the tool."""

    async def run(arguments: Mapping[str, Any]) -> Output:
        try:
            return await work(model.model_validate(arguments))
        except ValidationError as error:
            problems = (f"{one['loc'][0]}: {one['msg']}" for one in error.errors())
            return Output(f"Bad arguments. {'; '.join(problems)}", True)
        except OSError as error:
            return Output(error.strerror or str(error), True)
        except (Refusal, ValueError) as error:  # A NUL in a path or a command is a ValueError.
            return Output(str(error), True)

    schema = model.model_json_schema()
    description = " ".join(schema.pop("description").split())
    for part in (schema, *schema["properties"].values()):
        del part["title"]
    return Tool(name=name, description=description, parameters=schema, kind=kind, run=run)
