"""Which provider, endpoint, model and effort judge a request."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

from pydantic import ValidationError

from trialrun.model import defaults
from trialrun.model.prices import Price
from trialrun_core import (
    ProviderFromEnvironment,
    ProviderSettings,
    ReasoningEffort,
    TrialrunError,
)
from trialrun_core.judge import ChatSetup, JudgeRequest, Provider
from trialrun_core.loader import PluginNotFound, Plugins, describe_exception, kinds

if TYPE_CHECKING:
    from trialrun.model.work import WorkItem

DEFAULT_MODEL = "gpt-5.6-terra"
_SOURCE = "VALLY_JUDGE_PROVIDER_SOURCE"
_EFFORT = "EVAL_JUDGE_REASONING_EFFORT"
_VARIABLES = {
    "baseUrl": "COPILOT_PROVIDER_BASE_URL",
    "type": "COPILOT_PROVIDER_TYPE",
    "wireApi": "COPILOT_PROVIDER_WIRE_API",
    "transport": "COPILOT_PROVIDER_TRANSPORT",
    "apiKeyEnv": "COPILOT_PROVIDER_API_KEY",
    "bearerTokenEnv": "COPILOT_PROVIDER_BEARER_TOKEN",
    "azure": "COPILOT_PROVIDER_AZURE_API_VERSION",
    "headers": "COPILOT_PROVIDER_HEADERS",
    "modelId": "COPILOT_PROVIDER_MODEL_ID",
    "wireModel": "COPILOT_PROVIDER_WIRE_MODEL",
    "maxPromptTokens": "COPILOT_PROVIDER_MAX_PROMPT_TOKENS",
    "maxOutputTokens": "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeSettings:
    """From flags or the spec. Environment variables and defaults fill in what is None."""

    model: str | None = None
    reasoning_effort: str | None = None
    provider: ProviderSettings | ProviderFromEnvironment | None = None
    prices: Mapping[str, Price] = field(default_factory=dict, hash=False)


def settings_of(work: "WorkItem") -> JudgeSettings:
    return JudgeSettings(
        model=work.item.run.judge_model,
        reasoning_effort=work.item.run.judge_reasoning_effort,
        provider=work.judge_provider,
        prices=dict(work.prices),
    )


def provider_name(settings: JudgeSettings) -> str:
    """The name of the provider plugin that these settings lead to."""
    if isinstance(settings.provider, ProviderSettings):
        return settings.provider.type
    if settings.provider or _variable(_SOURCE):
        return _variable(_VARIABLES["type"]) or defaults.ENDPOINT_PROVIDER
    return defaults.JUDGE_PROVIDER


def check(settings: JudgeSettings, plugins: Plugins) -> str | None:
    """Why no judging could succeed, if that is known without a network call."""
    try:
        endpoint = find_endpoint(settings)
        provider = find_provider(settings, plugins)
        _inherited_effort(settings)
        if endpoint:
            endpoint.credential()
            return None
        requirements = kinds.PROVIDER.method(provider, "requirements")
        needs = requirements() if requirements else ()
        lacks = "; ".join(need.detail or f"it lacks {need.what}" for need in needs if not need.met)
    except TrialrunError as error:
        return f"cannot judge: {error}"
    except Exception as error:
        return f"cannot judge: the provider failed to check itself: {describe_exception(error)}"
    return f"cannot judge: {_no_judge(plugins)}: {lacks}" if lacks else None


def _no_judge(plugins: Plugins) -> str:
    others = [name for name in plugins.names(kinds.PROVIDER) if name != defaults.JUDGE_PROVIDER]
    return (
        "name an endpoint in defaults.judge_provider, in .trialrun.yaml or the spec, as in "
        '"defaults: {judge_model: MODEL, judge_provider: {type: TYPE, baseUrl: URL, apiKeyEnv: '
        f'VARIABLE}}}}" (installed types: {", ".join(others) or "none"}; see docs/judges.md), '
        "or set up Copilot, the default judge"
    )


def find_provider(settings: JudgeSettings, plugins: Plugins) -> Provider:
    name = provider_name(settings)
    try:
        provider: Provider = plugins.get(kinds.PROVIDER, name)
    except PluginNotFound as error:
        if name == defaults.JUDGE_PROVIDER and settings.provider is None:
            raise PluginNotFound(f"{_no_judge(plugins)}: {error}", installable=True) from None
        raise
    return provider


def find_endpoint(settings: JudgeSettings) -> ProviderSettings | None:
    source = _variable(_SOURCE)
    if source not in (None, "copilot-env"):
        raise TrialrunError(f'{_SOURCE} is "{source}"; unset it, or set it to copilot-env')
    if isinstance(settings.provider, ProviderSettings):
        if source:
            raise TrialrunError(f"both {_SOURCE} and defaults.judge_provider are set; drop one")
        return settings.provider
    return _from_environment() if source or settings.provider else None


def find_model(
    request: JudgeRequest, settings: JudgeSettings, endpoint: ProviderSettings | None
) -> tuple[str, str | None]:
    """The model and its effort. The eval's effort was chosen for the eval's model alone."""
    if request.model:
        return request.model, request.reasoning_effort
    pinned = endpoint and (endpoint.model_id or endpoint.wire_model)
    model = settings.model or _variable("EVAL_JUDGE_MODEL") or pinned or DEFAULT_MODEL
    return model, request.reasoning_effort or _inherited_effort(settings)


def priced_name(settings: JudgeSettings, model: str | None) -> str:
    """The name under which a grader's model, or with None the eval's, is recorded."""
    endpoint, request = (
        find_endpoint(settings),
        JudgeRequest(prompt="", answer_schema={}, model=model),
    )
    return ChatSetup(endpoint=endpoint, model=find_model(request, settings, endpoint)[0]).model_id


def _inherited_effort(settings: JudgeSettings) -> str | None:
    if settings.reasoning_effort:
        return settings.reasoning_effort
    effort, known = _variable(_EFFORT), get_args(ReasoningEffort)
    if effort and effort not in known:
        raise TrialrunError(f'{_EFFORT} is "{effort}"; use one of {", ".join(known)}')
    return effort


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _from_environment() -> ProviderSettings:
    block: dict[str, Any] = {}
    for key, name in _VARIABLES.items():
        if (value := _variable(name)) is None:
            continue
        if key.endswith("Env"):
            block[key] = name
        elif key == "azure":
            block[key] = {"apiVersion": value}
        elif key == "headers":
            block[key] = _headers(value)
        else:
            block[key] = int(value) if key.endswith("Tokens") and value.isdecimal() else value
    if "baseUrl" not in block:
        raise TrialrunError(f"the source copilot-env needs {_VARIABLES['baseUrl']}; export it")
    try:
        return ProviderSettings.model_validate(block)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise TrialrunError(f"{_VARIABLES[str(problem['loc'][0])]}: {message}") from None


def _headers(text: str) -> dict[str, str]:
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(name.strip() and colon for name, colon, _ in lines):
        raise TrialrunError(f'{_VARIABLES["headers"]}: write one "Name: Value" on each line')
    return {name.strip(): value.strip() for name, _, value in lines}
