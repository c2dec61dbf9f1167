"""The openai, azure and anthropic providers, through their makers' SDKs."""

import asyncio
import socket
import subprocess
import sys

import pytest

import trialrun_provider_anthropic
import trialrun_provider_openai
from support import model_server
from support.judges import APIS, KEY, SCHEMA, block
from support.model_server import Call, Fail, ModelServer, Reply, Tokens
from trialrun_core import ProviderSettings, SetupError, TransientError, TrialrunError
from trialrun_core.judge import ChatSetup, Media, ToolOutput, ToolSpec
from trialrun_core.outcomes import BlockedError, RefusalError

each_api = pytest.mark.parametrize("api", APIS)
TOOLS = [ToolSpec(name="look", description="Look.", parameters=SCHEMA)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY + "\n")  # As `export KEY="$(cat file)"` can leave it.
    with ModelServer() as server:
        server.script("", Reply("Hello."))
        yield server


def talk(provider, media=(), **setup):
    """Ask once, answer every call, and return the replies."""
    endpoint = ProviderSettings.model_validate(provider)
    module = (
        trialrun_provider_anthropic if endpoint.type == "anthropic" else trialrun_provider_openai
    )

    async def run():
        async with module.open_chat(ChatSetup(endpoint=endpoint, model="m", **setup)) as chat:
            chat.add_user("Hi", media)
            replies = [await chat.complete()]
            while replies[-1].calls:
                for call in replies[-1].calls:
                    chat.add_result(call, ToolOutput(f"saw {call.arguments}"))
                replies.append(await chat.complete())
            return replies

    return asyncio.run(run())


@each_api
def test_a_round_of_tool_calls(server, api):
    calls = [Call("look", {"score": 1}), Call("look", {"score": 2})]
    tokens = Tokens(100, 9, cached=30, cache_write=20)
    server.script("", Reply("One", *calls, reasoning="Hm", tokens=tokens), Reply("Two", cut=True))
    first, second = talk(block(server, api), system="Be brief.", tools=TOOLS)

    assert (first.text, first.reasoning, first.cut) == ("One", "Hm", False)
    assert (second.text, second.cut) == ("Two", True)
    usage = first.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (100, 30, 9)
    assert usage.cache_write_tokens == (20 if api == "messages" else None)
    request = server.requests[1]
    assert (request.path, request.tools) == (server.requests[0].path, ["look"])
    assert request.path == "/v1/" + api.replace("completions", "chat/completions")
    assert request.tool_results == ["saw {'score': 1}", "saw {'score': 2}"]
    assert "Be brief." in request.text
    assert all(request.text.count(call.id) == 2 for call in first.calls)
    if api == "messages":
        _, said, results = request.body["messages"]
        assert said["content"][0]["signature"] == "signed"
        assert "cache_control" in results["content"][-1]


@pytest.mark.parametrize("api", ["completions", "responses"])
def test_broken_arguments_reach_the_caller_but_not_the_history(server, api):
    server.script("", Reply(Call("look", '{"oops')), Reply("Sorry."))
    first, _ = talk(block(server, api), tools=TOOLS)
    assert first.calls[0].arguments == '{"oops'
    assert '"arguments": "{}"' in server.requests[1].text


@each_api
def test_effort_limits_model_names_and_output_schema(server, api):
    provider = block(server, api, maxOutputTokens=55, modelId="known", wireModel="deployed")
    (reply,) = talk(provider, reasoning_effort="low", output_schema=SCHEMA)
    body = server.requests[0].body
    assert (body["model"], reply.usage.model, "tools" in body) == ("deployed", "known", False)
    if api == "completions":
        sent = body["reasoning_effort"], body["max_completion_tokens"]
        schema = body["response_format"]["json_schema"]["schema"]
    elif api == "responses":
        sent = body["reasoning"]["effort"], body["max_output_tokens"]
        schema = body["text"]["format"]["schema"]
    else:
        sent = body["output_config"]["effort"], body["max_tokens"]
        schema = body["output_config"]["format"]["schema"]
    assert (sent, schema["required"]) == (("low", 55), ["score"])


@each_api
def test_images_and_pdfs(server, api):
    media = [
        Media(name="a.png", media_type="image/png", base64="UE5H"),
        Media(name="b.pdf", media_type="application/pdf", base64="UERG"),
    ]
    talk(block(server, api), media)
    body = server.requests[0].body
    parts = (body.get("messages") or body["input"])[0]["content"]
    assert [part["type"] for part in parts] == {
        "completions": ["text", "image_url", "file"],
        "responses": ["input_text", "input_image", "input_file"],
        "messages": ["image", "document", "text"],
    }[api]
    assert "UE5H" in str(parts) and "UERG" in str(parts)


@each_api
@pytest.mark.parametrize(
    ("failure", "transient", "rate_limited"),
    [
        (Fail(429, retry_after=2.5), True, True),
        (Fail(529), True, True),
        (Fail(500), True, False),
        (Fail(0), True, False),
        (Fail(400), False, False),
        (Fail(401, f"bad key {KEY}"), False, False),
        (Fail(307), False, False),
    ],
)
def test_failures_are_classed_and_not_retried_by_the_sdk(
    server, api, failure, transient, rate_limited
):
    server.script("", failure)
    with pytest.raises(TrialrunError) as raised:
        talk(block(server, api, apiKeyEnv="JUDGE_KEY"))
    error = raised.value
    assert isinstance(error, TransientError) == transient
    assert getattr(error, "rate_limited", False) == rate_limited
    assert getattr(error, "retry_after", None) == failure.retry_after
    assert server.url in str(error) and KEY not in str(error)
    assert len(server.requests) == 1


@each_api
@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (Fail(429, "pay up", code="insufficient_quota"), BlockedError),
        (Fail(429, "pay up", code="enforced_spend_limit_reached"), BlockedError),
        (Fail(400, "Your credit balance is too low"), BlockedError),
        (Fail(429, "slow down", retry_after=9000), BlockedError),
        (Fail(404, "no model", code="model_not_found"), BlockedError),
        (Fail(400, "filtered", code="content_filter"), RefusalError),
        (Fail(500, "broken", headers={"x-should-retry": "false"}), SetupError),
        (Fail(400, "again", headers={"x-should-retry": "true"}), TransientError),
        (Fail(429, "slow down", inside=True), TransientError),
        (Fail(502, "dropped", inside=True), TransientError),
        (Fail(402, "pay up", code="insufficient_quota", inside=True), BlockedError),
    ],
)
def test_a_failure_means_the_same_on_each_api(server, api, failure, expected):
    server.script("", failure)
    with pytest.raises(TrialrunError, match=failure.message) as raised:
        talk(block(server, api))
    assert (type(raised.value), len(server.requests)) == (expected, 1)


@each_api
@pytest.mark.parametrize("kind", ["refusal", "content_filter", "output_limit", None])
def test_how_a_reply_ended_and_who_gave_it(server, api, kind):
    server.script("", Reply("Some", ending=kind, model="other"))
    (reply,) = talk(block(server, api))
    expected = "refusal" if (api, kind) == ("messages", "content_filter") else kind
    assert (reply.ending and reply.ending.type, reply.model) == (expected, "other")


NO_TOOLS = Fail(400, "Function tools are not supported. Use /v1/responses instead.")


@pytest.mark.parametrize(
    ("keys", "refused", "tried"),
    [
        ({"modelId": "gpt-5.6-terra"}, {}, ["responses"] * 2),
        ({"modelId": "gpt-6-luna", "wireApi": "completions"}, {}, ["completions"] * 2),
        ({}, {"completions": NO_TOOLS}, ["completions", "responses", "responses"]),
        ({"modelId": "gpt-5.5"}, {"responses": Fail(404)}, ["responses", *["completions"] * 2]),
    ],
)
def test_the_wire_api_is_the_one_that_takes_the_models_tools(server, keys, refused, tried):
    server.script("", lambda request: refused.get(request.api, Reply(Call("look"))), Reply("Done"))
    assert talk(block(server, **keys), tools=TOOLS)[-1].text == "Done"
    assert [request.api for request in server.requests] == tried
    assert all(request.conversation[0] == ("user", "Hi") for request in server.requests)


def test_a_wire_api_that_was_named_is_kept(server):
    server.script("", NO_TOOLS)
    with pytest.raises(TrialrunError, match="/v1/responses"):
        talk(block(server, wireApi="completions"), tools=TOOLS)
    assert len(server.requests) == 1


def test_anthropics_tcp_keep_alive_is_kept(server, monkeypatch):
    options, set_option = [], socket.socket.setsockopt
    monkeypatch.setattr(
        socket.socket, "setsockopt", lambda *all_: (options.append(all_[1:3]), set_option(*all_))[1]
    )
    talk(block(server, "messages"))
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE) in options


@each_api
def test_a_reply_of_another_shape_is_quoted(server, api, monkeypatch):
    monkeypatch.setitem(model_server._APIS, api, lambda *_: ({"hello": "I am a web shop"}, []))
    with pytest.raises(TrialrunError, match=r"not a model's reply.*web shop"):
        talk(block(server, api))


@each_api
def test_missing_usage_is_unknown_and_not_zero(server, api, monkeypatch):
    render = model_server._APIS[api]
    monkeypatch.setitem(model_server._APIS, api, lambda *a: ({**render(*a)[0], "usage": None}, []))
    assert talk(block(server, api))[0].usage is None


@pytest.mark.parametrize("keys", [{}, {"apiKeyEnv": "JUDGE_KEY"}])
@pytest.mark.parametrize("kind", ["openai", "azure", "anthropic"])
def test_the_sdks_own_variables_never_reach_an_endpoint(server, monkeypatch, kind, keys):
    for name in (
        *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
        *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gate: ambient\nauthorization: ambient")
    talk({"baseUrl": server.url, "type": kind, "azure": {"apiVersion": "1"}, **keys})
    headers = str(server.requests[0].headers)
    assert "ambient" not in headers
    assert (KEY in headers) == bool(keys)


API_KEY, BEARER = {"apiKeyEnv": "JUDGE_KEY"}, {"apiKeyEnv": "UNSET", "bearerTokenEnv": "JUDGE_KEY"}
VERSION = {"azure": {"apiVersion": "2025-01-01"}}
DEPLOYED = "/openai/deployments/m/chat/completions?api-version=2025-01-01"


@pytest.mark.parametrize(
    ("kind", "suffix", "keys", "path", "header"),
    [
        ("openai", "/v1/", API_KEY, "/v1/chat/completions", "authorization"),
        ("openai", "/v1?team=a", BEARER, "/v1/chat/completions?team=a", "authorization"),
        ("azure", "", API_KEY, "/openai/v1/chat/completions", "api-key"),
        ("azure", "/openai/v1/", BEARER, "/openai/v1/chat/completions", "authorization"),
        ("azure", "", API_KEY | VERSION, DEPLOYED, "api-key"),
        ("azure", "/openai/deployments/m", BEARER | VERSION, DEPLOYED, "authorization"),
        ("anthropic", "", API_KEY, "/v1/messages", "x-api-key"),
        ("anthropic", "/gate/v1", BEARER, "/gate/v1/messages", "authorization"),
    ],
)
def test_routes_and_credentials(server, kind, suffix, keys, path, header):
    talk({"type": kind, "baseUrl": server.url + suffix, "headers": {"X-Team": "a"}, **keys})
    (request,) = server.requests
    assert (request.path, request.headers["x-team"]) == (path, "a")
    assert request.headers[header] == (f"Bearer {KEY}" if header == "authorization" else KEY)


def test_loading_the_plugins_imports_no_sdk():
    code = (
        "import sys, trialrun.judging, trialrun_executor_api, trialrun_grader_panel\n"
        "print({'openai', 'anthropic', 'mcp', 'httpx2', 'jsonschema'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
