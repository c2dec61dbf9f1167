"""The model services that an eval will call: whether they can be reached, and priced."""

from collections.abc import Sequence
from typing import Any

from trialrun.inputs.documents.site import Site
from trialrun.inputs.plugins.config import Configured
from trialrun.model.prices import has_price, how_to_price
from trialrun.plan.model import Plan, StimulusPlan
from trialrun_core import PluginError, ProviderSettings, TrialrunError
from trialrun_core.loader import kinds


def check_services(
    plan: Plan, site: Site, agent: Configured | None, stimuli: Sequence[StimulusPlan]
) -> None:
    """For the stimuli of one eval and model."""
    running = [one for one in stimuli if not one.skip_reason]
    if agent and running:
        _check_agent(plan, site.at("defaults"), agent, running[0].work.item.model)
    judges = dict.fromkeys(m for one in running for m in (*one.judge_models, *one.user_models))
    if judges and plan.options.max_cost:
        from trialrun.stages.judging import settings

        chosen = settings.settings_of(running[0].work)
        try:
            provider = settings.find_provider(chosen, plan.configurer.plugins)
            names = [settings.priced_name(chosen, model) for model in judges]
        except TrialrunError:
            return  # The check of the judge itself says why.
        for name in dict.fromkeys(names):
            _check_price(plan, site.at("defaults", "judge_model"), name, provider)


def _check_agent(plan: Plan, site: Site, agent: Configured, model: str | None) -> None:
    reporter = agent.item
    if name := provider_of(agent, model):
        try:
            reporter = plan.configurer.plugins.get(kinds.PROVIDER, name)
        except PluginError as error:
            site.at("executor", "config", "provider").error("executor-config-invalid", str(error))
            return
    endpoint = getattr(agent.config, "provider", None)
    if isinstance(endpoint, ProviderSettings):
        model = endpoint.model_id or model or endpoint.wire_model
    if model and plan.options.max_cost:
        _check_price(plan, site.at("model"), model, reporter)


def provider_of(agent: Configured, model: str | None) -> str | None:
    """The provider plugin that the executor will converse through, if any."""
    method = kinds.EXECUTOR.method(agent.item, "provider_name")
    return method(agent.config, model) if method else None


def _check_price(plan: Plan, site: Site, model: str, reporter: Any) -> None:
    if has_price(model, plan.project.config.prices):
        return
    if getattr(reporter, "reports_cost", None) is False:
        message = f'"{model}" has no price, so --max-cost cannot hold'
        site.error("model-unpriced", message, f"{how_to_price(model)}, or use --max-total-tokens")
    else:
        message = (
            f'"{model}" has no price, so --max-cost will stop the run '
            f"unless {reporter.name} reports the cost"
        )
        site.warn("model-unpriced", message, how_to_price(model))
