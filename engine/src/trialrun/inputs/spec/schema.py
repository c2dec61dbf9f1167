"""The JSON Schema of a spec as it is written, with the configs of the plugins at hand."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from trialrun.inputs.plugins import first_party_names
from trialrun.inputs.spec.legacy import OLD_CONSTRAINTS
from trialrun_core import Duration, EvalSpec
from trialrun_core.loader import Kind, Plugins, describe_exception, kinds

Schema = dict[str, Any]

_DURATION = r"^\s*[0-9]+(\.[0-9]+)?\s*(ms|s|m|h|d)\s*$"
_PLACEHOLDER = {"type": "string", "pattern": r"\$\{|\{\{"}
_NULL = {"type": "null"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _or_placeholder(schema: Schema) -> Schema:
    return {"anyOf": [schema, _PLACEHOLDER]}


class _Generator(GenerateJsonSchema):
    """Any value but a whole block may be written as `${PARAM}` or `{{column}}`."""

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return _or_placeholder(super().int_schema(schema))

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return _or_placeholder(super().float_schema(schema))

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        return _or_placeholder(super().bool_schema(schema))

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Schema:
        return _or_placeholder(super().literal_schema(schema))

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        return _or_placeholder(super().enum_schema(schema))

    def list_schema(self, schema: core_schema.ListSchema) -> Schema:
        return _or_placeholder(super().list_schema(schema))

    def tuple_schema(self, schema: core_schema.TupleSchema) -> Schema:
        made = super().tuple_schema(schema)
        # An editor points into a list of blocks, such as the stimuli, only if it is no union.
        return made if "$ref" in made.get("items", ()) else _or_placeholder(made)

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        return _or_placeholder(super().dict_schema(schema))

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        made = super().str_schema(schema)
        return _or_placeholder(made) if "pattern" in made else made

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> Schema:
        if schema["function"]["function"] is Duration:
            return _or_placeholder({"type": "string", "pattern": _DURATION})
        return super().function_after_schema(schema)

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Schema:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        made = super().model_schema(schema)
        if "properties" in made:  # An unknown key is at least a warning, whatever the model says.
            made.setdefault("additionalProperties", False)
        return made

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def spec_schema(plugins: Plugins, warn: Callable[[str], None]) -> Schema:
    """A plugin that cannot be described is warned of, and takes any config."""
    return _Builder(plugins, warn).build()


class _Builder:
    def __init__(self, plugins: Plugins, warn: Callable[[str], None]) -> None:
        self._plugins, self._warn = plugins, warn
        self._parts: dict[str, Schema] = {}
        self._known: dict[type[BaseModel], str] = {}

    def build(self) -> Schema:
        parts = self._parts
        root = self._describe(EvalSpec, "")
        _as_written(root, parts)

        graders = self._choice(parts["GraderSpec"], "type", kinds.GRADER)
        parts["GraderSpec"]["properties"]["type"] = graders
        # As in `lint`, a spec may name an agent that only another machine has.
        agents = self._choice(parts["ExecutorSpec"], "name", kinds.EXECUTOR)
        agents["anyOf"][0]["enum"] = sorted(
            {*agents["anyOf"][0]["enum"], *first_party_names(kinds.EXECUTOR)}
        )
        parts["ExecutorSpec"]["properties"]["name"] = agents
        parts["Defaults"]["properties"]["executor"]["anyOf"] = [agents, _ref("ExecutorSpec"), _NULL]
        for name in self._plugins.names(kinds.EVAL_PROVIDER):
            config = self._config(kinds.EVAL_PROVIDER, name)
            root["properties"].setdefault(name, _ref(config) if config else {})
        # Draft 7 is the one that editors support in full.
        head = {"$schema": "http://json-schema.org/draft-07/schema#"}
        return {**head, **root, "title": "Trialrun spec", "definitions": parts}

    def _describe(self, model: type[BaseModel], prefix: str) -> Schema:
        template = f"#/definitions/{prefix}{{model}}"
        made = model.model_json_schema(ref_template=template, schema_generator=_Generator)
        self._parts |= {prefix + name: part for name, part in made.pop("$defs", {}).items()}
        return made

    def _config(self, kind: Kind, name: str) -> str | None:
        """The name of its definition."""
        try:
            model = getattr(self._plugins.get(kind, name), "Config", None)
            if model and model not in self._known:
                key = re.sub(r"[^\w.-]", "_", f"{kind.name}.{name}", flags=re.ASCII)
                key += f"-{len(self._known)}" * (key in self._parts)
                self._parts[key] = self._describe(model, f"{key}.")
                self._known[model] = key
        except Exception as error:
            self._warn(f'{kind.label} "{name}" is not described: {describe_exception(error)}')
            return None
        return self._known[model] if model else None

    def _choice(self, entry: Schema, key: str, kind: Kind) -> Schema:
        """Makes the entry's `config` depend on its `key`, and returns what that may be."""
        names = self._plugins.names(kind)
        for name in names:
            if config := self._config(kind, name):
                then: Schema = {"properties": {"config": _ref(config)}, "required": ["config"]}
                if not self._parts[config].get("required"):
                    then = {"properties": {"config": {"anyOf": [_ref(config), _NULL]}}}
                when = {"properties": {key: {"const": name}}, "required": [key]}
                entry.setdefault("allOf", []).append({"if": when, "then": then})
        return _or_placeholder({"enum": names})


def _as_written(root: Schema, parts: dict[str, Schema]) -> None:
    """The models describe a spec after loading. This adds what the loader takes besides."""

    def old(schema: Schema, instead: str) -> Schema:
        return {**schema, "deprecated": True, "deprecationMessage": f"Write {instead}."}

    stimulus, limits = parts["Stimulus"], parts["Constraints"]["properties"]
    for owner in (root, stimulus, parts["Environment"]):
        for key, value in owner["properties"].items():
            if key not in owner.get("required", ()) and _NULL not in value.get("anyOf", ()):
                owner["properties"][key] = {"anyOf": [value, _NULL]}
    environment = {"anyOf": [_ref("Environment"), {"type": "string"}, _NULL]}
    for keys in (root["properties"], stimulus["properties"]):
        keys["agent_environment"] = environment
        keys["environment"] = old(environment, "agent_environment")
    root["properties"]["version"] = {"type": ["string", "number", "null"]}
    root["properties"]["config"] = old(root["properties"]["defaults"], "defaults")

    keys = stimulus["properties"]
    stimulus["anyOf"] = [{"required": ["prompt"]}, {"required": ["turns"]}]
    parts["SimulatedUser"]["properties"]["replies"]["anyOf"].append(_PLACEHOLDER)
    parts["SimulatedUser"]["oneOf"] = [{"required": ["replies"]}, {"required": ["persona"]}]
    own = {"runs": keys["runs"], "timeout": limits["max_duration"]}
    config = {"type": "object", "properties": own, "additionalProperties": False}
    keys["config"] = old(config, "defaults.runs and constraints.max_duration")
    keys["runs"] = old(keys["runs"], "defaults.runs")
    for key, (grader, _) in OLD_CONSTRAINTS.items():
        limits[key] = old({"type": "array", "items": {"type": "string"}}, f"a {grader} grader")
    for key in ("max_turns", "max_tokens"):  # Pydantic cannot put a bound on a union.
        limits[key] = {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, _PLACEHOLDER, _NULL]}
