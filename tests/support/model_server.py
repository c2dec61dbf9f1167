"""A scripted model on a loopback port, speaking chat completions, responses and messages.

    with ModelServer() as model:
        model.script("Make a file", Reply(Call("bash", {"command": "touch a"})), Reply("Done."))
        ...  # Point a client at model.url, or at model.url + "/v1".

The step comes from the request, so retries and concurrent trials need no bookkeeping: the
script is the one whose cue is in the latest user message that holds any cue, and the step is
the number of replies that the conversation has had since.
"""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

__all__ = ["Call", "Fail", "Hang", "ModelServer", "Reply", "Request", "Tokens"]


@dataclass(frozen=True)
class Tokens:
    """`input` includes `cached` and `cache_write`. Each API is told in its own way."""

    input: int = 100
    output: int = 10
    cached: int = 0
    cache_write: int = 0
    """Only the messages API reports it."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """A string is sent as it is, to script malformed JSON."""
    namespace: str | None = None
    """For the responses API."""
    freeform: bool = False
    """A custom tool of the responses API, whose input is the string `arguments`."""

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Reply:
    """One answer, made of strings and `Call`s. `cut` ends it as if at the output limit.

    `ending` is a key of `_STOPS`, and `model` is the name that it comes under.
    """

    def __init__(self, *parts, tokens=None, reasoning="", cut=False, ending=None, model=None):
        self.text = "".join(part for part in parts if isinstance(part, str))
        self.calls = [part for part in parts if isinstance(part, Call)]
        self.tokens = tokens or Tokens()
        self.reasoning = reasoning
        self.ending = "output_limit" if cut else ending
        self.model = model


@dataclass
class Fail:
    """An HTTP error in place of the next step, `times` times or for ever. 0 drops the line."""

    status: int
    message: str = "scripted failure"
    retry_after: float | None = None
    times: int | None = None
    code: str | None = None
    type: str | None = None
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    """More members of the error object."""
    inside: bool = False
    """It comes in an HTTP 200: as the body, or in a stream after `partial`."""
    partial: str = "Half an ans"


class Hang:
    """Never answer."""


@dataclass
class Request:
    path: str
    headers: dict
    """With names in lower case."""
    body: dict
    answer: Reply | Fail | Hang | None = None
    cue: str | None = None
    """None if no script matched."""

    @property
    def api(self):
        """`completions`, `responses` or `messages`."""
        return self.path.partition("?")[0].rstrip("/").rpartition("/")[2]

    @property
    def text(self):
        """The whole body, to search."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def tools(self):
        """The names of the tools on offer."""
        # Codex sends some models their tools as an input item.
        items = [self.body, *(item for item in self.body.get("input", ()) if type(item) is dict)]
        groups = [tool for item in items for tool in item.get("tools") or ()]
        offered = [tool for group in groups for tool in group.get("tools", [group])]
        return [tool.get("function", tool).get("name") or tool["type"] for tool in offered]

    @property
    def conversation(self):
        """(role, text) pairs, where a tool's result has the role `tool`."""
        items = self.body.get("messages") or self.body.get("input") or []
        if isinstance(items, str):
            return [("user", items)]
        pairs = []
        for item in items:
            if "role" not in item:
                kind = item.get("type", "").rpartition("_")[2]
                pairs.append((_ROLES.get(kind, "system"), _text(item.get("output"))))
            elif item["role"] == "user" and isinstance(item.get("content"), list):
                for block in item["content"]:
                    pairs.append(
                        ("tool" if block["type"] == "tool_result" else "user", _text(block))
                    )
            else:
                pairs.append((item["role"], _text(item.get("content"))))
        return pairs

    @property
    def tool_results(self):
        return [text for role, text in self.conversation if role == "tool"]


def _text(content):
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content"))
    return content or ""


class ModelServer:
    """With `agents=True`, a request that offers no tools (an agent asking for a title, say)
    gets a free, empty-handed answer. Any other request that no script covers gets a 400."""

    def __init__(self, *, agents=False):
        self.requests = []
        self.tunnels = []
        """The hosts that were asked for, and refused, with this server as the HTTPS proxy."""
        self.routes = {}
        """For a service's other paths: a function from the `Request` to (status, document)."""
        self._agents = agents
        self._scripts = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self._http.handle_error = lambda *_: None  # Killed agents leave broken pipes.
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, cue, *steps):
        """A step is a `Reply`, `Fail` or `Hang`, or a function from the `Request` to one.

        The cue "" matches from the first user message on, if no other cue does.
        """
        self._scripts[cue] = steps

    def requests_for(self, cue):
        return [request for request in self.requests if request.cue == cue]

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            request.answer = self._step(request)
        return request.answer

    def _step(self, request):
        if self._agents and not request.tools:
            return Reply("Untitled", tokens=Tokens(0, 0))
        request.cue, replies = self._place(request.conversation)
        for step in self._scripts.get(request.cue, ()):
            if not isinstance(step, Fail):
                if replies == 0:
                    return step(request) if callable(step) else step
                replies -= 1
            elif replies == 0 and step.times != 0:
                step.times = step.times and step.times - 1
                return step
        return Fail(400, f"the script has no step for this request (cue: {request.cue!r})")

    def _place(self, conversation):
        found, replies, previous = "" if "" in self._scripts else None, 0, None
        for role, text in conversation:
            if role == "user" and (cues := [c for c in self._scripts if c and c in text]):
                found, replies = max(cues, key=lambda cue: (text.rfind(cue), len(cue))), 0
            replies += role == "assistant" != previous
            previous = role
        return found, replies


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self, body=None):
        if route := self.server.model.routes.get(self.path.partition("?")[0]):
            headers = {k.lower(): v for k, v in self.headers.items()}
            status, document = route(Request(self.path, headers, body or {}))
            return self._send(status, json.dumps(document))
        status = 426 if "upgrade" in self.headers else 404  # It sends a client back to HTTP.
        return self._send(status, json.dumps({"error": {"message": f"nothing at {self.path}"}}))

    def do_CONNECT(self):
        self.server.model.tunnels.append(self.path)
        self._send(403, "{}")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        if request.api not in _APIS:
            return self.do_GET(body)
        answer, model = self.server.model._answer(request), body.get("model", "scripted")
        if isinstance(answer, Reply):
            named = {"openai-model": answer.model} if answer.model else None
            return self._reply(body, *_APIS[request.api](answer, answer.model or model), named)
        if isinstance(answer, Fail) and answer.inside:
            return self._reply(body, *_broken_off(request.api, answer, model))
        if isinstance(answer, Fail) and answer.status:
            document = json.dumps({"type": "error", "error": _error(request.api, answer)})
            wait = {} if answer.retry_after is None else {"retry-after": f"{answer.retry_after:g}"}
            return self._send(answer.status, document, headers=wait | answer.headers)
        if isinstance(answer, Hang):
            self.server.model._closing.wait()
        self.close_connection = True
        return None

    def _reply(self, body, whole, events, headers=None):
        if body.get("stream"):
            return self._send(200, "".join(map(_sse, events)), "text/event-stream", headers)
        return self._send(200, json.dumps(whole))

    def _send(self, status, text, content_type="application/json", headers=None):
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _error(api, fail):
    kind = fail.type or _ERROR_TYPES.get(fail.status, "api_error")
    error = {"type": kind, "message": fail.message, "code": fail.code}
    if api == "messages" and fail.code:
        error["details"] = {"error_code": fail.code}
    return error | fail.extra


def _broken_off(api, fail, model):
    whole, events = _APIS[api](Reply(fail.partial), model)
    error = _error(api, fail)
    if api == "messages":
        document = {"type": "error", "error": error}
        return document, [*events[:-3], document]
    if api == "responses":
        code = fail.code or ("rate_limit_exceeded" if fail.status == 429 else "server_error")
        whole |= {"status": "failed", "error": {**error, "code": code}}
        return whole, [*events[:-2], {**events[-1], "type": "response.failed"}]
    error["code"] = fail.code or fail.status  # As gateways send it.
    choice = {"index": 0, "delta": {}, "finish_reason": "error"}
    return {"error": error}, [events[0], {**events[1], "choices": [choice], "error": error}]


def _completions(reply, model):
    tokens = reply.tokens
    usage = {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
    }
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {
                "index": index,
                "id": _id("call"),
                "type": "function",
                "function": {"name": call.name, "arguments": call.json},
            }
            for index, call in enumerate(reply.calls)
        ]
    if reply.ending == "refusal":
        message |= {"content": None, "refusal": reply.text or _DECLINED}
    finish = _STOPS[reply.ending][0] or ("tool_calls" if reply.calls else "stop")
    head = {"id": _id("chatcmpl"), "created": 1, "model": model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = {**head, "object": "chat.completion.chunk"}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]


def _responses(reply, model):
    tokens, items = reply.tokens, []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": _id("rs"), "summary": summary})
    refused, incomplete = reply.ending == "refusal", _STOPS[reply.ending][1]
    if reply.text or refused:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        if refused:
            content = [{"type": "refusal", "refusal": reply.text or _DECLINED}]
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
    for call in reply.calls:
        item = {"id": _id("fc"), "call_id": _id("call"), "name": call.name}
        if call.namespace:
            item["namespace"] = call.namespace
        if call.freeform:
            items.append({**item, "type": "custom_tool_call", "input": call.arguments})
        else:
            items.append({**item, "type": "function_call", "arguments": call.json})
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model}
    whole = {
        **head,
        "status": "incomplete" if incomplete else "completed",
        "incomplete_details": {"reason": incomplete} if incomplete else None,
        "output": [{**item, "status": "completed"} for item in items],
        "usage": {
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cached},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens.input + tokens.output,
        },
    }
    events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, content = {**at, "content_index": 0}, item["content"][0]
            key = "refusal" if refused else "text"
            events += [
                ("output_item.added", {**at, "item": {**item, "content": []}}),
                ("content_part.added", {**part, "part": {**content, key: ""}}),
                (f"{content['type']}.delta", {**part, "delta": content[key]}),
            ]
        elif item["type"] == "function_call":
            events += [
                ("output_item.added", {**at, "item": {**item, "arguments": ""}}),
                ("function_call_arguments.delta", {**at, "delta": item["arguments"]}),
            ]
        else:
            events.append(("output_item.added", {**at, "item": item}))
        events.append(("output_item.done", {**at, "item": item}))
    events.append((whole["status"], {"response": whole}))
    return whole, [
        {"type": f"response.{name}", "sequence_number": number, **data}
        for number, (name, data) in enumerate(events)
    ]


def _messages(reply, model):
    tokens = reply.tokens
    usage = {
        "input_tokens": tokens.input - tokens.cached - tokens.cache_write,
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": tokens.output,
    }
    blocks = []  # Each is (whole, opening, delta).
    if reply.reasoning:
        block = {"type": "thinking", "thinking": reply.reasoning, "signature": "signed"}
        delta = {"type": "thinking_delta", "thinking": reply.reasoning}
        blocks.append((block, {**block, "thinking": ""}, delta))
    if reply.text:
        block = {"type": "text", "text": reply.text}
        blocks.append((block, {**block, "text": ""}, {"type": "text_delta", "text": reply.text}))
    for call in reply.calls:
        block = {"type": "tool_use", "id": _id("toolu"), "name": call.name, "input": call.arguments}
        delta = {"type": "input_json_delta", "partial_json": call.json}
        blocks.append((block, {**block, "input": {}}, delta))
    stop = _STOPS[reply.ending][2] or ("tool_use" if reply.calls else "end_turn")
    ending = {"stop_reason": stop, "stop_sequence": None}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    # As the real service does, the opening event has only a first count of the output.
    first = {**usage, "output_tokens": min(1, tokens.output)}
    opening = {**head, **ending, "stop_reason": None, "content": [], "usage": first}
    if stop == "refusal":
        ending["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": _DECLINED}
    events = [{"type": "message_start", "message": opening}]
    for index, (_, block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return {**head, **ending, "content": [block for block, *_ in blocks], "usage": usage}, events


_DECLINED = "I cannot help with that."
# Stop reasons for completions, responses and messages. Where an API has none, the nearest.
_STOPS = {
    None: (None, None, None),
    "refusal": (None, None, "refusal"),
    "content_filter": ("content_filter", "content_filter", "refusal"),
    "schema_failure": ("malformed_function_call", "max_output_tokens", "schema_enforcement_failed"),
    "output_limit": ("length", "max_output_tokens", "max_tokens"),
}
_ROLES = {"output": "tool", "call": "assistant", "reasoning": "assistant", "reference": "assistant"}
_APIS = {"completions": _completions, "responses": _responses, "messages": _messages}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
