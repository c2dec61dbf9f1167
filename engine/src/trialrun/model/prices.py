"""What a model call costs: by the project's prices, or else by the bundled table."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from pydantic import Field, StrictFloat

from trialrun_core import TokenUsage
from trialrun_core.model_names import spellings
from trialrun_core.models import EMPTY, SpecModel

_Dollars = Annotated[StrictFloat, Field(ge=0, allow_inf_nan=False)]


class Price(SpecModel):
    """US dollars for a million tokens. Cached tokens cost what input does, unless given."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None

    def of(self, call: TokenUsage) -> float:
        read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
        parts = (
            (max(call.input_tokens - read - written, 0), self.input),
            (call.output_tokens, self.output),
            (read, self.cache_read),
            (written, self.cache_write),
        )
        return sum(count * (self.input if rate is None else rate) for count, rate in parts) / 1e6


Prices = Mapping[str, Price]


def how_to_price(model: str) -> str:
    return (
        f'add `prices: {{"{model}": {{input: 3, output: 15}}}}` to .trialrun.yaml, '
        "with its dollars for a million tokens"
    )


def has_price(model: str, prices: Prices = EMPTY) -> bool:
    return bool(_given(model, prices) or _listed_as(model))


def priced(call: TokenUsage, prices: Prices) -> TokenUsage:
    """With its cost, if it has none and its model has a price."""
    if call.cost_usd is not None:
        return call
    if price := _given(call.model, prices):
        return call.model_copy(update={"cost_usd": price.of(call)})
    if not (name := _listed_as(call.model)):
        return call
    import genai_prices

    used = genai_prices.Usage(
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cache_read_tokens=call.cache_read_tokens,
        cache_write_tokens=call.cache_write_tokens,
    )
    try:
        total = genai_prices.calc_price(used, name).total_price
    except ValueError:  # More cached tokens than input tokens.
        return call
    return call.model_copy(update={"cost_usd": float(total)})


def _given(model: str, prices: Prices) -> Price | None:
    if not prices:
        return None
    lower = {name.lower(): price for name, price in prices.items()}
    return next((lower[name] for name in spellings(model) if name in lower), None)


@lru_cache(maxsize=256)
def _listed_as(model: str) -> str | None:
    if model == "unknown":
        return None
    import genai_prices

    for name in spellings(model):
        try:
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1, output_tokens=1), name)
        except (LookupError, ValueError):
            continue
        return name
    return None
