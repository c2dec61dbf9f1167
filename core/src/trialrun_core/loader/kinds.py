"""The kinds of plugin, and the methods that each must or may have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Methods = Mapping[str, tuple[str, ...]]
"""Each method's arguments. One that ends in `?` may be left out."""

_CTX = ("ctx",)
_RUN_END = ("summary", "artifacts", "status?")


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    required: Methods
    optional: Methods = field(default_factory=dict)
    named: bool = True
    """Whether items are chosen by name. If not, all that are loaded run."""

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")

    @property
    def plural(self) -> str:
        return f"{self.name[:-1]}ies" if self.name.endswith("y") else f"{self.name}s"

    @property
    def group(self) -> str:
        return f"trialrun.{self.plural}"

    @property
    def hook(self) -> str:
        return f"register_{self.plural}"

    def method(self, item: object, name: str) -> Callable[..., Any] | None:
        """An optional method, if the item has it. One that this kind does not declare is the
        item's own business, whatever its name means for another kind."""
        return getattr(item, name, None) if name in self.optional else None


EXECUTOR = Kind(
    "executor",
    {"execute": _CTX},
    {
        "requirements": (),
        "read_log": ("source",),
        "provider_name": ("config", "model"),
        "programs": ("config",),
        "reuse_inputs": ("config", "model"),
    },
)
GRADER = Kind("grader", {"grade": _CTX}, {"describe": ("config",), "grade_step": _CTX})
REPORTER = Kind(
    "reporter",
    {"on_trial_result": ("event",), "on_run_complete": _RUN_END},
    {
        "on_run_start": _CTX,
        "on_trial_start": ("item",),
        "on_trial_phase": ("item_id", "phase", "detail?"),
        "on_diagnostics": ("diagnostics",),
        "on_eval_complete": ("summary",),
        "on_run_abort": _RUN_END,
    },
    named=False,
)
REPORT = Kind("report", {"plan": ("scope",)})
PROVIDER = Kind("provider", {"ask": _CTX}, {"requirements": ()})
BACKEND = Kind(
    "backend",
    {"open": _CTX},
    {
        "describe": ("config",),
        "reuse_inputs": ("config", "base"),
        "check_containers": ("config", "stimulus", "base", "references"),
        "container_inputs": ("config", "stimulus", "base"),
    },
)
EVAL_PROVIDER = Kind("eval_provider", {"provide": _CTX})
LINT_REPORTER = Kind("lint_reporter", {"format": _CTX})
EXPORTER = Kind("exporter", {"export": _CTX})
SHARD_STRATEGY = Kind("shard_strategy", {"select": _CTX})
COMMAND = Kind("command", {"build": ()}, {"compare_variants": ("folder", "judge"), "design": _CTX})
BRIDGE = Kind("bridge", {"load": _CTX}, {"close": ()})
CHEAT = Kind("cheat", {"attempts": _CTX}, {"remedy": _CTX})

KINDS = (
    *(EXECUTOR, GRADER, REPORTER, REPORT, PROVIDER, BACKEND, EVAL_PROVIDER),
    *(LINT_REPORTER, EXPORTER, SHARD_STRATEGY, BRIDGE, COMMAND, CHEAT),
)
