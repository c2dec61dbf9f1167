"""From a request to a valid answer, or a `GraderError`."""

from trialrun.base.text import storable
from trialrun.model.prices import Prices
from trialrun.stages.judging.host import JudgeHost
from trialrun.stages.judging.plain import PlainRequest
from trialrun.stages.judging.settings import (
    DEFAULT_MODEL,
    JudgeSettings,
    find_endpoint,
    find_model,
    find_provider,
)
from trialrun_core import GraderError, TrialrunError
from trialrun_core.judge import ChatSetup, JudgeAnswer, JudgeRequest, Provider
from trialrun_core.loader import describe_exception
from trialrun_core.models import freeze
from trialrun_core.outcomes import BlockedError


class JudgeBlocked(GraderError):
    """Every question to this judge would fail alike."""


async def ask(request: JudgeRequest, settings: JudgeSettings, host: JudgeHost) -> JudgeAnswer:
    """Every failure is a `GraderError`, whose message holds no key."""
    try:
        endpoint = find_endpoint(settings)
        provider = find_provider(settings, host.plugins)
        model, effort = find_model(request, settings, endpoint)
    except TrialrunError as error:
        raise GraderError(f"cannot judge: {error}") from None
    setup = ChatSetup(endpoint=endpoint, model=model, reasoning_effort=effort)
    try:
        return await _ask(request, setup, provider, host, settings.prices)
    except Exception as error:
        why = str(error) if isinstance(error, TrialrunError) else describe_exception(error)
        defaulted = model == DEFAULT_MODEL and not (request.model or settings.model)
        who = (
            f"{setup.wire_model} (the default; see --judge-model)"
            if defaulted
            else setup.wire_model
        )
        kind = JudgeBlocked if isinstance(error, BlockedError) else GraderError
        role = "model" if isinstance(request, PlainRequest) else "judge"
        raise kind(f"{role} {who}: {storable(host.redact(setup.mask(why)))}") from None


async def _ask(
    request: JudgeRequest, setup: ChatSetup, provider: Provider, host: JudgeHost, prices: Prices
) -> JudgeAnswer:
    # Planning imports this package for `check`, which needs none of these.
    import asyncio
    from importlib import import_module

    from trialrun.model.metrics import UsageTally
    from trialrun.stages.judging.brief import write_brief
    from trialrun.stages.judging.retries import with_retries
    from trialrun.stages.judging.session import JudgeSession

    brief = await asyncio.to_thread(write_brief, request, setup, host.redact)
    await asyncio.to_thread(import_module, "jsonschema")
    spent = UsageTally()

    async def attempt() -> JudgeAnswer:
        session = JudgeSession(brief, host, spent, prices)
        value = await session.run(provider)
        return JudgeAnswer(
            value=freeze(value),
            model=session.model,
            usage=spent.usage(),
            reasoning_effort=setup.reasoning_effort,
            reminders=session.misses,
            evidence_usage=session.evidence_usage,
        )

    return await with_retries(attempt, host)
