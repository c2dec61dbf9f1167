"""A request in the form in which it is sent: redacted, with its evidence and tools laid out."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from trialrun.base.text import storable
from trialrun.stages.judging.documents import Documents
from trialrun.stages.judging.plain import PlainRequest
from trialrun_core import GraderError
from trialrun_core.judge import ChatSetup, JudgeRequest, JudgeTool, ToolSpec

_SHOWN_WITH_TOOLS = 60_000
_READ_WITH_TOOLS = 400_000
_SHOWN_WITHOUT_TOOLS = 100_000
_LEAST_SHOWN = 1000
_CHARS_PER_TOKEN = 3
"""On the low side, as suits code and JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    request: JudgeRequest
    setup: ChatSetup
    question: str
    how_to_answer: str
    tools: Mapping[str, JudgeTool]
    shown_whole: bool
    read_limit: int
    """The characters that tools may return in all."""


def write_brief(request: JudgeRequest, setup: ChatSetup, redact: Callable[[str], str]) -> Brief:
    """`setup` has the endpoint, model and effort; the rest of it is filled in here."""
    # Whole documents are redacted first, so that no page or search can reveal part of a secret.
    texts = {storable(redact(k)): storable(redact(text)) for k, text in request.evidence.items()}
    prompt, system = storable(redact(request.prompt)), storable(redact(request.system))
    tokens = setup.endpoint.max_prompt_tokens if setup.endpoint else None
    room = None if tokens is None else max(tokens * _CHARS_PER_TOKEN - len(system + prompt), 0)

    tools: dict[str, JudgeTool] = {}
    read_limit = 0
    if isinstance(request, PlainRequest):
        documents, how = Documents({}, 0), "Write it as plain text."
    elif request.answer_format == "json_schema":
        room = _SHOWN_WITHOUT_TOOLS if room is None else room
        documents = Documents(texts, room)
        _check_toolless(request, documents, texts, room)
        schema = json.dumps(request.answer_schema, separators=(",", ":"))
        how = f"Answer with one JSON object of this schema, and nothing else: {schema}"
        setup = replace(setup, output_schema=request.answer_schema)
    else:
        shown = _SHOWN_WITH_TOOLS if room is None else min(_SHOWN_WITH_TOOLS, room // 2)
        read_limit = _READ_WITH_TOOLS if room is None else room - shown
        documents = Documents(texts, shown)
        if shown < _LEAST_SHOWN and not documents.fit:
            raise GraderError(f"maxPromptTokens ({tokens}) leaves no room for evidence; raise it")
        offered = [*documents.tools(), *request.tools]
        tools = {tool.name: tool for tool in offered}
        if len(tools) < len(offered) or request.answer_tool in tools:
            raise GraderError(
                f"a judge's tools need distinct names, other than view, search and "
                f"{request.answer_tool}"
            )
        how = f"Give your answer by calling the tool {request.answer_tool}."
        answer = ToolSpec(
            name=request.answer_tool,
            description="Give your final answer. Call it once, with every field.",
            parameters=request.answer_schema,
        )
        setup = replace(setup, tools=(*offered, answer))
    return Brief(
        request=request,
        setup=replace(setup, system=_join(system, documents.caution)),
        question=_join(prompt, documents.section(), how),
        how_to_answer=how,
        tools=tools,
        shown_whole=documents.fit,
        read_limit=read_limit,
    )


def _check_toolless(
    request: JudgeRequest, documents: Documents, texts: Mapping[str, str], room: int
) -> None:
    if request.tools:
        raise GraderError("a judge that answers in json_schema format cannot be given tools")
    if not documents.fit:
        largest = max(texts, key=lambda name: len(texts[name]))
        raise GraderError(
            f"the evidence has {sum(map(len, texts.values())):,} characters (most in {largest}), "
            f"and with answer_format json_schema only {room:,} fit; raise the provider's "
            "maxPromptTokens if the model has room, or list less evidence"
        )


def _join(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
