"""The API's routes, and their OpenAPI description."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter

from trialrun_command_serve import figures, listings, shapes, side_by_side
from trialrun_command_serve.asking import Ask


class Endpoint(NamedTuple):
    path: str
    answer: Callable[[Ask], Any]
    query: Sequence[str] = ()


_PAGED = ("limit", "cursor")
_REQUIRED = ("modelA", "modelB", "runs")
_SCHEMAS: dict[str, dict[str, Any]] = {
    "limit": {"type": "integer", "minimum": 1, "default": 100, "description": "Capped at 1000."},
    "cursor": {"type": "string", "description": "The nextCursor of the page before."},
    "passed": {"type": "boolean"},
    "status": {"type": "string", "enum": listings.CHOICES["status"]},
    "grader": {"type": "string", "description": "A grader's name or type."},
    "metric": {"type": "string", "default": "pass_rate", "description": "From /api/metrics."},
    "runs": {"type": "string", "description": "Run ids, separated by commas."},
}


def openapi(ask: Ask) -> dict[str, Any]:
    """This description."""
    return _description()


# An id may hold a slash, so each route that ends in one comes after those that go on.
ENDPOINTS = (
    Endpoint("/api/health", listings.health),
    Endpoint("/api/openapi.json", openapi),
    Endpoint("/api/metrics", figures.metrics),
    Endpoint("/api/compare", side_by_side.compare_runs, ["runs"]),
    Endpoint("/api/runs", listings.runs, _PAGED),
    Endpoint("/api/runs/{id}/outcomes", listings.run_outcomes, _PAGED),
    Endpoint("/api/runs/{id}/matrix", figures.matrix, ["metric"]),
    Endpoint("/api/runs/{id}/ranking", figures.ranking),
    Endpoint("/api/runs/{id}/graders", figures.graders),
    Endpoint("/api/runs/{id}/tools", figures.tools),
    Endpoint("/api/runs/{id}/compare", side_by_side.compare_models, ["modelA", "modelB"]),
    Endpoint("/api/runs/{id}", listings.run),
    Endpoint("/api/outcomes", listings.outcomes, [*listings.FILTERS, *_PAGED]),
    Endpoint("/api/outcomes/{id}/trajectory", listings.trajectory),
    Endpoint("/api/outcomes/{id}/tools", listings.tool_calls),
    Endpoint("/api/outcomes/{id}", listings.outcome),
)


def _parameters(endpoint: Endpoint) -> list[dict[str, Any]]:
    places = [("id", "path")] * ("{id}" in endpoint.path) + [(n, "query") for n in endpoint.query]
    return [
        {
            "name": name,
            "in": place,
            "required": place == "path" or name in _REQUIRED,
            "schema": _SCHEMAS.get(name, {"type": "string"}),
        }
        for name, place in places
    ]


@cache
def _description() -> dict[str, Any]:
    kinds = {one.path: get_type_hints(one.answer)["return"] for one in ENDPOINTS}
    schemas, shared = TypeAdapter.json_schemas(
        [
            (path, "serialization", TypeAdapter(kind))
            for path, kind in (kinds | {"failure": shapes.Failure}).items()
        ],
        ref_template="#/components/schemas/{model}",
    )

    def reply(description: str, key: str) -> dict[str, Any]:
        content = {"application/json": {"schema": schemas[key, "serialization"]}}
        return {"description": description, "content": content}

    failure = reply("An error, with status 400, 403, 404 or 500.", "failure")
    paths = {
        one.path: {
            "get": {
                "operationId": one.answer.__name__,
                "summary": one.answer.__doc__,
                "parameters": _parameters(one),
                "responses": {"200": reply("OK", one.path), "default": failure},
            }
        }
        for one in ENDPOINTS
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Trialrun", "version": version("trialrun-command-serve")},
        "paths": paths,
        "components": {"schemas": shared["$defs"]},
    }
