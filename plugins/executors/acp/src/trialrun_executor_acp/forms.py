"""An agent's elicitation: a form, whose fields the simulated user answers one by one."""

from typing import Any

from acp.schema import AcceptElicitationResponse, DeclineElicitationResponse
from pydantic import TypeAdapter, ValidationError

from trialrun_core import ExecutorContext

__all__ = ["fill_in"]

_TYPES: dict[str, type] = {"boolean": bool, "integer": int, "number": float}


async def fill_in(
    ctx: ExecutorContext, message: str, mode: Any
) -> AcceptElicitationResponse | DeclineElicitationResponse:
    declined = DeclineElicitationResponse(action="decline")
    if not (schema := getattr(mode, "requested_schema", None)):
        return declined  # It asks the user to open a URL.
    form = schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    fields, content = form.get("properties", {}), {}
    for name, field in fields.items():
        label = field.get("description") or field.get("title") or name
        # Among several fields, a rule that matched the message would answer them all.
        question = label if len(fields) > 1 else "\n".join(dict.fromkeys((message, label)))
        choices = _choices(field)
        if (answer := await ctx.ask_user(question, list(choices))) is None:
            continue
        try:
            content[name] = _value(answer, field, choices)
        except (KeyError, ValidationError):
            ctx.warn(f'the simulated user\'s answer does not fit the field "{name}" of a form')
    if not content or any(name not in content for name in form.get("required", ())):
        return declined
    return AcceptElicitationResponse(content=content)


def _choices(field: dict[str, Any]) -> dict[str, str]:
    """Each value, under the name that a user would see."""
    listed = field.get("items", field)
    titled = listed.get("oneOf") or listed.get("anyOf") or ()
    return {one: one for one in listed.get("enum", ())} | {o["title"]: o["const"] for o in titled}


def _value(answer: str, field: dict[str, Any], choices: dict[str, str]) -> Any:
    if not choices:
        return TypeAdapter(_TYPES.get(field["type"], str)).validate_python(answer)
    known = {key.casefold(): value for name, value in choices.items() for key in (value, name)}
    if field["type"] != "array":
        return known[answer.casefold()]
    picked = [answer] if answer.casefold() in known else answer.split(",")
    return [known[one.strip().casefold()] for one in picked]
