import pytest

from support.judges import KEY, ask, block, submit
from trialrun.inputs.plugins import new_plugins
from trialrun.judging import JudgeSettings, check, provider_name
from trialrun_core import GraderError, ProviderFromEnvironment, ProviderSettings
from trialrun_core.loader import kinds

FROM_ENV = ProviderFromEnvironment(source="copilot-env")
URL = "http://127.0.0.1/v1"
EVAL = {"model": "eval's", "reasoning_effort": "high"}
VARIABLES = {"EVAL_JUDGE_MODEL": "variable's", "EVAL_JUDGE_REASONING_EFFORT": "low"}


@pytest.mark.parametrize(
    ("own", "settings", "variables", "sent"),
    [
        ({}, {}, {}, ("gpt-5.6-terra", None)),
        ({}, {}, VARIABLES, ("variable's", "low")),
        ({}, EVAL, VARIABLES, ("eval's", "high")),
        ({"reasoning_effort": "xhigh"}, EVAL, VARIABLES, ("eval's", "xhigh")),
        ({"model": "own"}, EVAL, VARIABLES, ("own", None)),
        ({"model": "own", "reasoning_effort": "medium"}, EVAL, {}, ("own", "medium")),
    ],
)
def test_model_and_effort_precedence(server, monkeypatch, own, settings, variables, sent):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    server.script("", submit(score=1))
    answer = ask(block(server), settings=settings, **own)
    body = server.requests[0].body
    assert (body["model"], body.get("reasoning_effort")) == sent
    assert (answer.model, answer.reasoning_effort) == sent


@pytest.mark.parametrize("provider", [FROM_ENV, None])
def test_the_endpoint_can_come_from_variables(server, monkeypatch, provider):
    variables = {
        "BASE_URL": server.url,
        "TYPE": "anthropic",
        "API_KEY": KEY,
        "HEADERS": "X-One: a:b\r\n\r\nX-Two: 2\r\n",
        "WIRE_MODEL": "deployed",
        "MAX_OUTPUT_TOKENS": "77",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"COPILOT_PROVIDER_{name}", value)
    if provider is None:
        assert provider_name(JudgeSettings()) == "copilot"
        monkeypatch.setenv("VALLY_JUDGE_PROVIDER_SOURCE", "copilot-env")
    assert provider_name(JudgeSettings(provider=provider)) == "anthropic"
    server.script("", submit(score=1))
    ask(provider)
    (request,) = server.requests
    assert (request.body["model"], request.body["max_tokens"]) == ("deployed", 77)
    assert {"x-api-key": KEY, "x-one": "a:b", "x-two": "2"}.items() <= request.headers.items()


@pytest.mark.parametrize(
    ("provider", "variables", "problem"),
    [
        (ProviderSettings(baseUrl=URL, apiKeyEnv="NO_SUCH_KEY"), {}, "names NO_SUCH_KEY"),
        (ProviderSettings(baseUrl=URL, type="opnai"), {}, 'did you mean "openai"'),
        (ProviderSettings(baseUrl=URL), {"VALLY_JUDGE_PROVIDER_SOURCE": "copilot-env"}, "drop one"),
        (ProviderSettings(baseUrl=URL), {"EVAL_JUDGE_REASONING_EFFORT": "huge"}, "low, medium"),
        (None, {"VALLY_JUDGE_PROVIDER_SOURCE": "other"}, "set it to copilot-env"),
        (FROM_ENV, {}, "needs COPILOT_PROVIDER_BASE_URL"),
        (FROM_ENV, {"COPILOT_PROVIDER_BASE_URL": "nowhere"}, "BASE_URL: expected a URL"),
        (
            FROM_ENV,
            {"COPILOT_PROVIDER_BASE_URL": URL, "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "many"},
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS: ",
        ),
        (FROM_ENV, {"COPILOT_PROVIDER_HEADERS": "no colon"}, '"Name: Value"'),
    ],
)
def test_bad_settings_are_found_beforehand(monkeypatch, provider, variables, problem):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert problem in check(JudgeSettings(provider=provider), new_plugins())
    with pytest.raises(GraderError, match=problem):
        ask(provider)


def test_an_endpoint_without_a_key_is_ready():
    assert check(JudgeSettings(provider=ProviderSettings(baseUrl=URL)), new_plugins()) is None


def test_the_default_provider_says_how_to_install_it_or_do_without(monkeypatch):
    plugins = new_plugins()
    monkeypatch.setattr(plugins.installed, "named", lambda *_: [])
    problem = check(JudgeSettings(), plugins)
    assert "pip install" in problem
    assert "defaults.judge_provider" in problem


def test_the_default_provider_must_have_what_it_requires(tmp_path):
    (tmp_path / "own.py").write_text(
        "from trialrun_core import Requirement\n"
        "class Own:\n"
        "    name = 'copilot'\n"
        "    def requirements(self):\n"
        "        return [Requirement(what='a login', met=False, detail='log in')]\n"
        "    async def ask(self, ctx): ...\n"
        "def register_providers(registry):\n"
        "    registry.register(Own())\n"
    )
    plugins = new_plugins()
    plugins.load(kinds.PROVIDER, "./own.py", tmp_path)
    assert "the default judge: log in" in check(JudgeSettings(), plugins)
